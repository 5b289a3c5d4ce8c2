"""Refining a site's voiceprints, if that does no worse on held-out speech."""

import functools
import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
import numpy as np
from scipy.special import expit

from rtverify.common.parallel import Report, ordered_map, silent
from rtverify.errors import RtverifyError
from rtverify.evaluation.detection import equal_error_rate
from rtverify.numeric.arrays import Floats, Ints, single
from rtverify.site.backend import Backend
from rtverify.site.site import Site
from rtverify.store.changes import record_change
from rtverify.store.roster import Person
from rtverify.training.discriminative import METHODS, Task
from rtverify.verify.engines import LinearEngine, SegmentSummary
from rtverify.verify.gallery import Gallery, Refinement, anti_share
from rtverify.verify.model import Band
from rtverify.verify.repeats import without_repeats

STEPS = (0.0, 0.005, 0.015, 0.05)
"""The step sizes tried. The first changes nothing.

Larger ones win on held-out speech, which is from the same sessions, but on other days they double
the false accepts.
"""

LEAST_VOICES = 4
COHORT_DRAWS = 32


class HeldOut(msgspec.Struct):
    """`smoothed` is the error rate through a sigmoid, which moves even with no errors."""

    step: float
    eer: float
    smoothed: float


class Refined(msgspec.Struct):
    method: str
    before: HeldOut
    after: HeldOut
    tried: list[HeldOut]
    kept: bool


class _Tested(NamedTuple):
    """Held-out scores, shape (steps, segments), of a member's own speech and of strangers'."""

    own: Floats
    strangers: Floats


def refine(site: Site, method: str, jobs: int | None = None, report: Report = silent) -> Refined:
    backend = site.backend()
    engine, store = backend.model.engine, site.store
    if not isinstance(engine, LinearEngine):
        raise RtverifyError(f"refine works on gmm and neural sites, and this one is {engine.name}")
    with store.transaction():
        revision, gallery = store.facts.revision, backend.gallery(Band.WIDE)
        people = [p for p in backend.people() if backend.voices.vector(p, Band.WIDE) is not None]
    members = [person for person in people if not person.guest and person.model == backend.key]
    if len(people) < LEAST_VOICES or not members:
        raise RtverifyError(
            f"refine needs a member and {LEAST_VOICES} wide-band voices in all: enrol some guests"
        )
    refiner = _Refiner(backend, engine, gallery, method)

    tested = []
    sample = backend.shuffled(members)[: engine.parameters.gallery_voices]
    for found in ordered_map(refiner.test, sample, jobs):
        tested.append(found)
        report("Trying step sizes", len(tested), len(sample))
    own, strangers = (np.concatenate(part, axis=1) for part in zip(*tested, strict=True))
    tried = [_errors(*row) for row in zip(STEPS, own, strangers, strict=True)]
    best = min(range(1, len(STEPS)), key=lambda at: tried[at].smoothed)
    kept = tried[best].eer <= tried[0].eer and tried[best].smoothed <= tried[0].smoothed
    if kept:
        results = []
        job = functools.partial(refiner.finish, STEPS[best])
        for pair in ordered_map(job, members, jobs):
            results.append(pair)
            report("Refining", len(results), len(members))
        # The site's scores of the speech that it has now been trained on would flatter it. So the
        # score statistics move as the held-out scores moved, but only towards caution: those are
        # from the same sessions, and what they gain may not hold at the door.
        gain = max(1.0, float(own[best].mean() / own[0].mean()))
        widening = max(1.0, float(strangers[best].std() / strangers[0].std()))
        shift = max(0.0, float(strangers[best].mean() - strangers[0].mean()))
        with store.transaction(write=True):
            if store.facts.revision != revision:
                raise RtverifyError("the site's members changed meanwhile: run refine again")
            for member, (target, anti) in zip(members, results, strict=True):
                backend.voices.save_refinement(
                    member, Refinement(target, anti, gain, widening, shift)
                )
            store.facts.revise()
            record_change(site.home, "refined", detail=method)
    return Refined(method, tried[0], tried[best], tried, kept)


def _errors(step: float, own: Floats, strangers: Floats) -> HeldOut:
    scores = (np.concatenate([own, strangers]) - strangers.mean()) / strangers.std()
    target = np.arange(len(scores)) < len(own)
    middle = scores[target].mean() / 2
    smoothed = (
        expit(2 * (middle - scores[target])).mean() + expit(2 * (scores[~target] - middle)).mean()
    ) / 2
    return HeldOut(step, equal_error_rate(scores, target), float(smoothed))


class _Refiner:
    def __init__(
        self, backend: Backend, engine: LinearEngine[Any], gallery: Gallery, method: str
    ) -> None:
        self._voices, self._engine, self._gallery = backend.voices, engine, gallery
        self._method = METHODS[method]
        self._cohort = engine.cohort.draw(COHORT_DRAWS, np.random.default_rng(0))

    def test(self, member: Person) -> _Tested:
        """Train on half of their speech against half of the other voices, and score the rest."""
        gallery, segments = self._gallery, self._summaries(member)
        others, middle = gallery.rivals(member.id), len(segments) // 2
        halves = [list(itertools.chain(*half)) for half in (segments[:middle], segments[middle:])]
        own, strangers = [], []
        for fold in (0, 1):
            rivals, unseen = others[fold::2], others[1 - fold :: 2]
            statistics = np.sum([summary.statistics for summary in halves[fold]], axis=0)
            anti = anti_share(self._engine, len(rivals)) * gallery.vectors[rivals].mean(axis=0)
            start = np.array([self._engine.speaker_model(statistics).vector, anti])
            theirs, held_out = (_embeddings(halves[half]) for half in (fold, 1 - fold))
            differences = [np.subtract(*self._train(start, theirs, rivals, step)) for step in STEPS]
            own.append(differences @ held_out.T)
            strangers.append(differences @ self._embeddings_of(unseen).T)
        return _Tested(np.hstack(own), np.hstack(strangers))

    def finish(self, step: float, member: Person) -> Floats:
        voice = self._voices.voice(member, Band.WIDE)
        assert voice, "only those with a wide-band voice are refined"
        start = np.array([voice.model.vector, self._gallery.anti_model(member.id, voice).vector])
        theirs = _embeddings(itertools.chain(*self._summaries(member)))
        return self._train(start, theirs, self._gallery.rivals(member.id), step)

    def _summaries(self, member: Person) -> list[list[SegmentSummary]]:
        """For each of their segments, one for each copy."""
        segments = without_repeats(
            self._voices.model, self._voices.speech(member)[Band.WIDE].segments
        )
        return [list(map(self._engine.summarise, segment.copies)) for segment in segments]

    def _embeddings_of(self, places: Ints) -> Floats:
        return self._gallery.embeddings[np.isin(self._gallery.owner, places)]

    def _train(self, start: Floats, own: Floats, rivals: Ints, step: float) -> Floats:
        if not step:
            return start
        impostors = np.concatenate([self._embeddings_of(rivals), self._cohort])
        models = single(self._method(Task.around(start, own, impostors), start, step))
        # The cohort's scores keep the spread that they had, as the calibration expects.
        differences = np.array([np.subtract(*start), np.subtract(*models)])
        before, after = self._engine.cohort.spread(differences)
        return single(models * (before / after))


def _embeddings(summaries: Iterable[SegmentSummary]) -> Floats:
    return np.array([summary.embedding for summary in summaries])
