"""A site's voices scored against each other: each member's anti-model, and what impostors score."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from rtverify.numeric.arrays import Flags, Floats, Ints, single
from rtverify.verify.checks.templates import DigitTemplates
from rtverify.verify.engines import Engine, SpeakerModel
from rtverify.verify.peers import Likenesses
from rtverify.verify.scale import ScoreStatistics
from rtverify.verify.voice import Voice
from rtverify.verify.words import NO_DIGITS


class Refinement(NamedTuple):
    """A member's two vectors after discriminative training, and how it moved held-out scores.

    `mean_offsets` are those of their two mixtures, if the engine has any.
    """

    target: Floats
    anti: Floats
    own_gain: float
    spread_gain: float
    impostor_shift: float
    mean_offsets: Floats | None = None

    def moved(self, statistics: ScoreStatistics) -> ScoreStatistics:
        return statistics._replace(
            own=statistics.own * self.own_gain,
            impostor=statistics.impostor + self.impostor_shift,
            spread=statistics.spread * self.spread_gain,
            site_impostor=statistics.site_impostor + self.impostor_shift,
            site_spread=statistics.site_spread * self.spread_gain,
        )


class Voiceprint(NamedTuple):
    """What an attempt's checks are given.

    `hypotheses` are as the engine's scorer takes them. `vectors` are the target's and the anti's,
    and `digits` the difference of the two for each digit. The `door_` ones are the same of what the
    door has learnt, if anything. Only a prompted attempt has use for more than `hypotheses`.
    """

    hypotheses: Any
    vectors: Floats
    statistics: ScoreStatistics
    templates: DigitTemplates | None = None
    digits: Floats = NO_DIGITS
    door_vectors: Floats | None = None
    door_digits: Floats = NO_DIGITS


def anti_share(engine: Engine[Any], others: int) -> float:
    """How much of an anti-model this many other voices make up."""
    return engine.parameters.anti_share * others / (others + engine.parameters.anti_voices)


class Gallery:
    """`voices` are by id. Its methods also take a voice that is not among them."""

    def __init__(self, engine: Engine[Any], voices: Mapping[str, Voice]) -> None:
        self._engine, self.voices, self.ids = engine, voices, list(voices)
        if not voices:
            return
        self.vectors = np.stack([voice.model.vector for voice in voices.values()])
        self.embeddings = np.concatenate([voice.embeddings for voice in voices.values()])
        sizes = [len(voice.embeddings) for voice in voices.values()]
        self.owner = np.repeat(np.arange(len(voices)), sizes)
        self._of_digits = np.concatenate([voice.of_digits for voice in voices.values()])
        self._contrasts = np.concatenate([voice.contrasts for voice in voices.values()])
        offsets = np.sum([voice.model.mean_offsets for voice in voices.values()], axis=0)
        self._total = SpeakerModel(self.vectors.sum(axis=0), offsets)
        # No model is ever scored on speech that it was made from.
        self._foreign = self.owner != np.arange(len(voices))[:, None]
        self._scores = engine.scores(self.vectors, self.embeddings) * self._foreign
        crowd = self._scores.sum(axis=0) - self._scores
        self._impostors = self._less_anti(self._scores, crowd, len(voices) - 1)

    def rivals(self, id_: str) -> Ints:
        """The places of everybody else."""
        return np.flatnonzero([other != id_ for other in self.ids])

    def anti_model(self, id_: str, voice: Voice) -> SpeakerModel:
        """The mean of the other voices' models, drawn towards the cohort's and the UBM."""
        others, cohort = len(self.rivals(id_)), self._engine.cohort_vector
        if not others:
            return SpeakerModel(cohort, np.zeros_like(voice.model.mean_offsets))
        vector, offsets = self._total
        if id_ in self.voices:
            own = self.voices[id_].model
            vector, offsets = vector - own.vector, offsets - own.mean_offsets
        share = anti_share(self._engine, others)
        return SpeakerModel(
            single(cohort + share * (vector / others - cohort)), single(share * offsets / others)
        )

    def statistics(self, id_: str, voice: Voice, *, prompted: bool = False) -> ScoreStatistics:
        """Everybody scores higher on words that were enrolled, so a prompt is judged by digits."""
        rivals = self.rivals(id_)
        by_digits = prompted and voice.of_digits.any()
        counted = voice.of_digits if by_digits else np.ones_like(voice.of_digits)
        columns = (voice.own_scores, voice.contrasts, voice.of_digits)
        alone = Likenesses(*(float(column[counted].mean()) for column in columns))
        if not len(rivals):
            return ScoreStatistics(alone, 0, alone.own)
        if id_ in self.voices:
            index = self.ids.index(id_)
            scores, impostors = self._scores[index], self._impostors[index]
            under_rivals = self._scores[rivals][:, self.owner == index]
        else:
            scores, crowd = self._scores_under(voice), self._scores.sum(axis=0)
            impostors = self._less_anti(scores, crowd, len(rivals))
            under_rivals = self._engine.scores(self.vectors, voice.embeddings)
        under_anti = anti_share(self._engine, len(rivals)) * under_rivals.mean(axis=0)
        own = float((voice.own_scores - under_anti)[counted].mean())
        alike = self._of_digits | (not prompted)
        theirs = alike & np.isin(self.owner, rivals)
        if not theirs.any():
            return ScoreStatistics(alone, 0, own)
        here = impostors[theirs]
        site = self._impostors[self._foreign & alike] if len(self.ids) > 1 else here
        mean, spread, site_mean, site_spread = map(
            float, (here.mean(), here.std(), site.mean(), site.std())
        )
        likenesses, others = self._likenesses(alone, scores, theirs), np.unique(self.owner[theirs])
        return ScoreStatistics(likenesses, len(others), own, mean, spread, site_mean, site_spread)

    def usual_score(self, id_: str, voice: Voice) -> float:
        """What other people's speech scores under `voice`: the site's, else the cohort's."""
        if not len(rivals := self.rivals(id_)):
            return 0.0
        return float(self._scores_under(voice)[np.isin(self.owner, rivals)].mean())

    def voiceprint(
        self,
        id_: str,
        voice: Voice,
        templates: DigitTemplates | None = None,
        refinement: Refinement | None = None,
    ) -> Voiceprint:
        """With `templates`, for an attempt that is prompted."""
        statistics = self.statistics(id_, voice, prompted=templates is not None)
        target, anti = voice.model, self.anti_model(id_, voice)
        if refinement:
            statistics = refinement.moved(statistics)
            target = target._replace(vector=refinement.target)
            anti = anti._replace(vector=refinement.anti)
            if refinement.mean_offsets is not None:
                target = target._replace(mean_offsets=refinement.mean_offsets[0])
                anti = anti._replace(mean_offsets=refinement.mean_offsets[1])
        hypotheses = self._engine.hypotheses(target, anti)
        if not templates:
            return Voiceprint(hypotheses, np.empty(0, np.float32), statistics)
        vectors = np.stack([target.vector, anti.vector])
        return Voiceprint(hypotheses, vectors, statistics, templates, self._digits(id_, voice))

    @functools.cached_property
    def _digit_totals(self) -> tuple[Any, int]:
        """The sum of the digits' vectors, and how many voices have them."""
        having = [voice.digits for voice in self.voices.values() if voice.digits.size]
        return sum(map(single, having)), len(having)

    def _digits(self, id_: str, voice: Voice) -> Floats:
        total, others = self._digit_totals
        if id_ in self.voices and voice.digits.size:
            total, others = total - self.voices[id_].digits, others - 1
        if not (others and voice.digits.size):
            return voice.digits
        anti: Floats = anti_share(self._engine, others) * total / others
        return (voice.digits - anti).astype(np.float16)

    def _likenesses(self, alone: Likenesses, scores: Floats, counted: Flags) -> Likenesses:
        """`scores` are those of all the gallery's segments under a member's model."""
        _, owner, sizes = np.unique(self.owner[counted], return_inverse=True, return_counts=True)
        likeness = (np.bincount(owner, scores[counted]) / sizes / max(alone.own, 1e-6)).clip(-1, 1)
        contrasts = np.bincount(owner, self._contrasts[counted]) / sizes
        return alone._replace(
            mean=float(likeness.mean()),
            mean_square=float(np.square(likeness).mean()),
            others_contrast=float(np.average(contrasts, weights=np.maximum(likeness, 1e-6))),
        )

    def _scores_under(self, voice: Voice) -> Floats:
        scores: Floats = self._engine.scores(voice.model.vector[None], self.embeddings)[0]
        return scores

    def _less_anti(self, scores: Floats, crowd: Floats, others: int) -> Floats:
        """As a stranger would score: `crowd` sums the other models but for the speaker's own."""
        return scores - anti_share(self._engine, others) * crowd / max(others - 1, 1)
