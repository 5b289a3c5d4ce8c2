"""From an engine's score to a log-likelihood ratio, and the thresholds that hold an error rate.

A score's scale depends on the microphone, the room and the words. So it is first measured against
what impostors score at this site, and only that measure is calibrated once for all sites.
"""

from typing import Annotated, Any

import msgspec
import numpy as np

from rtverify.verify.gallery import ScoreStatistics

RATES = (1e-1, 1e-2, 1e-3, 1e-4, 1e-6)
OTHERS = (0, 1, 4, 7)
"""The false-accept rates, and the numbers of other voices, for which a threshold is kept."""

TRUST_VOICES = 3.0
"""With this many other voices, the site's own figures count for half of what they can."""

USUAL_SECONDS = 3.0
SETTLED_SECONDS = 4.0
ENOUGH_SECONDS = 6.0
WEARINESS = 0.6
"""After `SETTLED_SECONDS` the upper threshold rises again, at this share of `haste`."""

Number = Annotated[float, msgspec.Meta(ge=-1e6, le=1e6)]
Size = Annotated[float, msgspec.Meta(ge=0, le=1e6)]
Row = Annotated[tuple[Number, ...], msgspec.Meta(min_length=len(RATES), max_length=len(RATES))]


class Calibration(msgspec.Struct, frozen=True, kw_only=True):
    """Its methods take one look as numbers, or many as arrays."""

    weights: tuple[Number, Number, Number, Number, Number, Number]
    """One for each of `terms`."""

    spread: Size
    power: Annotated[float, msgspec.Meta(ge=0, le=1)]
    least_own: Size
    """Before the site is heard, impostors' spread is `spread * max(own, least_own) ** power`."""

    trust: Annotated[float, msgspec.Meta(ge=0, le=1)]
    """How much of that a large site's own spread replaces."""

    uppers: Annotated[tuple[Row, ...], msgspec.Meta(min_length=len(OTHERS), max_length=len(OTHERS))]
    """The threshold after `SETTLED_SECONDS` of speech, by `OTHERS` and `RATES`."""

    haste: Size
    """How much higher it is for each factor of e less speech."""

    small_haste: Annotated[float, msgspec.Meta(ge=0, le=1)]
    """The share of that at a site of one or two voices."""

    lower: Number
    patience: Size
    """The lower threshold after `USUAL_SECONDS`, and how much lower for each factor of e less."""

    least_seconds: Annotated[float, msgspec.Meta(ge=0.5, le=10)] = 0.75
    least_others: Annotated[int, msgspec.Meta(ge=0)] = 0

    @property
    def is_fitted(self) -> bool:
        """False for `SITE_ALONE`, and for a tuning of it."""
        return not self.least_others

    def terms(self, score: Any, seconds: Any, standing: ScoreStatistics) -> tuple[Any, ...]:
        known = standing.others / (standing.others + TRUST_VOICES)
        prior = self.spread * np.maximum(standing.own, self.least_own) ** self.power
        seen = (standing.spread**2 + standing.site_spread**2) / 2
        spread = np.sqrt(prior**2 + self.trust * known * (seen - prior**2)) + 1e-9
        usual = (standing.impostor + standing.site_impostor) / 2
        length = np.log(np.minimum(seconds, ENOUGH_SECONDS) / USUAL_SECONDS)
        return 1.0, length, score / spread, length * score / spread, known, known * usual / spread

    def llr(self, score: Any, seconds: Any, standing: ScoreStatistics) -> Any:
        terms = self.terms(score, seconds, standing)
        return sum(weight * term for weight, term in zip(self.weights, terms, strict=True))

    def settled_upper(self, rate: float, others: Any) -> Any:
        by_size = [np.interp(-np.log(rate), -np.log(RATES), row) for row in self.uppers]
        return np.interp(others, OTHERS, by_size) + max(0.0, float(np.log(RATES[-1] / rate)))

    def thresholds(self, settled_upper: Any, seconds: Any, others: Any) -> tuple[Any, Any]:
        """The lower and the upper threshold after `seconds` of speech.

        Early looks are many and noisy, so the upper one starts high. It rises again later, since a
        similar voice does better the longer it talks.
        """
        length = np.log(seconds / SETTLED_SECONDS)
        early = np.interp(others, OTHERS[1:3], (self.small_haste, 1)) * np.maximum(0, -length)
        upper = settled_upper + self.haste * (early + WEARINESS * np.maximum(0, length))
        lower = self.lower + self.patience * np.log(
            np.minimum(seconds, USUAL_SECONDS) / USUAL_SECONDS
        )
        return np.minimum(lower, settled_upper - 3), upper


SITE_ALONE = Calibration(
    weights=(-7.0, 0.0, 2.0, 0.0, 0.0, -2.6),
    spread=0.0,
    power=0.0,
    least_own=0.0,
    trust=0.8,
    uppers=((1.0, 3.0, 5.0, 7.0, 11.0),) * len(OTHERS),
    haste=2.5,
    small_haste=0.0,
    lower=-4.0,
    patience=2.0,
    least_seconds=1.5,
    least_others=OTHERS[-1],
)
"""For a model of which nothing is known: it counts only the site's own standard deviations."""
