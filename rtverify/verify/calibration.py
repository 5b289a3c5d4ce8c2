"""From an engine's evidence to a log-likelihood ratio, and the thresholds that hold an error rate.

A score's scale depends on the microphone, the room and the words. So it is first measured against
what impostors score at this site, and only that measure is calibrated once for all sites.
"""

from typing import Annotated, Any

import msgspec
import numpy as np

from rtverify.verify.answer_calibration import AnswerCalibration
from rtverify.verify.engines import Evidence
from rtverify.verify.parameters import Number, Positive, Share, Size
from rtverify.verify.peers import PeerModel
from rtverify.verify.scale import ImpostorScale, ScoreStatistics, weighted_sum

RATES = (1e-1, 1e-2, 1e-3, 1e-4, 1e-6)
"""The false-accept rates for which a threshold is kept."""

Row = Annotated[tuple[Number, ...], msgspec.Meta(min_length=len(RATES), max_length=len(RATES))]


class Terms(msgspec.Struct, frozen=True):
    """What the LLR is a weighted sum of; or the weight of each."""

    bias: Number

    duration: Number
    """The log of the seconds of speech, over `usual_seconds`."""

    score: Number
    """The engine's score, in impostors' standard deviations."""

    score_by_duration: Number

    impostor_mean: Number
    """What the site's other voices score, in the same units, as far as they stand for impostors."""

    frame_llr: Number
    """The mean of log p(frame | target) - log p(frame | anti-model), over the same deviation.

    It is not compensated for the session, so it counts only as far as the anti-model has peers.
    """


class Caution(msgspec.Struct, frozen=True):
    """What the upper threshold rises by where a member's impostors are unknown; or each weight.

    The rise is counted in impostors' standard deviations.
    """

    bias: Number

    forecast: Number
    """What a peer is foretold to score."""

    digits: Number
    """The share of the member's speech that is digits, which overstate the impostors' spread."""


class Calibration(msgspec.Struct, frozen=True, kw_only=True):
    """Its methods take one look as numbers, or many as arrays.

    The numbers that have defaults were chosen on the dev tests. The others are fitted.
    """

    weights: Terms
    peer_model: PeerModel
    caution: Caution

    spread: Size
    power: Share
    least_own: Size
    """Before the site is heard, impostors' spread is `spread * max(own, least_own) ** power`."""

    trust: Share
    """How much of that a large site's own spread replaces."""

    trust_voices: Positive = 3.0
    """With this many peers, the site's own figures count for half of what they can."""

    usual_seconds: Positive = 3.0
    enough_seconds: Positive = 6.0
    """More speech than this adds nothing to the `duration` term."""

    peer_counts: tuple[Size, Positive] = (2.5, 5.0)
    unseen_scores: tuple[Size, Positive] = (0.9, 1.6)
    most_likenesses: tuple[Size, Positive] = (1.0, 2.0)
    """A site comes to know a member's impostors as their peers rise through the first range.

    It ceases to as a peer's unseen score, in standard deviations, rises through the second; or the
    other voices' likeness through the third, where the engine can hardly tell anybody apart.
    """

    least_caution: Size = 0.0
    """Another language, or other words, can make impostors more alike than any forecast says."""

    least_rise: Size = 0.0
    """A site that was tuned under some caution keeps that much, or its thresholds would fall too
    far once it had more voices."""

    drowned_likeness: Share = 0.33
    drowned_caution: Size = 0.0
    """A peer's forecast beyond that share of the member's own score adds this many times itself to
    the caution. The member's voice is then a small part of their model, as in a crowd's babble."""

    uppers: Row
    settled_seconds: Positive = 4.0
    """The upper threshold at its lowest, for each of `RATES`; and when it is lowest."""

    upper_slope: Size
    """How much higher it is for each factor of e less speech."""

    late_slope_share: Share = 0.6
    """The share of that slope with which it rises again."""

    lower: Number
    lower_slope: Size
    """The lower threshold after `usual_seconds`, and how much lower for each factor of e less."""

    least_gap: Size = 3.0
    """The lower threshold stays this far under the lowest upper one."""

    part_margin: Number = -0.7
    """An answer's weakest part must be this far past half way from a peer's score to its best's."""

    lone_part_margin: Size = 0.45
    part_voices: Positive = 5.0
    """With no other voice it must be this much further, since no anti-model then takes off what a
    like voice scores. That falls to nothing at so many others."""

    least_seconds: Annotated[float, msgspec.Meta(ge=0.5, le=10)] = 0.75
    least_others: Annotated[int, msgspec.Meta(ge=0)] = 0
    """Nobody is accepted on less speech, or at a site with fewer other voices."""

    answers: AnswerCalibration | None = None
    """Without it, answers to prompts are judged as any speech is, and no door learns."""

    @property
    def is_fitted(self) -> bool:
        """False for `SITE_ALONE`, and for a tuning of it."""
        return not self.least_others

    def scale(self, statistics: ScoreStatistics) -> ImpostorScale:
        peers = self.peer_model.peers(statistics.likenesses, statistics.others, self.least_own)
        by_peers, by_all = (n / (n + self.trust_voices) for n in (peers.count, statistics.others))
        expected = self.spread * np.maximum(statistics.own, self.least_own) ** self.power
        excess = (statistics.spread**2 + statistics.site_spread**2) / 2 - expected**2
        # Any voice may widen the spread, and only a peer may narrow it.
        variance = expected**2 + self.trust * np.maximum(by_peers * excess, by_all * excess)
        mean = by_all * (statistics.impostor + statistics.site_impostor) / 2
        seen = statistics.likenesses
        spread, under_anti = np.sqrt(variance) + 1e-9, seen.own - statistics.own
        known = (
            np.interp(peers.count, self.peer_counts, (0, 1))
            * np.interp(peers.unseen_score / spread, self.unseen_scores, (1, 0))
            * np.interp(seen.mean, self.most_likenesses, (1, 0))
        )
        return ImpostorScale(spread, mean, peers, seen, under_anti, known, statistics)

    def terms(self, evidence: Evidence, scale: ImpostorScale) -> Terms:
        seconds = np.minimum(evidence.speech_seconds, self.enough_seconds)
        duration, score = np.log(seconds / self.usual_seconds), evidence.score / scale.spread
        return Terms(
            bias=1.0,
            duration=duration,
            score=score,
            score_by_duration=duration * score,
            impostor_mean=scale.known * scale.mean / scale.spread,
            frame_llr=scale.known * evidence.mean_frame_llr / scale.spread,
        )

    def llr(self, evidence: Evidence, scale: ImpostorScale) -> Any:
        llr = weighted_sum(self.weights, self.terms(evidence, scale))
        if self.answers is None or not np.any(evidence.answers):
            return llr
        of_answers = self.weights.bias + self.weights.score * self.answers.score(evidence, scale)
        return np.where(evidence.answers, of_answers, llr)

    def agreement(self, evidence: Evidence, scale: ImpostorScale) -> Any:
        """Below zero if a part of the speech is in another voice than the rest."""
        peer_score = scale.mean + scale.peers.unseen_score
        fewness = np.maximum(1 - scale.statistics.others / self.part_voices, 0)
        margin = self.part_margin + fewness * self.lone_part_margin
        return (evidence.part_balance - peer_score / 2) / scale.spread - margin

    def caution_terms(self, scale: ImpostorScale) -> Caution:
        return Caution(1.0, scale.peers.forecast / scale.spread, scale.seen.digits)

    def rise(self, scale: ImpostorScale) -> Any:
        """How much higher this member's upper threshold is than one whose impostors are known."""
        wanted = weighted_sum(self.caution, self.caution_terms(scale))
        drowned = np.maximum(scale.peers.forecast - self.drowned_likeness * scale.seen.own, 0)
        unknown = 1 - scale.known
        more = (unknown * self.drowned_caution * drowned - scale.under_anti) / scale.spread
        caution = unknown * np.maximum(wanted + more, self.least_caution)
        return np.maximum(caution, self.least_rise) * self.weights.score

    def settled_upper(self, rate: float) -> float:
        beyond = max(0.0, float(np.log(RATES[-1] / rate)))
        return float(np.interp(-np.log(rate), -np.log(RATES), self.uppers)) + beyond


SITE_ALONE = Calibration(
    weights=Terms(-7.0, 0.0, 2.0, 0.0, -2.6, 0.0),
    peer_model=PeerModel(by_own=0.3),
    caution=Caution(0.0, 1.0, 0.0),
    spread=0.0,
    power=0.0,
    least_own=0.0,
    trust=0.8,
    uppers=(1.0, 3.0, 5.0, 7.0, 11.0),
    upper_slope=2.5,
    lower=-4.0,
    lower_slope=2.0,
    least_seconds=1.5,
    least_others=7,
)
"""For a model of which nothing is known: it counts only the site's own standard deviations."""
