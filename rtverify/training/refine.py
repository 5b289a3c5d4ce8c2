"""Refining a site's voiceprints, if that does no worse on held-out speech."""

import functools

import msgspec
import numpy as np
from scipy.special import expit

from rtverify.common.parallel import Report, ordered_map, silent
from rtverify.errors import RtverifyError
from rtverify.evaluation.detection import equal_error_rate
from rtverify.numeric.arrays import Floats
from rtverify.site.site import Site
from rtverify.store.changes import record_change
from rtverify.training.refiner import Refiner
from rtverify.verify.engines import LinearEngine
from rtverify.verify.gallery import Refinement
from rtverify.verify.model import Band

STEPS = (0.0, 0.005, 0.015, 0.05)
"""The step sizes tried. The first changes nothing."""

LARGER_STEPS = (0.15, 0.5)
"""These win on speech from the day of enrolment, and on other days may double the false accepts. So
they are tried only on what doors have learnt."""

LEAST_VOICES = 4


class HeldOut(msgspec.Struct):
    """`smoothed` is the error rate through a sigmoid, which moves even with no errors."""

    step: float
    eer: float
    smoothed: float


class Refined(msgspec.Struct):
    """The held-out speech is what doors have learnt if `on_learnt`, and else part of enrolments."""

    method: str
    before: HeldOut
    after: HeldOut
    tried: list[HeldOut]
    kept: bool
    on_learnt: bool


def refine(site: Site, method: str, jobs: int | None = None, report: Report = silent) -> Refined:
    backend = site.backend()
    engine, store = backend.model.engine, site.store
    if not isinstance(engine, LinearEngine):
        raise RtverifyError(f"refine works on gmm and neural sites, and this one is {engine.name}")
    with store.transaction():
        revision = store.facts.revision
        people = [p for p in backend.people() if backend.voices.vector(p, Band.WIDE) is not None]
    members = [person for person in people if not person.guest and person.model == backend.key]
    if len(people) < LEAST_VOICES or not members:
        raise RtverifyError(
            f"refine needs a member and {LEAST_VOICES} wide-band voices in all: enrol some guests"
        )
    refiner = Refiner(backend, engine, people, method)

    sample = backend.shuffled(members)[: engine.parameters.gallery_voices]
    learnt = [member for member in sample if refiner.learnt(member.id)]
    on_learnt = len(learnt) >= LEAST_VOICES
    sample, steps = (learnt, STEPS + LARGER_STEPS) if on_learnt else (sample, STEPS)
    tested, test = [], functools.partial(refiner.test, steps=steps, on_learnt=on_learnt)
    for found in ordered_map(test, sample, jobs):
        tested.append(found)
        report("Trying step sizes", len(tested), len(sample))
    own, strangers = (np.concatenate(part, axis=1) for part in zip(*tested, strict=True))
    tried = [_errors(*row) for row in zip(steps, own, strangers, strict=True)]
    best = min(range(1, len(steps)), key=lambda at: tried[at].smoothed)
    kept = tried[best].eer <= tried[0].eer and tried[best].smoothed <= tried[0].smoothed
    if kept:
        results = []
        job = functools.partial(refiner.finish, steps[best])
        for pair in ordered_map(job, members, jobs):
            results.append(pair)
            report("Refining", len(results), len(members))
        # The site's scores of the speech that it has now been trained on would flatter it. So the
        # score statistics move as the held-out scores moved, but only towards caution, since
        # what those gain may not hold for other strangers.
        gain = max(1.0, float(own[best].mean() / own[0].mean()))
        widening = max(1.0, float(strangers[best].std() / strangers[0].std()))
        shift = max(0.0, float(strangers[best].mean() - strangers[0].mean()))
        with store.transaction(write=True):
            if store.facts.revision != revision:
                raise RtverifyError("the site's members changed meanwhile: run refine again")
            for member, (target, anti) in zip(members, results, strict=True):
                offsets = np.array([target.mean_offsets, anti.mean_offsets])
                refinement = Refinement(target.vector, anti.vector, gain, widening, shift, offsets)
                backend.voices.save_refinement(member, refinement)
            store.facts.revise()
            record_change(site.home, "refined", detail=method)
    return Refined(method, tried[0], tried[best], tried, kept, on_learnt)


def _errors(step: float, own: Floats, strangers: Floats) -> HeldOut:
    scores = (np.concatenate([own, strangers]) - strangers.mean()) / strangers.std()
    target = np.arange(len(scores)) < len(own)
    middle = scores[target].mean() / 2
    smoothed = (
        expit(2 * (middle - scores[target])).mean() + expit(2 * (scores[~target] - middle)).mean()
    ) / 2
    return HeldOut(step, equal_error_rate(scores, target), float(smoothed))
