"""Fitting a mixture or a codebook: splitting (Linde, Buzo and Gray 1980), then EM or k-means."""

from collections.abc import Callable

import numpy as np

from rtverify.models.codebook import as_mixture
from rtverify.models.gmm import TRAINING_BEAM, Gmm, Statistics
from rtverify.numeric.arrays import Floats

VARIANCE_FLOOR = 0.01
"""As a share of the variance of all frames."""

DEAD_FRAMES = 3.0
SPLIT_DEVIATIONS = 0.2
SPLIT_ITERATIONS = 5
FRAMES_A_COMPONENT = 1000


def beam(hard: bool) -> float:
    return 0.0 if hard else TRAINING_BEAM


def maximise(
    statistics: Statistics, size: int, random: np.random.Generator, *, hard: bool = False
) -> Gmm:
    """The M step, giving `size` components: the heaviest are split to replace the dead, or to grow.

    With `hard` it is a step of k-means, and gives a codebook.
    """
    total = statistics.zeroth.sum()
    overall = statistics.second.sum(axis=0) / total - (statistics.first.sum(axis=0) / total) ** 2
    alive = statistics.zeroth >= min(DEAD_FRAMES, statistics.zeroth.max())
    counts = statistics.zeroth[alive]
    means = statistics.first[alive] / counts[:, None]
    variances = statistics.second[alive] / counts[:, None] - means**2
    variances = np.maximum(variances, np.maximum(VARIANCE_FLOOR * overall, 1e-6))
    while len(counts) < size:
        split = np.argsort(-counts, kind="stable")[: size - len(counts)]
        step = (
            SPLIT_DEVIATIONS
            * np.sqrt(variances[split])
            * random.choice([-1, 1], means[split].shape)
        )
        counts[split] /= 2
        means[split] -= step
        counts = np.concatenate([counts, counts[split]])
        means = np.concatenate([means, means[split] + 2 * step])
        variances = np.concatenate([variances, variances[split]])
    return as_mixture(means) if hard else Gmm(counts / counts.sum(), means, variances)


def split_up(
    frames: Floats,
    size: int,
    random: np.random.Generator,
    *,
    hard: bool = False,
    on_size: Callable[[int], None] = lambda _: None,
) -> Gmm:
    """A first model, doubled from one component on more and more of the shuffled `frames`."""
    model = as_mixture(frames[:1])
    while (now := len(model.weights)) < size:
        some = frames[: 2 * now * FRAMES_A_COMPONENT]
        for _ in range(SPLIT_ITERATIONS):
            model = maximise(
                model.statistics(some, beam(hard)), min(size, 2 * now), random, hard=hard
            )
        on_size(len(model.weights))
    return model
