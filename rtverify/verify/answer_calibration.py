"""Calibrating answers to prompts, in impostors' standard deviations.

An answer is weighed once, on known words. So its threshold need not allow for many looks or long
talk, and its score can use the words, how clear they were, and what the door has learnt.
"""

from typing import Any

import msgspec
import numpy as np

from rtverify.verify.engines import Evidence
from rtverify.verify.parameters import Number, Positive, Share, Size
from rtverify.verify.scale import ImpostorScale, weighted_sum


class AnswerTerms(msgspec.Struct, frozen=True):
    """What is added to the score against the enrolled voiceprint; or the weight of each."""

    bias: Number = 0.0

    second: Number = 0.0
    """1 if two answers are pooled."""

    degradation: Number = 0.0
    """How much less contrast it has than the enrolment. That lowers a like voice's score too."""

    crowd: Number = 0.0
    impostor: Number = 0.0
    site_spread: Number = 0.0
    """The answer's score under the anti-model, the other voices' under this member's, and how much
    wider the site's scores spread than this member's were expected to.

    These count as far as the site's other voices stand for the member's impostors.
    """


class AnswerCaution(msgspec.Struct, frozen=True):
    """What the threshold rises by, as far as a member's impostors are unknown; or each weight."""

    bias: Number = 0.0

    forecast: Number = 0.0
    drowned: Number = 0.0
    """What a peer is foretold to score, and how far that is beyond `drowned_likeness`."""

    under_anti: Number = 0.0
    """What the anti-model takes off a peer's score."""

    length: Number = 0.0
    """The log of how much longer than `longest_seconds` they are, as when babble is heard too."""


class DoorTerms(msgspec.Struct, frozen=True):
    """What is added as a door learns a member; or the weight of each."""

    bias: Number = 0.0

    gain: Number = 0.0
    """How much more the answer scores under what was learnt than under what was enrolled.

    What it scores under the other people's voices there is taken off in full. Fitted, a share of it
    would be left on, and with it the door's own sound.
    """

    forecast: Number = 0.0
    """What a peer is foretold to score, over the number of voices that the door has learnt."""

    degradation: Number = 0.0
    """As for an enrolment that is unlike the door. What was learnt needs no such allowance."""

    caution: Number = 0.0
    unseen: Number = 0.0
    """The member's caution, and what it was for: how much more the other voices score at this door
    than where they enrolled. Both count as the door learns others, even if not this member."""


class AnswerCalibration(msgspec.Struct, frozen=True, kw_only=True):
    """Its methods take one look as numbers, or many as arrays.

    The numbers that come first are fitted. Those from `longest_seconds` on were chosen.
    """

    word_share: Share = 0.0
    """How much of a score is the digit-dependent one."""

    weights: AnswerTerms = AnswerTerms()
    caution: AnswerCaution = AnswerCaution()

    among_others: DoorTerms = DoorTerms()
    alone: DoorTerms = DoorTerms()
    """For a door that has learnt other people too, and for one that has not."""

    gap: Size = 3.0
    """The lower threshold is this far below the upper. Between them, the door asks again."""

    least_rise: Size = 0.0
    """As `Calibration.least_rise`."""

    longest_seconds: Positive = 3.3
    most_degradation: Size = 0.6
    drowned_likeness: Share = 0.33

    half_learnt_seconds: Positive = 4.0
    half_learnt_voices: Positive = 2.0
    """With this much of a member's speech, or so many others, learning counts for half."""

    most_lift: Size = 1.5
    """Learning raises a score by no more than this, and never lowers one. So whatever was learnt, a
    stranger must still be like the enrolled voice, and the member is not shut out."""

    sure_margin: Size = 0.25
    """An accept is learnt from if it passes its threshold by this much."""

    def score(self, evidence: Evidence, scale: ImpostorScale) -> Any:
        enrolled = self.enrolled_score(evidence, scale)
        corrections = weighted_sum(self.weights, self.terms(evidence, scale))
        return enrolled + corrections + self.lift(evidence, scale)

    def enrolled_score(self, evidence: Evidence, scale: ImpostorScale) -> Any:
        return self._with_words(evidence.score, evidence.word_score) / scale.spread

    def terms(self, evidence: Evidence, scale: ImpostorScale) -> AnswerTerms:
        return AnswerTerms(
            bias=1.0,
            second=evidence.answers - 1,
            degradation=self._degradation(evidence, scale),
            crowd=scale.known * evidence.crowd_score / scale.spread,
            impostor=scale.known * scale.statistics.impostor / scale.spread,
            site_spread=scale.known * (scale.statistics.site_spread / scale.spread - 1),
        )

    def rise(self, evidence: Evidence, scale: ImpostorScale) -> Any:
        caution = weighted_sum(self.caution, self.caution_terms(evidence, scale))
        return np.maximum(caution, self.least_rise)

    def caution_terms(self, evidence: Evidence, scale: ImpostorScale) -> AnswerCaution:
        unknown, forecast = 1 - scale.known, scale.peers.forecast
        drowned = np.maximum(forecast - self.drowned_likeness * scale.seen.own, 0)
        each = evidence.speech_seconds / np.maximum(evidence.answers, 1)
        return AnswerCaution(
            bias=unknown,
            forecast=unknown * forecast / scale.spread,
            drowned=unknown * drowned / scale.spread,
            under_anti=unknown * scale.under_anti / scale.spread,
            length=np.log(np.maximum(each / self.longest_seconds, 1)),
        )

    def lift(self, evidence: Evidence, scale: ImpostorScale) -> Any:
        terms = self.door_terms(evidence, scale)
        lift = np.where(
            scale.statistics.door_others,
            weighted_sum(self.among_others, terms),
            weighted_sum(self.alone, terms),
        )
        return np.clip(lift, 0, self.most_lift)

    def door_terms(self, evidence: Evidence, scale: ImpostorScale) -> DoorTerms:
        seconds, others = scale.statistics.door_seconds, scale.statistics.door_others
        learnt = seconds / (seconds + self.half_learnt_seconds)
        shown = others / (others + self.half_learnt_voices)
        unseen = scale.statistics.door_impostor - scale.seen.mean * scale.seen.own
        against_others = evidence.door_score - evidence.door_crowd_score
        at_door = self._with_words(against_others, evidence.door_word_score) / scale.spread
        return DoorTerms(
            bias=learnt,
            gain=learnt * (at_door - self.enrolled_score(evidence, scale)),
            forecast=learnt * scale.peers.forecast / scale.spread / (1 + others),
            degradation=learnt * self._degradation(evidence, scale),
            caution=shown * (self.rise(evidence, scale) - self.least_rise),
            unseen=shown * (1 - scale.known) * unseen / scale.spread,
        )

    def _with_words(self, score: Any, word_score: Any) -> Any:
        return score + self.word_share * (word_score - score)

    def _degradation(self, evidence: Evidence, scale: ImpostorScale) -> Any:
        return np.clip(scale.seen.contrast - evidence.contrast, 0, self.most_degradation)
