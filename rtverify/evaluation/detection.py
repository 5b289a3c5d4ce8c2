"""Measures of a set of LLRs at every threshold: the DET curve, EER, DCF and Cllr."""

from dataclasses import dataclass

import numpy as np

from rtverify.evaluation.intervals import SpeakerBootstrap
from rtverify.numeric.arrays import Flags, Floats

LLR_LIMIT = 100.0
"""A trial without speech costs as much in Cllr as one with this LLR against it."""

RESAMPLED_THRESHOLDS = 1000


@dataclass(frozen=True)
class Curve:
    """Both error rates as the threshold rises, on the last axis. Any axes before are resamples."""

    false_accept: Floats
    false_reject: Floats

    @classmethod
    def of(cls, llr: Floats, target: Flags) -> "Curve":
        values, bins = np.unique(llr, return_inverse=True)
        targets, impostors = (np.bincount(bins, kind, len(values)) for kind in (target, ~target))
        return cls._from_counts(targets.astype(float), impostors.astype(float))

    @classmethod
    def resampled(cls, llr: Floats, target: Flags, bootstrap: SpeakerBootstrap) -> "Curve":
        points = np.linspace(0, 1, RESAMPLED_THRESHOLDS)
        edges = np.unique(
            [np.quantile(llr[kind], points, method="nearest") for kind in (target, ~target)]
        )
        bins = np.searchsorted(edges, llr)
        return cls._from_counts(
            *(bootstrap.histogram(bins, len(edges), k) for k in (target, ~target))
        )

    @classmethod
    def _from_counts(cls, targets: Floats, impostors: Floats) -> "Curve":
        def below(counts: Floats) -> Floats:
            total = np.cumsum(np.insert(counts, 0, 0, axis=-1), axis=-1)
            return np.asarray(total / np.where(total[..., -1:] > 0, total[..., -1:], np.nan))

        return cls(1 - below(impostors), below(targets))

    def eer(self) -> Floats:
        """Where the straight line between two neighbouring points has equal error rates."""
        gap = self.false_reject - self.false_accept
        after = np.argmax(gap >= 0, axis=-1, keepdims=True)
        (gap0, gap1), (miss0, miss1) = (
            [np.take_along_axis(values, at, -1)[..., 0] for at in (after - 1, after)]
            for values in (gap, self.false_reject)
        )
        return np.asarray(miss0 + (miss1 - miss0) * gap0 / (gap0 - gap1))

    def min_dcf(self, prior: float) -> Floats:
        return np.asarray(dcf(self.false_accept, self.false_reject, prior).min(axis=-1))


def equal_error_rate(llr: Floats, target: Flags) -> float:
    return float(Curve.of(llr, target).eer())


def dcf(false_accept: Floats, false_reject: Floats, prior: float) -> Floats:
    """The detection cost with equal costs, scaled so that the best blind guess costs 1."""
    return (prior * false_reject + (1 - prior) * false_accept) / min(prior, 1 - prior)


def log_loss_bits(llr: Floats, target: Flags) -> Floats:
    """Each trial's share of Cllr (Brümmer and du Preez 2006)."""
    llr = np.where(np.isfinite(llr), llr, -LLR_LIMIT)
    return np.asarray(np.logaddexp(0, np.where(target, -llr, llr)) / np.log(2))
