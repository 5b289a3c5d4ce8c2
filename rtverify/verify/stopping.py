"""The stopping rule of the sequential probability ratio test (Wald 1945).

It is written once, element by element. An attempt gives it one look at a time, and fitting or
tuning gives it arrays of every look of every trial.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from rtverify.verify.calibration import Calibration, ScoreStatistics
from rtverify.verify.looks import Look
from rtverify.verify.outcome import Reason
from rtverify.verify.policy import FALSE_ACCEPT_RANGE, Policy


class Reading(NamedTuple):
    """What the rule makes of a look."""

    llr: Any
    lower: Any
    upper: Any
    long_enough: Any
    one_voice: Any
    accepts: Any
    stops: Any


class StoppingRule:
    """For one member. `searched` is how many share the false-accept rate, as when identifying."""

    def __init__(
        self,
        calibration: Calibration,
        statistics: ScoreStatistics,
        policy: Policy,
        searched: int = 1,
    ) -> None:
        self.calibration = calibration
        self._scale = calibration.scale(statistics)
        rise = calibration.rise(self._scale)
        self.settled_upper = settled_upper(calibration, policy, searched) + rise

    def read(self, look: Look) -> Reading:
        seconds = look.evidence.speech_seconds
        llr = self.calibration.llr(look.evidence, self._scale)
        lower, upper = self.thresholds(seconds)
        long_enough = seconds >= self.calibration.least_seconds
        one_voice = self.calibration.agreement(look.evidence, self._scale) >= 0
        accepts = (llr >= upper) & long_enough & one_voice & look.cleared
        stops = accepts | (llr <= lower) | look.last
        return Reading(llr, lower, upper, long_enough, one_voice, accepts, stops)

    def thresholds(self, seconds: Any) -> tuple[Any, Any]:
        """The lower and the upper threshold after `seconds` of speech.

        Early looks are many and noisy, so the upper one starts high. It rises again later, since a
        similar voice does better the longer it talks.
        """
        calibration = self.calibration
        lateness = np.log(seconds / calibration.settled_seconds)
        rise = np.maximum(-lateness, calibration.late_slope_share * lateness)
        shortness = np.minimum(0, np.log(seconds / calibration.usual_seconds))
        lower = np.minimum(
            calibration.lower + calibration.lower_slope * shortness,
            self.settled_upper - calibration.least_gap,
        )
        return lower, self.settled_upper + calibration.upper_slope * rise


def reason_for(look: Look, reading: Reading) -> Reason:
    """Why one look, at which the rule stops, ends as it does."""
    if reading.accepts:
        return Reason.MATCH
    if look.last and not reading.long_enough:
        return Reason.TOO_LITTLE_SPEECH
    if look.objection is not Reason.NOT_SPEECH and (reading.llr < 0 or not look.last):
        return Reason.WRONG_VOICE
    if reading.llr >= reading.upper and not reading.one_voice:
        return Reason.MIXED_VOICES
    return look.objection or Reason.UNDECIDED


def settled_upper(calibration: Calibration, policy: Policy, searched: int = 1) -> float:
    """For a member whose impostors are known. With costs, it is the Bayes threshold.

    No costs give a laxer threshold than the loosest false-accept rate does.
    """
    if policy.bayes_odds is None:
        return calibration.settled_upper(policy.rate / searched)
    loosest = calibration.settled_upper(FALSE_ACCEPT_RANGE[1] / searched)
    return max(math.log(policy.bayes_odds * searched), loosest)
