"""The stopping rule of the sequential probability ratio test (Wald 1945).

It is written once, element by element. An attempt gives it one look at a time, and fitting or
tuning gives it arrays of every look of every trial.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from rtverify.verify.calibration import Calibration
from rtverify.verify.engines import Evidence
from rtverify.verify.looks import Look
from rtverify.verify.outcome import Reason
from rtverify.verify.policy import FALSE_ACCEPT_RANGE, Policy
from rtverify.verify.scale import ScoreStatistics


class Reading(NamedTuple):
    """What the rule makes of a look."""

    llr: Any
    lower: Any
    upper: Any
    long_enough: Any
    one_voice: Any
    accepts: Any
    stops: Any

    @property
    def undecided(self) -> bool:
        """Whether one look leaves it open that the voice is the member's."""
        return not self.accepts and self.llr > self.lower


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
        self._known_upper = settled_upper(calibration, policy, searched)
        self.settled_upper = self._known_upper + calibration.rise(self._scale)

    def llr(self, evidence: Evidence) -> Any:
        return self.calibration.llr(evidence, self._scale)

    def read(self, look: Look) -> Reading:
        llr, (lower, upper) = self.llr(look.evidence), self.thresholds(look.evidence)
        long_enough = look.evidence.speech_seconds >= self.calibration.least_seconds
        one_voice = self.calibration.agreement(look.evidence, self._scale) >= 0
        accepts = (llr >= upper) & long_enough & one_voice & look.cleared
        stops = accepts | ((llr <= lower) & look.may_reject) | look.last
        return Reading(llr, lower, upper, long_enough, one_voice, accepts, stops)

    def thresholds(self, evidence: Evidence) -> tuple[Any, Any]:
        """The lower and the upper."""
        lower, upper = self._sequential_thresholds(evidence.speech_seconds)
        answers, deviation = self.calibration.answers, self.calibration.weights.score
        if answers is None or not np.any(evidence.answers):
            return lower, upper
        answer_upper = self._known_upper + deviation * answers.rise(evidence, self._scale)
        return (
            np.where(evidence.answers, answer_upper - deviation * answers.gap, lower),
            np.where(evidence.answers, answer_upper, upper),
        )

    def is_sure(self, reading: Reading) -> bool:
        """Whether an accept may be learnt from. A laxer rate does not make more of them so."""
        if (answers := self.calibration.answers) is None:
            return False
        laxity = max(0.0, settled_upper(self.calibration, Policy()) - self._known_upper)
        margin = answers.sure_margin * self.calibration.weights.score
        return bool(reading.llr >= reading.upper + laxity + margin)

    def _sequential_thresholds(self, seconds: Any) -> tuple[Any, Any]:
        """Early looks are many and noisy, so the upper one starts high.

        It rises again later, since a similar voice does better the longer it talks.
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
    if look.objection is Reason.UNFINISHED and reading.undecided:
        return Reason.UNFINISHED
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
