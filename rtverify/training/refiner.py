"""Training one member's models against the site's other voices, and scoring held-out speech."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rtverify.numeric.arrays import Floats, single
from rtverify.site.backend import Backend
from rtverify.store.roster import Person
from rtverify.training.discriminative import METHODS, Task
from rtverify.verify.engines import Accumulator, LinearEngine, SpeakerModel
from rtverify.verify.engines.gmm import GmmAccumulator, GmmEngine
from rtverify.verify.gallery import Gallery
from rtverify.verify.model import Band
from rtverify.verify.repeats import without_repeats
from rtverify.verify.speech import evenly

COHORT_DRAWS = 32
RIVALS_KEPT = 64


class Heard(NamedTuple):
    """A segment or an answer. For a mixture, `first` and `zeroth` are its statistics a frame.

    Each component's are scaled by its weight, so that `zeroth` is about 1.
    """

    statistics: Floats
    embedding: Floats
    first: Floats
    zeroth: Floats


class Tested(NamedTuple):
    """Held-out scores, shape (steps, segments), of a member's own speech and of strangers'."""

    own: Floats
    strangers: Floats


class Refiner:
    """A pair of models is the target and then the anti-model."""

    def __init__(
        self, backend: Backend, engine: LinearEngine[Any], people: Sequence[Person], method: str
    ) -> None:
        self._voices, self._engine, self._method = backend.voices, engine, METHODS[method]
        self._gallery, self._people = backend.gallery(Band.WIDE), {p.id: p for p in people}
        self._cohort = engine.cohort.draw(COHORT_DRAWS, np.random.default_rng(0))
        weights = backend.calibrations[Band.WIDE].weights
        self._frame_weight = weights.frame_llr / weights.score
        self._scales = np.empty(0, np.float32)
        if isinstance(engine, GmmEngine):
            self._scales = single(np.sqrt(engine.ubm.weights).repeat(engine.ubm.means.shape[1]))
        self._rival_speech = functools.lru_cache(RIVALS_KEPT)(self._load_rival_speech)
        self.learnt = functools.lru_cache(RIVALS_KEPT)(self._load_learnt)

    def test(self, member: Person, steps: Sequence[float], *, on_learnt: bool) -> Tested:
        """Train against half of the other voices, and score the rest.

        The member's held-out speech is what doors have learnt, or else half of their enrolment.
        """
        segments, others = self._segments(member), self._others(member)
        middle, own, strangers = len(segments) // 2, [], []
        halves = [list(itertools.chain(*half)) for half in (segments[:middle], segments[middle:])]
        for fold in (0, 1):
            rivals, unseen = others[fold::2], others[1 - fold :: 2]
            trained_on, held_out = halves[fold], halves[1 - fold]
            if on_learnt:
                trained_on, held_out = trained_on + held_out, self.learnt(member.id)
            speech_of = self.learnt if on_learnt else self._rival_speech
            impostors = [heard for id_ in unseen for heard in speech_of(id_)]
            start = self._engine.speaker_model(np.sum([h.statistics for h in trained_on], axis=0))
            voices = {id_: self._gallery.voices[id_] for id_ in rivals}
            anti = Gallery(self._engine, voices).anti_model(member.id, next(iter(voices.values())))
            pairs = [self._train((start, anti), trained_on, rivals, step) for step in steps]
            own.append([self._scores(pair, held_out) for pair in pairs])
            strangers.append([self._scores(pair, impostors) for pair in pairs])
        return Tested(np.hstack(own), np.hstack(strangers))

    def finish(self, step: float, member: Person) -> tuple[SpeakerModel, SpeakerModel]:
        voice = self._voices.voice(member, Band.WIDE)
        assert voice, "only those with a wide-band voice are refined"
        start = voice.model, self._gallery.anti_model(member.id, voice)
        theirs = list(itertools.chain(*self._segments(member)))
        return self._train(start, theirs, self._others(member), step)

    def _others(self, member: Person) -> list[str]:
        return [id_ for id_ in self._gallery.ids if id_ != member.id]

    def _segments(self, person: Person) -> list[list[Heard]]:
        """For each of their segments, each of its copies."""
        segments = self._voices.speech(person)[Band.WIDE].segments
        return [
            list(map(self._hear, s.copies)) for s in without_repeats(self._voices.model, segments)
        ]

    def _load_rival_speech(self, id_: str) -> list[Heard]:
        """The gallery has their embeddings, which is all that an engine with no mixtures needs."""
        if not self._scales.size:
            nothing = self._scales
            return [
                Heard(nothing, row, nothing, nothing)
                for row in self._gallery.voices[id_].embeddings
            ]
        segments = self._voices.speech(self._people[id_])[Band.WIDE].segments
        kept = evenly(len(segments), len(self._gallery.voices[id_].embeddings))
        return [self._hear(segments[at].copies[0]) for at in kept]

    def _load_learnt(self, id_: str) -> list[Heard]:
        doors, templates = self._voices.doors, self._voices.all_templates(self._people[id_])
        answers = doors.aligned(doors.stored_answers(id_), templates)
        return [self._hear(said.features) for _, said in answers if said.model.band is Band.WIDE]

    def _hear(self, features: Floats) -> Heard:
        accumulator: Accumulator[Any] = self._engine.accumulator()
        accumulator.add(features)
        statistics, embedding = accumulator.summary()
        if not isinstance(accumulator, GmmAccumulator):
            return Heard(statistics, embedding, self._scales, self._scales)
        zeroth, first = (order[0] / len(features) for order in accumulator.statistics())
        zeroth = zeroth.repeat(first.shape[1]) / self._scales**2
        return Heard(statistics, embedding, first.ravel() / self._scales, zeroth)

    def _train(
        self,
        start: tuple[SpeakerModel, SpeakerModel],
        own: Sequence[Heard],
        rivals: Sequence[str],
        step: float,
    ) -> tuple[SpeakerModel, SpeakerModel]:
        """Impostors' scores keep about the spread that they had, as the calibration expects."""
        if not step:
            return start
        impostors = [heard for id_ in rivals for heard in self._rival_speech(id_)]
        vectors, offsets = map(np.array, zip(*start, strict=True))
        others = np.concatenate([[heard.embedding for heard in impostors], self._cohort])
        task = Task.around(vectors, np.array([heard.embedding for heard in own]), others)
        trained = single(self._method(task, vectors, step))
        before, after = self._engine.cohort.spread(np.array([t - a for t, a in (vectors, trained)]))
        vectors = trained * (before / after)
        if offsets.size:
            means = offsets * self._scales
            theirs, others = (
                np.array([heard.first for heard in kind]) for kind in (own, impostors)
            )
            occupancies = np.array([heard.zeroth for heard in (*own, *impostors)])
            trained = single(
                self._method(Task.around(means, theirs, others, occupancies), means, step)
            )
            before, after = (np.linalg.norm(np.subtract(*pair)) for pair in (means, trained))
            offsets = trained * (before / after) / self._scales
        target, anti = map(SpeakerModel, single(vectors), single(offsets))
        return target, anti

    def _scores(self, pair: tuple[SpeakerModel, SpeakerModel], speech: Sequence[Heard]) -> Floats:
        """The linear score and the mean frame LLR, weighted as the calibration weighs them."""
        direction = pair[0].vector - pair[1].vector
        target, anti = (model.mean_offsets * self._scales for model in pair)
        return np.array(
            [
                heard.embedding @ direction
                + self._frame_weight
                * (heard.first @ (target - anti) - heard.zeroth @ (target**2 - anti**2) / 2)
                for heard in speech
            ]
        )
