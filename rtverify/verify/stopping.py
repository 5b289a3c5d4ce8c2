"""How one member's scores are judged, under a calibration and the operator's policy."""

import functools
import math
from typing import Any

import numpy as np

from rtverify.errors import ClaimError
from rtverify.verify.calibration import OTHERS, Calibration
from rtverify.verify.gallery import ScoreStatistics
from rtverify.verify.policy import FALSE_ACCEPT_RANGE, Policy


class Rule:
    """`searched` is how many members share the false-accept rate, as when identifying."""

    def __init__(
        self, calibration: Calibration, standing: ScoreStatistics, policy: Policy, searched: int = 1
    ) -> None:
        if standing.others < calibration.least_others:
            raise ClaimError("not_calibrated", too_few_voices(calibration, standing.others + 1))
        self.standing, self.least_seconds = standing, calibration.least_seconds
        self._calibration = calibration
        self._settled = float(settled_upper(calibration, policy, standing.others, searched))
        self._at = functools.lru_cache(32)(self._work_out)

    def llr(self, score: float, seconds: float) -> float:
        offset, slope, _, _ = self._at(seconds)
        return round(offset + slope * score, 4)

    def thresholds(self, seconds: float) -> tuple[float, float]:
        """The lower and the upper."""
        return self._at(seconds)[2:]

    def _work_out(self, seconds: float) -> tuple[float, float, float, float]:
        offset, one = self._calibration.llr(np.array([0.0, 1.0]), seconds, self.standing).tolist()
        lower, upper = self._calibration.thresholds(self._settled, seconds, self.standing.others)
        return offset, one - offset, round(float(lower), 4), round(float(upper), 4)


def settled_upper(calibration: Calibration, policy: Policy, others: Any, searched: int = 1) -> Any:
    """With costs, the Bayes threshold; and either way a higher one at a site with few voices.

    No costs give a laxer threshold than the loosest false-accept rate does.
    """
    if policy.bayes_odds is None:
        return calibration.settled_upper(policy.rate / searched, others)
    here, large = (calibration.settled_upper(policy.rate, size) for size in (others, OTHERS[-1]))
    bayes = math.log(policy.bayes_odds * searched) + here - large
    return np.maximum(bayes, calibration.settled_upper(FALSE_ACCEPT_RANGE[1] / searched, others))


def too_few_voices(calibration: Calibration, voices: int) -> str:
    return (
        f"this model has no calibration of its own, so the site accepts nobody until it has"
        f" {calibration.least_others + 1} voices, and it has {voices}: enrol more members or guests"
    )
