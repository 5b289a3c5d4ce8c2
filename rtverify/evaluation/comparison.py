"""Whether two systems differ on the same trials, and by how much."""

import msgspec
import numpy as np
from scipy.special import bdtr

from rtverify.errors import RtverifyError
from rtverify.evaluation.intervals import TAIL, Interval, SpeakerBootstrap, percentile_interval
from rtverify.evaluation.scores import Scores
from rtverify.evaluation.summary import measures
from rtverify.numeric.arrays import Flags, Floats


class Difference(msgspec.Struct):
    """One measure of both systems. `difference` is B less A, so below zero B is the better.

    `p_value` is two-sided. It resamples speakers, with both systems on each resample; for an
    error rate it is never smaller than `mcnemar_p`, the exact test of the trials where they differ.
    """

    a: float
    b: float
    difference: float
    by_speaker: Interval | None
    p_value: float
    significant: bool
    mcnemar_p: float | None = None


def compare(a: Scores, b: Scores, prior: float = 0.01) -> dict[str, Difference]:
    order_a, order_b = np.argsort(a.identity, kind="stable"), np.argsort(b.identity, kind="stable")
    if not np.array_equal(a.identity[order_a], b.identity[order_b]):
        only_a, only_b = (
            np.isin(x.identity, y.identity, invert=True).sum() for x, y in ((a, b), (b, a))
        )
        raise RtverifyError(
            f"a paired test needs the same trials in both files: A has {len(order_a)} ({only_a} not"
            f" in B) and B has {len(order_b)} ({only_b} not in A)"
        )
    target = a.target[order_a]
    bootstrap = SpeakerBootstrap(a.speaker[order_a])
    wrong = [a.accepted[order_a] != target, b.accepted[order_b] != target]
    found = {}
    if target.any() and not target.all():
        llrs = [a.llr[order_a], b.llr[order_b]]
        whole_a, whole_b = (measures(llr, target, prior) for llr in llrs)
        draws_a, draws_b = (measures(llr, target, prior, bootstrap) for llr in llrs)
        for name in whole_a:
            draws = draws_b[name] - draws_a[name]
            found[name] = _difference(float(whole_a[name]), float(whole_b[name]), draws, bootstrap)
    for name, among in (("false_accept", ~target), ("false_reject", target)):
        if among.any():
            rate_a, rate_b = (float(errors[among].mean()) for errors in wrong)
            draws = bootstrap.mean(wrong[1], among) - bootstrap.mean(wrong[0], among)
            exact = mcnemar(wrong[0][among], wrong[1][among])
            found[name] = _difference(rate_a, rate_b, draws, bootstrap, exact)
    return found


def mcnemar(wrong_a: Flags, wrong_b: Flags) -> float:
    only_a, only_b = int((wrong_a & ~wrong_b).sum()), int((wrong_b & ~wrong_a).sum())
    return min(1.0, 2 * float(bdtr(min(only_a, only_b), only_a + only_b, 0.5)))


def _difference(
    a: float, b: float, draws: Floats, bootstrap: SpeakerBootstrap, exact: float | None = None
) -> Difference:
    draws = draws[np.isfinite(draws)]
    rarer = min(int((draws <= 0).sum()), int((draws >= 0).sum()))
    # Even if every one of n speakers agrees, that happens by chance once in 2 ** (n - 1).
    least = max(exact or 0.0, 2.0 ** (1 - bootstrap.size))
    p_value = min(1.0, max(least, 2 * (rarer + 1) / (len(draws) + 1)))
    return Difference(a, b, b - a, percentile_interval(draws), p_value, p_value < 2 * TAIL, exact)
