"""95% confidence intervals, for counts and for trials that share speakers."""

import msgspec
import numpy as np
from scipy.special import betaincinv, ndtri

from rtverify.numeric.arrays import Flags, Floats, Ints

TAIL = 0.025
RESAMPLES = 1000
MAX_CLUSTERS = 1000

Interval = tuple[float, float]


class Rate(msgspec.Struct):
    """An error rate. The rate and its intervals are None when there were no trials."""

    errors: int
    trials: int
    rate: float | None = None
    by_speaker: Interval | None = None
    normal: Interval | None = None
    exact: Interval | None = None


def normal_interval(errors: int, trials: int) -> Interval:
    rate = errors / trials
    half = float(ndtri(1 - TAIL) * np.sqrt(rate * (1 - rate) / trials))
    return max(0.0, rate - half), min(1.0, rate + half)


def exact_interval(errors: int, trials: int) -> Interval:
    """Clopper and Pearson (1934)."""
    low = betaincinv(errors, trials - errors + 1, TAIL) if errors else 0
    high = betaincinv(errors + 1, trials - errors, 1 - TAIL) if errors < trials else 1
    return float(low), float(high)


def percentile_interval(draws: Floats) -> Interval | None:
    draws = draws[np.isfinite(draws)]
    if not len(draws):
        return None
    low, high = np.quantile(draws, [TAIL, 1 - TAIL])
    return float(low), float(high)


class SpeakerBootstrap:
    """Resamples of the claimed speakers, each of whom brings all their trials.

    Past `MAX_CLUSTERS`, speakers are resampled in groups, which is as valid and takes no longer.
    """

    def __init__(self, speaker: Ints, seed: int = 0) -> None:
        self.cluster = np.unique(speaker, return_inverse=True)[1] % MAX_CLUSTERS
        self.size = int(self.cluster.max()) + 1
        chances = np.full(self.size, 1 / self.size)
        self.weights = np.random.default_rng(seed).multinomial(self.size, chances, RESAMPLES) * 1.0

    def mean(self, values: Floats | Flags, among: Flags) -> Floats:
        """The mean of `values[among]` in each resample; NaN in one that has none."""
        cluster = self.cluster[among]
        sums = self.weights @ np.bincount(cluster, values[among], self.size)
        counts = self.weights @ np.bincount(cluster, minlength=self.size)
        return np.asarray(sums / np.where(counts > 0, counts, np.nan))

    def histogram(self, bins: Ints, size: int, among: Flags) -> Floats:
        """How many of the trials `among` fall in each bin: shape (resamples, size)."""
        counts = np.bincount(self.cluster[among] * size + bins[among], minlength=self.size * size)
        return np.asarray(self.weights @ counts.reshape(self.size, size))

    def rate(self, wrong: Flags, among: Flags) -> Rate:
        errors, trials = int(wrong[among].sum()), int(among.sum())
        if not trials:
            return Rate(0, 0)
        exact = exact_interval(errors, trials)
        # Resampling sees no spread where it sees no errors, so it may only widen the exact one.
        low, high = percentile_interval(self.mean(wrong, among)) or exact
        by_speaker = (min(low, exact[0]), max(high, exact[1]))
        return Rate(
            errors, trials, errors / trials, by_speaker, normal_interval(errors, trials), exact
        )
