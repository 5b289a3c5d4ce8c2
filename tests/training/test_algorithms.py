import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture

from rtverify.features.enhancer import BANDS, OUTPUTS
from rtverify.models.codebook import as_mixture
from rtverify.models.gmm import Gmm
from rtverify.training import calibrate, discriminative, em, enhancer
from rtverify.training.discriminative import Task

seeds = st.integers(0, 1000)


def blobs(seed):
    random = np.random.default_rng(seed)
    return (
        random.normal(size=(3000, 6)) + random.normal(0, 2, (10, 6))[random.integers(10, size=3000)]
    ).astype(np.float32), random


@given(seeds, st.sampled_from([3, 16]), st.booleans())
def test_em_never_lowers_the_likelihood(seed, size, hard):
    frames, random = blobs(seed)
    model, likelihoods = em.split_up(frames, size, random, hard=hard), []
    for _ in range(6):
        statistics = model.statistics(frames, em.beam(hard))
        likelihoods.append(statistics.log_likelihood / len(frames))
        model = em.maximise(statistics, size, random, hard=hard)
    assert len(model.weights) == size
    assert np.diff(likelihoods).min() > -1e-5


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_step_of_em_or_k_means_is_scikit_learns():
    frames, random = blobs(0)
    start = as_mixture(frames[:8].astype(float))
    halves = start.statistics(frames[:1000]) + start.statistics(frames[1000:])
    ours = em.maximise(halves, 8, random)
    theirs = GaussianMixture(
        8,
        covariance_type="diag",
        max_iter=1,
        weights_init=start.weights,
        means_init=start.means,
        precisions_init=start.variances,
    ).fit(frames.astype(float))
    for mine, other in (
        (ours.weights, theirs.weights_),
        (ours.means, theirs.means_),
        (ours.variances, theirs.covariances_),
    ):
        np.testing.assert_allclose(mine, other, atol=1e-3)
    centres = KMeans(8, init=start.means, max_iter=1).fit(frames).cluster_centers_
    np.testing.assert_allclose(
        em.maximise(start.statistics(frames, 0), 8, random, hard=True).means, centres, atol=1e-3
    )


def test_a_dead_component_is_replaced_and_variances_are_floored():
    frames, random = blobs(0)
    frames[:500] = 9
    start = Gmm(np.full(3, 1 / 3), np.array([[0.0] * 6, [9] * 6, [500] * 6]), np.ones((3, 6)))
    model = em.maximise(start.statistics(frames), 3, random)
    assert np.abs(model.means).max() < 10 and model.weights.min() > 0.1
    np.testing.assert_allclose(
        model.variances.min(axis=0), em.VARIANCE_FLOOR * frames.var(axis=0), rtol=1e-3
    )


def task(seed):
    random = np.random.default_rng(seed)
    own, impostors = random.normal(0.7, 1, (9, 5)), random.normal(0, 1, (30, 5))
    models = np.array([own.mean(axis=0), impostors.mean(axis=0)])
    return Task.around(models, own, impostors), models + random.normal(0, 0.2, (2, 5))


@given(seeds)
def test_gradients_match_finite_differences(seed):
    problem, models = task(seed)
    for value, gradient in (
        (discriminative.mmi_objective, discriminative.mmi_gradient),
        (discriminative.mce_loss, discriminative.mce_gradient),
    ):
        numeric = approx_fprime(
            models.ravel(), lambda flat, value=value: value(problem, flat.reshape(2, 5))
        )
        np.testing.assert_allclose(gradient(problem, models).ravel(), numeric, atol=1e-5)


@given(seeds, st.sampled_from([0.01, 1, 1000]))
def test_growth_transformation_never_lowers_the_objective(seed, step):
    problem, models = task(seed)
    values = [
        discriminative.mmi_objective(problem, models := discriminative.grow(problem, models, step))
        for _ in range(8)
    ]
    assert np.diff(values).min() >= 0 and values[-1] > values[0]


@pytest.mark.parametrize("method", discriminative.METHODS.values())
def test_each_method_lowers_the_training_loss(method):
    problem, models = task(1)
    assert discriminative.mce_loss(problem, method(problem, models, 0.1)) < discriminative.mce_loss(
        problem, models
    )


def test_the_enhancers_gradients_match_finite_differences():
    random = np.random.default_rng(0)
    first, last = random.normal(size=(4, 5)), random.normal(size=(6, OUTPUTS))
    inputs, targets = random.normal(size=(7, 3)), random.random((7, OUTPUTS))

    def loss(flat):
        layer = flat.reshape(first.shape)
        logits = np.maximum(inputs @ layer[1:] + layer[0], 0) @ last[1:] + last[0]
        return (
            (np.logaddexp(0, logits) - targets * logits)
            * ([1] * BANDS + [enhancer.PRESENCE_WEIGHT])
        ).sum()

    np.testing.assert_allclose(
        enhancer.gradients([first, last], inputs, targets)[0].ravel(),
        approx_fprime(first.ravel(), loss),
        atol=1e-3,
    )


def test_logistic_regression_finds_the_true_llr():
    random = np.random.default_rng(0)
    target = random.random(200_000) < 0.2
    score = random.normal(size=len(target)) + 2 * target
    weights = calibrate.logistic(
        np.column_stack([np.ones(len(score)), score]), target, np.zeros(len(score), int)
    )
    assert weights == pytest.approx([-2, 2], abs=0.05)


def test_a_threshold_holds_its_rate_on_new_impostors_and_is_wary_of_few():
    random = np.random.default_rng(0)
    new = random.normal(size=1_000_000)
    assert np.mean(new > calibrate.threshold(random.normal(size=100_000), 0.01)) == pytest.approx(
        0.01, rel=0.1
    )
    assert np.mean(new > calibrate.threshold(random.normal(size=100), 0.001)) < 0.001
