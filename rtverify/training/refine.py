"""Refining a site's voiceprints, and keeping the result only if it does no worse on held-out
speech.
"""

import functools
from typing import Any, NamedTuple

import msgspec
import numpy as np
from scipy.special import expit

from rtverify.common.parallel import Report, ordered_map, silent
from rtverify.errors import RtverifyError
from rtverify.evaluation.detection import equal_error_rate
from rtverify.numeric.arrays import Floats, single
from rtverify.site.site import Site, representatives
from rtverify.store.changes import record_change
from rtverify.store.roster import Person
from rtverify.training.discriminative import METHODS, Task
from rtverify.verify.engines import LinearEngine
from rtverify.verify.gallery import Gallery, Refinement, anti_share

STEPS = (0.0, 0.005, 0.015, 0.05)
"""The step sizes tried. The first changes nothing.

Larger ones win on held-out speech, which is from the same sessions, but on other days they double
the false accepts.
"""

LEAST_VOICES = 4
COHORT_DRAWS = 32


class HeldOut(msgspec.Struct):
    """`smoothed` is the error rate through a sigmoid, which still moves when there are no
    errors.
    """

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
    """Held-out scores, shape (steps, pieces), of a member's own speech and of strangers'."""

    own: Floats
    strangers: Floats


def refine(site: Site, method: str, jobs: int | None = None, report: Report = silent) -> Refined:
    engine = site.engine
    if not isinstance(engine, LinearEngine):
        raise RtverifyError(f"refine works on gmm and neural sites, and this one is {engine.name}")
    with site.roster.database.transaction():
        revision, people, gallery = site.roster.revision, site.roster.people(), site.gallery
    members = [person for person in people if not person.guest]
    if len(people) < LEAST_VOICES or not members:
        raise RtverifyError(
            f"refine needs a member and {LEAST_VOICES} voices in all: enrol some guests"
        )
    refiner = _Refiner(site, engine, gallery, method)

    tested = []
    for found in ordered_map(
        refiner.test, sample := representatives(members), jobs, site.reconnect
    ):
        tested.append(found)
        report("Trying step sizes", len(tested), len(sample))
    own, strangers = (np.concatenate(part, axis=1) for part in zip(*tested, strict=True))
    tried = [_errors(*row) for row in zip(STEPS, own, strangers, strict=True)]
    best = min(range(1, len(STEPS)), key=lambda at: tried[at].smoothed)
    kept = tried[best].eer <= tried[0].eer and tried[best].smoothed <= tried[0].smoothed
    if kept:
        results = []
        job = functools.partial(refiner.finish, STEPS[best])
        for pair in ordered_map(job, members, jobs, site.reconnect):
            results.append(pair)
            report("Refining", len(results), len(members))
        # The site's scores of the speech that it has now been trained on would flatter it. So each
        # standing is moved as the held-out scores moved, but only towards caution: those are from
        # the same sessions, and what they gain may not hold at the door.
        gain = max(1.0, float(own[best].mean() / own[0].mean()))
        widening = max(1.0, float(strangers[best].std() / strangers[0].std()))
        shift = max(0.0, float(strangers[best].mean() - strangers[0].mean()))
        with site.roster.database.transaction(write=True):
            if site.roster.revision != revision:
                raise RtverifyError("the site's members changed meanwhile: run refine again")
            for member, (target, anti) in zip(members, results, strict=True):
                site.voices.save_refinement(member, Refinement(target, anti, gain, widening, shift))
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
        self, site: Site, engine: LinearEngine[Any], gallery: Gallery, method: str
    ) -> None:
        self._site, self._engine, self._gallery, self._method = (
            site,
            engine,
            gallery,
            METHODS[method],
        )
        self._cohort = engine.cohort.draw(COHORT_DRAWS, np.random.default_rng(0))

    def test(self, member: Person) -> _Tested:
        """Train on half of their speech against half of the other voices, and score the other
        halves.
        """
        gallery, pieces = self._gallery, self._describe(member)
        others = gallery.rivals(member.id)
        halves, own, strangers = (pieces[: len(pieces) // 2], pieces[len(pieces) // 2 :]), [], []
        for fold in (0, 1):
            rivals, unseen = others[fold::2], others[1 - fold :: 2]
            target = self._engine.model(
                np.sum([copy.statistics for piece in halves[fold] for copy in piece], axis=0)
            )
            start = np.array(
                [
                    target,
                    anti_share(self._engine, len(rivals)) * gallery.models[rivals].mean(axis=0),
                ]
            )
            theirs = np.array([copy.sample for piece in halves[fold] for copy in piece])
            differences = [np.subtract(*self._train(start, theirs, rivals, step)) for step in STEPS]
            own.append(
                differences
                @ np.array([copy.sample for piece in halves[1 - fold] for copy in piece]).T
            )
            strangers.append(differences @ gallery.samples[np.isin(gallery.owner, unseen)].T)
        return _Tested(np.hstack(own), np.hstack(strangers))

    def finish(self, step: float, member: Person) -> Floats:
        gallery = self._gallery
        others = gallery.rivals(member.id)
        start = np.array([self._site.voices.model(member), gallery.anti_model(member.id)])
        theirs = np.array([copy.sample for piece in self._describe(member) for copy in piece])
        return self._train(start, theirs, others, step)

    def _describe(self, member: Person) -> list[list[Any]]:
        return [
            list(map(self._engine.describe, copies))
            for copies, _ in self._site.voices.segments(member)
        ]

    def _train(self, start: Floats, own: Floats, rivals: np.ndarray, step: float) -> Floats:
        if not step:
            return start
        impostors = np.concatenate(
            [self._gallery.samples[np.isin(self._gallery.owner, rivals)], self._cohort]
        )
        models = single(self._method(Task.around(start, own, impostors), start, step))
        # The cohort's scores keep the spread that they had, as the calibration expects.
        before, after = self._engine.cohort.spread(
            np.array([np.subtract(*start), np.subtract(*models)])
        )
        return single(models * (before / after))
