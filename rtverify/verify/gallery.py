"""A site's voices scored against each other: each member's anti-model, and what impostors score."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rtverify.numeric.arrays import Floats, Ints, single
from rtverify.verify.engines import Engine
from rtverify.verify.voice import Voice

MOST_VOICES = 40
"""A larger site is represented by this many of its voices, so that an attempt costs no more."""

ANTI_VOICES = 2.0
"""With this many other voices, the site has half the share of an anti-model that it can have."""


class ScoreStatistics(NamedTuple):
    """What enrolment speech says of a member's scores, with their anti-model taken off.

    `own` is the mean for their own speech. `impostor` and `spread` are the mean and the standard
    deviation for the `others`' speech, and `site_impostor` and `site_spread` those of all members.
    """

    others: int
    own: float
    impostor: float
    spread: float
    site_impostor: float
    site_spread: float


class Refinement(NamedTuple):
    """A member's two models after discriminative training, and how it moved held-out scores."""

    target: Floats
    anti: Floats
    own_gain: float
    spread_gain: float
    impostor_shift: float

    def moved(self, standing: ScoreStatistics) -> ScoreStatistics:
        return standing._replace(
            own=standing.own * self.own_gain,
            impostor=standing.impostor + self.impostor_shift,
            spread=standing.spread * self.spread_gain,
            site_impostor=standing.site_impostor + self.impostor_shift,
            site_spread=standing.site_spread * self.spread_gain,
        )


@dataclass(frozen=True)
class Voiceprint:
    """The two models, as the engine's scorer takes them."""

    target: Any
    anti: Any
    standing: ScoreStatistics


def anti_share(engine: Engine[Any], others: int) -> float:
    return engine.anti_share * others / (others + ANTI_VOICES)


class Gallery:
    def __init__(self, engine: Engine[Any], voices: Mapping[str, Voice]) -> None:
        self._engine = engine
        self.ids = list(voices)
        if not voices:
            return
        self.models = np.stack([voice.model for voice in voices.values()])
        self.samples = np.concatenate([voice.samples for voice in voices.values()])
        self.owner = np.repeat(
            np.arange(len(voices)), [len(voice.samples) for voice in voices.values()]
        )
        self._digits = np.concatenate([voice.digits for voice in voices.values()])
        self._total = self.models.sum(axis=0)
        # No model is ever scored on speech that it was made from.
        self._foreign = self.owner != np.arange(len(voices))[:, None]
        self._scores = engine.scores(self.models, self.samples) * self._foreign
        self._impostors = self._less_anti(
            self._scores, self._scores.sum(axis=0) - self._scores, len(voices) - 1
        )

    def rivals(self, id_: str) -> Ints:
        """The places of everybody else."""
        return np.flatnonzero([other != id_ for other in self.ids])

    def anti_model(self, id_: str) -> Floats:
        """The mean of the other voices' models, drawn towards the cohort's."""
        others, cohort = len(self.rivals(id_)), self._engine.cohort_model
        if not others:
            return cohort
        total = self._total - self.models[self.ids.index(id_)] if id_ in self.ids else self._total
        return single(cohort + anti_share(self._engine, others) * (total / others - cohort))

    def standing(self, id_: str, voice: Voice, *, prompted: bool = False) -> ScoreStatistics:
        """Everybody scores higher on words that the member enrolled, so a prompt is judged by
        digits.
        """
        rivals = self.rivals(id_)
        own = voice.digits if prompted and voice.digits.any() else np.ones_like(voice.digits)
        if not len(rivals):
            return ScoreStatistics(0, float(voice.own[own].mean()), 0.0, 0.0, 0.0, 0.0)
        if id_ in self.ids:
            index = self.ids.index(id_)
            impostors, against = (
                self._impostors[index],
                self._scores[rivals][:, self.owner == index],
            )
        else:
            impostors = self._less_anti(
                self._scores_of(voice), self._scores.sum(axis=0), len(rivals)
            )
            against = self._engine.scores(self.models, voice.samples)
        own_score = float(
            (voice.own - anti_share(self._engine, len(rivals)) * against.mean(axis=0))[own].mean()
        )
        alike = self._digits | (not prompted)
        theirs = alike & np.isin(self.owner, rivals)
        if not theirs.any():
            return ScoreStatistics(0, own_score, 0.0, 0.0, 0.0, 0.0)
        here = impostors[theirs]
        site = self._impostors[self._foreign & alike] if len(self.ids) > 1 else here
        figures = (here.mean(), here.std(), site.mean(), site.std())
        return ScoreStatistics(len(np.unique(self.owner[theirs])), own_score, *map(float, figures))

    def usual_score(self, id_: str, voice: Voice) -> float:
        """What other people's speech scores under `voice`'s model: the site's, else the
        cohort's.
        """
        rivals = self.rivals(id_)
        return (
            float(self._scores_of(voice)[np.isin(self.owner, rivals)].mean())
            if len(rivals)
            else 0.0
        )

    def voiceprint(
        self, id_: str, voice: Voice, refined: Refinement | None = None, *, prompted: bool = False
    ) -> Voiceprint:
        standing, expand = self.standing(id_, voice, prompted=prompted), self._engine.expand
        if refined:
            return Voiceprint(expand(refined.target), expand(refined.anti), refined.moved(standing))
        return Voiceprint(expand(voice.model), expand(self.anti_model(id_)), standing)

    def _scores_of(self, voice: Voice) -> Floats:
        scores: Floats = self._engine.scores(voice.model[None], self.samples)[0]
        return scores

    def _less_anti(self, scores: Floats, crowd: Floats, others: int) -> Floats:
        """As a stranger would score: `crowd` sums the other models but for the speaker's own."""
        return scores - anti_share(self._engine, others) * crowd / max(others - 1, 1)
