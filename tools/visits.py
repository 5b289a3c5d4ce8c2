"""Whole visits of two answers, at sites of every size, before and after the door has learnt.

Only the voice is weighed: an impostor is credited with the right digits, and with a second answer.
"""

import enum
import functools
import pickle
from typing import NamedTuple

import numpy as np
from devsets import VISITS, members
from staging import OUTSIDERS

from rtverify.common.parallel import ordered_map
from rtverify.evaluation.trials import read_trials
from rtverify.numeric.arrays import single
from rtverify.training.trajectories import (
    SITE_SIZES,
    WHOLE_SITE,
    Labelled,
    Trajectory,
    Trials,
    as_row,
    cut_into_sites,
)
from rtverify.verify.door_voice import DoorGallery, DoorVoice
from rtverify.verify.gallery import Gallery
from rtverify.verify.listener import aligned_answer
from rtverify.verify.looks import Look
from rtverify.verify.utterance import Excerpt
from rtverify.verify.weighing import weigh_answers, with_door_scores


class Enrolled(enum.IntEnum):
    AS_GIVEN = 0
    WITH_OUTSIDERS = 1
    OTHERS_IN_QUIET = 2
    """At a made-up door, only the member claimed enrolled there."""
    ALL_IN_QUIET = 3


class Learnt(enum.IntEnum):
    """Of how many visits. They are chosen by chance, so they include those that were not sure."""

    NONE = 0
    MEMBER_ALONE = 1
    A_FEW = 2
    SEVERAL = 3


class Group(NamedTuple):
    test: object
    enrolled: Enrolled
    learnt: Learnt


GROUPS = [Group(test, e, learnt) for test in VISITS for e in Enrolled for learnt in Learnt]


class Visit(NamedTuple):
    """The words and the speech of the first answer, and of both."""

    speaker: str
    heard: list


def in_group(trials, holds):
    return np.array([bool(holds(group)) for group in GROUPS])[trials.group]


def visit_trials(stage, tests):
    """Each test's are kept in the stage's cache."""
    paths = {t: stage.cache / f"{stage.model.engine.name}-visits-{VISITS.index(t)}" for t in tests}
    missing = [test for test in tests if not paths[test].exists()]
    for test in missing:  # before the workers are forked, so that they share them
        stage.people(test.in_quiet)
        stage.people(test.outsiders)
    stage.cache.mkdir(parents=True, exist_ok=True)
    staged = ordered_map(functools.partial(_staged, stage), missing)
    for test, trials in zip(missing, staged, strict=True):
        paths[test].write_bytes(pickle.dumps(trials))
    return Trials.joined([pickle.loads(path.read_bytes()) for path in paths.values()])


def _staged(stage, test):
    model, random = stage.model.bands[test.band], np.random.default_rng(VISITS.index(test))
    visits = list(_visits(stage, test))
    learnt = {kind: _learn(model.engine, visits, kind, random) for kind in Learnt}
    rows = []
    for enrolled, size, names, name, voiceprint in _placed(stage, test):
        at_door = {}
        for kind, (_, voices) in learnt.items():
            others = [name] if kind is Learnt.MEMBER_ALONE else names
            gallery = DoorGallery({other: voices[other] for other in others if other in voices})
            found = gallery.with_door(voiceprint, name, voices.get(name))
            at_door[kind] = found._replace(door_digits=single(found.door_digits))
        for at, (speaker, heard) in enumerate(visits):
            if speaker != name and (speaker in names or (size != WHOLE_SITE and at % 2)):
                continue
            plain = [
                weigh_answers(voiceprint, s, words, 1 + n) for n, (words, s) in enumerate(heard)
            ]
            for kind, known in at_door.items():
                if at not in learnt[kind][0] or speaker != name:
                    group = GROUPS.index(Group(test, enrolled, kind))
                    path = _trajectory(known, plain, heard)
                    rows.append(Labelled(path, speaker == name, name, group, size))
    return Trials.of(rows)


def _trajectory(voiceprint, plain, heard):
    looks = [
        Look(with_door_scores(evidence, voiceprint, speech, words), 0.0, True, evidence.answers > 1)
        for evidence, (words, speech) in zip(plain, heard, strict=True)
    ]
    return Trajectory(list(map(as_row, looks)), voiceprint.statistics)


def _visits(stage, test):
    people = stage.people(test.in_quiet) | stage.people(test)
    for site in test.sites:
        for trial in read_trials(stage.dev / test.folder / f"{site}.txt"):
            templates = trial.speaker in people and people[trial.speaker].templates
            if trial.label != "target" or not templates:
                continue
            first, second = (
                aligned_answer(stage.model, stage.read(test, path), {test.band: templates}, prompt)
                for path, prompt in ((trial.path, trial.prompt), trial.second)
            )
            if first and second:
                features = np.concatenate([first[1].features, second[1].features])
                both = first[0].then(second[0]), Excerpt(first[1].model, features)
                yield Visit(trial.speaker, [first, both])


def _learn(engine, visits, kind, random):
    """The places of the visits that were learnt from, and each speaker's voice from them."""
    places, voices = set(), {}
    for name in sorted({visit.speaker for visit in visits}):
        theirs = random.permutation([at for at, v in enumerate(visits) if v.speaker == name])
        count = (0, random.integers(1, 5), random.integers(3), random.integers(3, 5))[kind]
        if chosen := theirs[: min(count, len(theirs) - 1)].tolist():
            places.update(chosen)
            voices[name] = DoorVoice.of(engine, [visits[at].heard[at % 3 == 0] for at in chosen])
    return places, voices


def _placed(stage, test):
    """Each member's voiceprint at each kind and size of site, with that site's members."""
    engine = stage.model.bands[test.band].engine
    here, quiet, strangers = (
        {name: person for name, person in stage.people(other).items() if person.templates}
        for other in (test, test.in_quiet, test.outsiders)
    )
    guests = {f"guest {name}": strangers[name].voice for name in list(strangers)[:OUTSIDERS]}
    kinds = {Enrolled.AS_GIVEN: (here, here, {})}
    if test.door:
        kinds[Enrolled.OTHERS_IN_QUIET], kinds[Enrolled.ALL_IN_QUIET] = (
            (here, quiet, {}),
            (quiet, quiet, {}),
        )
    else:
        kinds[Enrolled.WITH_OUTSIDERS] = here, here, guests
    for enrolled, (claimed, others, added) in kinds.items():
        for site in test.sites:
            whole = [
                n for n in members(stage.dev, test.folder, site) if n in claimed and n in others
            ]
            for size in SITE_SIZES:
                for name, names in {n: s for s in cut_into_sites(whole, size) for n in s}.items():
                    voice, templates = claimed[name]
                    voices = {other: others[other].voice for other in names} | {name: voice} | added
                    voiceprint = Gallery(engine, voices).voiceprint(name, voice, templates)
                    yield (
                        enrolled,
                        size,
                        names,
                        name,
                        voiceprint._replace(digits=single(voiceprint.digits)),
                    )
