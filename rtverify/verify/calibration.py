"""From an engine's evidence to a log-likelihood ratio, and the thresholds that hold an error rate.

A score's scale depends on the microphone, the room and the words. So it is first measured against
what impostors score at this site, and only that measure is calibrated once for all sites.
"""

from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from rtverify.verify.engines import Evidence
from rtverify.verify.parameters import Number, Positive, Share, Size

RATES = (1e-1, 1e-2, 1e-3, 1e-4, 1e-6)
OTHERS = (0, 1, 4, 7)
"""The false-accept rates, and the numbers of other voices, for which a threshold is kept."""

Row = Annotated[tuple[Number, ...], msgspec.Meta(min_length=len(RATES), max_length=len(RATES))]


class ScoreStatistics(NamedTuple):
    """What enrolment speech says of a member's scores, with their anti-model taken off.

    `own` is the mean for their own speech. `impostor` and `spread` are the mean and the standard
    deviation for the `others`' speech, and `site_impostor` and `site_spread` those of all members.
    """

    others: int
    own: float
    impostor: float = 0.0
    spread: float = 0.0
    site_impostor: float = 0.0
    site_spread: float = 0.0


class Terms(msgspec.Struct, frozen=True):
    """What the LLR is a weighted sum of; or the weight of each."""

    bias: Number

    duration: Number
    """The log of the seconds of speech, over `usual_seconds`."""

    score: Number
    """The engine's score, in impostors' standard deviations."""

    score_by_duration: Number

    site_knowledge: Number
    """From 0 at a site with no other voices, towards 1 at a large one."""

    impostor_mean: Number
    """What the site's other voices score, in the same units, times `site_knowledge`."""

    frame_llr: Number
    """The mean of log p(frame | target) - log p(frame | anti-model), over the same deviation."""


class ImpostorScale(NamedTuple):
    """What a member's scores are measured against."""

    spread: Any
    knowledge: Any
    mean: Any


class Calibration(msgspec.Struct, frozen=True, kw_only=True):
    """Its methods take one look as numbers, or many as arrays.

    The numbers that have defaults were chosen on the dev tests. The others are fitted.
    """

    weights: Terms

    spread: Size
    power: Share
    least_own: Size
    """Before the site is heard, impostors' spread is `spread * max(own, least_own) ** power`."""

    trust: Share
    """How much of that a large site's own spread replaces."""

    trust_voices: Positive = 3.0
    """With this many other voices, the site's own figures count for half of what they can."""

    usual_seconds: Positive = 3.0
    enough_seconds: Positive = 6.0
    """More speech than this adds nothing to the `duration` term."""

    uppers: Annotated[tuple[Row, ...], msgspec.Meta(min_length=len(OTHERS), max_length=len(OTHERS))]
    settled_seconds: Positive = 4.0
    """The upper threshold at its lowest, by `OTHERS` and `RATES`; and when it is lowest."""

    upper_slope: Size
    """How much higher it is for each factor of e less speech."""

    small_site_slope_share: Share
    late_slope_share: Share = 0.6
    """The share of that slope at a site of one or two voices; and as it rises again."""

    lower: Number
    lower_slope: Size
    """The lower threshold after `usual_seconds`, and how much lower for each factor of e less."""

    least_gap: Size = 3.0
    """The lower threshold stays this far under the lowest upper one."""

    least_seconds: Annotated[float, msgspec.Meta(ge=0.5, le=10)] = 0.75
    least_others: Annotated[int, msgspec.Meta(ge=0)] = 0
    """Nobody is accepted on less speech, or at a site with fewer other voices."""

    @property
    def is_fitted(self) -> bool:
        """False for `SITE_ALONE`, and for a tuning of it."""
        return not self.least_others

    def scale(self, statistics: ScoreStatistics) -> ImpostorScale:
        knowledge = statistics.others / (statistics.others + self.trust_voices)
        expected = self.spread * np.maximum(statistics.own, self.least_own) ** self.power
        seen_variance = (statistics.spread**2 + statistics.site_spread**2) / 2
        variance = expected**2 + self.trust * knowledge * (seen_variance - expected**2)
        mean = (statistics.impostor + statistics.site_impostor) / 2
        return ImpostorScale(np.sqrt(variance) + 1e-9, knowledge, mean)

    def terms(self, evidence: Evidence, scale: ImpostorScale) -> Terms:
        seconds = np.minimum(evidence.speech_seconds, self.enough_seconds)
        duration, score = np.log(seconds / self.usual_seconds), evidence.score / scale.spread
        return Terms(
            bias=1.0,
            duration=duration,
            score=score,
            score_by_duration=duration * score,
            site_knowledge=scale.knowledge,
            impostor_mean=scale.knowledge * scale.mean / scale.spread,
            frame_llr=evidence.mean_frame_llr / scale.spread,
        )

    def llr(self, evidence: Evidence, scale: ImpostorScale) -> Any:
        weights, terms = map(msgspec.structs.astuple, (self.weights, self.terms(evidence, scale)))
        return sum(weight * term for weight, term in zip(weights, terms, strict=True))

    def settled_upper(self, rate: float, others: Any) -> Any:
        by_size = [np.interp(-np.log(rate), -np.log(RATES), row) for row in self.uppers]
        return np.interp(others, OTHERS, by_size) + max(0.0, float(np.log(RATES[-1] / rate)))


SITE_ALONE = Calibration(
    weights=Terms(-7.0, 0.0, 2.0, 0.0, 0.0, -2.6, 0.0),
    spread=0.0,
    power=0.0,
    least_own=0.0,
    trust=0.8,
    uppers=((1.0, 3.0, 5.0, 7.0, 11.0),) * len(OTHERS),
    upper_slope=2.5,
    small_site_slope_share=0.0,
    lower=-4.0,
    lower_slope=2.0,
    least_seconds=1.5,
    least_others=OTHERS[-1],
)
"""For a model of which nothing is known: it counts only the site's own standard deviations."""
