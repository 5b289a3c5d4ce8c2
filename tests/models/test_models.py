import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal
from sklearn.mixture import GaussianMixture

from rtverify.models.baum_welch import BaumWelch, RunningStatistics
from rtverify.models.codebook import as_mixture, distortion
from rtverify.models.cohort import Cohort
from rtverify.models.frame_llr import FrameLlr, top_components
from rtverify.models.gaussian import Gaussian, moments
from rtverify.models.gmm import Gmm
from rtverify.models.session import SessionModel

RANDOM = np.random.default_rng(0)
FRAMES = RANDOM.normal(size=(700, 12)).astype(np.float32)


def mixture(size):
    random = np.random.default_rng(size)
    return Gmm(
        random.dirichlet(np.full(size, 5)),
        random.normal(size=(size, 12)),
        random.uniform(0.3, 2, (size, 12)),
    )


@pytest.mark.parametrize("size", [1, 16, 100, 256, 1024])
def test_a_mixture_scores_as_scikit_learn_does(size):
    ours = mixture(size)
    theirs = scikit_learns(ours, ours.means)
    exact = theirs.score_samples(FRAMES.astype(float))
    np.testing.assert_allclose(ours.align(FRAMES, 30).log_likelihood, exact, atol=1e-4)
    assert np.abs(ours.align(FRAMES, 6).log_likelihood - exact).mean() < 0.05
    posterior = theirs.predict_proba(FRAMES.astype(float))
    np.testing.assert_allclose(ours.statistics(FRAMES).first, posterior.T @ FRAMES, atol=5e-3)


def scikit_learns(gmm, means):
    theirs = GaussianMixture(len(means), covariance_type="diag")
    theirs.weights_, theirs.means_ = gmm.weights, means
    theirs.precisions_cholesky_ = gmm.variances**-0.5
    return theirs


@pytest.mark.parametrize("top_c", [1, 5, 16])
def test_the_running_sum_is_of_scikit_learns_frame_likelihoods(top_c):
    ubm = mixture(16)
    target, anti = (ubm.means + RANDOM.normal(0, 0.2, (16, 12)) for _ in range(2))
    top, running = top_components(ubm.align(FRAMES, 80), top_c), FrameLlr(ubm, target, anti)
    np.testing.assert_array_equal(top, np.argsort(-ubm.joint(FRAMES), axis=1)[:, :top_c])
    sums = []
    for t in range(len(FRAMES)):
        running.add(FRAMES[t : t + 1], top[t : t + 1])
        sums.append(running.total)

    def log_likelihoods(means):
        theirs, frames = scikit_learns(ubm, means), FRAMES.astype(float)
        share = np.take_along_axis(theirs.predict_proba(frames), top, 1).sum(axis=1)
        return theirs.score_samples(frames) + np.log(share)

    ratios = log_likelihoods(target) - log_likelihoods(anti)
    np.testing.assert_allclose(sums, np.cumsum(ratios), atol=1e-3)


def test_running_statistics_are_those_of_the_frames_so_far():
    ubm = mixture(16)
    posterior = scikit_learns(ubm, ubm.means).predict_proba(FRAMES.astype(float))
    counts = [250, 700, 100]
    found = RunningStatistics(ubm).up_to(counts, FRAMES, ubm.align(FRAMES, 30))
    for count, zeroth, first in zip(counts, *found, strict=True):
        centred = posterior[:count].T @ FRAMES[:count] - zeroth[:, None] * ubm.means
        np.testing.assert_allclose(zeroth, posterior[:count].sum(axis=0), atol=1e-3)
        np.testing.assert_allclose(first, centred / np.sqrt(ubm.variances), atol=1e-2)


def test_distortion_is_the_squared_distance_to_the_nearest_codeword():
    codewords = RANDOM.normal(size=(20, 12))
    nearest = cdist(FRAMES, codewords, "sqeuclidean").min(axis=1)
    np.testing.assert_allclose(distortion(as_mixture(codewords), FRAMES), nearest, atol=1e-3)


def test_a_gaussian_is_scipys():
    frames = (FRAMES @ (np.eye(12) + 0.2 * RANDOM.normal(size=(12, 12))) + 3).astype(np.float32)
    ours = Gaussian.from_moments(moments(frames))
    theirs = multivariate_normal(frames.mean(axis=0), np.cov(frames.T, bias=True))
    np.testing.assert_allclose(ours.discriminant(frames), theirs.logpdf(frames), atol=1e-2)
    distances = cdist(frames[:5], frames[:1], "mahalanobis", VI=np.linalg.inv(theirs.cov))[:, 0]
    np.testing.assert_allclose(
        np.linalg.norm(ours.whiten(frames[:5]) - ours.whiten(frames[:1]), axis=1),
        distances,
        atol=1e-3,
    )


def test_a_sessions_shift_is_recovered_from_enough_frames():
    model = SessionModel(
        RANDOM.normal(size=(8, 5, 3)).astype(np.float32),
        np.tile(np.eye(5, dtype=np.float32), (8, 1, 1)),
    )
    factors, counts = RANDOM.normal(size=(1, 3)), np.full((1, 8), 1000.0)
    sums = counts[..., None] * (model.eigenchannels @ factors[0])
    found, _ = model.posterior(BaumWelch(counts, sums))
    np.testing.assert_allclose(found, factors, atol=1e-3)


def test_normalising_ignores_length_and_centres_the_cohort():
    cohort = Cohort(
        np.full(400, 0.01, np.float32), np.eye(400, 3), np.array([1.0, 4, 9]), 0.96 / 414
    )
    rows = RANDOM.normal(size=(2, 400))
    np.testing.assert_allclose(cohort.zt_norm(rows), cohort.zt_norm(7 * rows), atol=1e-5)
    scores = cohort.draw(3000, RANDOM) @ cohort.zt_norm(np.ones((1, 400)))[0]
    assert abs(scores.mean()) < 0.1 * scores.std()
