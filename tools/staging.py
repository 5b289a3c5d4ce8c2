"""Each dev test's trials, heard to their last look, at sites of every size and in every company."""

import collections
import enum
import functools
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from devsets import TESTS, VOICE_LABELS, enrolment, members

from rtverify.audio.files import read_audio
from rtverify.common.parallel import ordered_map
from rtverify.enrolment.clips import gather, read_clips
from rtverify.evaluation.trials import read_trials
from rtverify.site.recorded import speech_in
from rtverify.training.trajectories import (
    SITE_SIZES,
    WHOLE_SITE,
    Placed,
    Trials,
    Utterance,
    cut_into_sites,
    galleries,
    try_placed,
)
from rtverify.verify.checks.templates import DigitTemplates
from rtverify.verify.derived import LEAST_SPEECH_SECONDS
from rtverify.verify.gallery import Gallery
from rtverify.verify.model import Model
from rtverify.verify.voice import Voice

OUTSIDERS = 7


class Company(enum.IntEnum):
    """Who else is enrolled. A trial's group is its test's place times `len(Company)`, plus this."""

    ALIKE = 0
    OUTSIDERS = 1
    """Seven guests from elsewhere, besides."""
    IN_QUIET = 2
    """At a made-up door, only the member claimed enrolled there."""


def where(trials, holds):
    """Which of `trials` are of a test and a company for which `holds` is true."""
    return np.array([bool(holds(test, company)) for test in TESTS for company in Company])[
        trials.group
    ]


class Person(NamedTuple):
    voice: Voice
    templates: DigitTemplates | None


@dataclass(frozen=True, eq=False)
class Stage:
    """Each test is heard in its own band throughout. Anybody with enough speech is enrolled."""

    model: Model
    corpus: Path
    dev: Path
    cache: Path

    def trials(self, tests, prompted=False):
        """Each test's are kept in `cache`, which must be emptied when an engine changes."""
        parts, hear = [], self._answers if prompted else self._voice_trials
        self.cache.mkdir(parents=True, exist_ok=True)
        for test in tests:
            kind = "answers" if prompted else "voices"
            path = self.cache / f"{self.model.engine.name}-{kind}-{TESTS.index(test)}.pickle"
            if not path.exists():
                path.write_bytes(pickle.dumps(hear(test)))
            parts.append(pickle.loads(path.read_bytes()))
        return Trials.joined(parts)

    def _voice_trials(self, test):
        """Without prompts. A made-up door hears every other attempt."""
        claims, speakers = collections.defaultdict(list), {}
        for trial in self._trials(test, VOICE_LABELS):
            claims[trial.path].append(trial.speaker)
            if trial.label == "target":
                speakers[trial.path] = trial.speaker
        paths = sorted(claims)[:: 2 if test.door and test.folder != "one-mic" else 1]
        said = [Utterance(self._reader(test, p), speakers.get(p, ""), claims[p]) for p in paths]
        return self._try(test, said, self._placed(test))

    def _answers(self, test):
        """Members' own first answers, at whole sites."""
        said = [
            Utterance(self._reader(test, trial.path), trial.speaker, [trial.speaker], trial.prompt)
            for trial in self._trials(test, ("target",))
        ]
        placed = {
            name: [p for p in places if p.size == WHOLE_SITE][:1]
            for name, places in self._placed(test, prompted=True).items()
        }
        return self._try(test, said, collections.defaultdict(list, placed))

    def _trials(self, test, labels):
        for site in test.sites:
            trials = read_trials(self.dev / test.folder / f"{site}.txt")
            yield from (trial for trial in trials if trial.label in labels)

    def _try(self, test, utterances, placed):
        assert placed, f"nobody could enrol in {test}"
        return Trials.of(try_placed(self.model.bands[test.band], placed, utterances))

    def _placed(self, test, prompted=False):
        model, placed = self.model.bands[test.band], collections.defaultdict(list)
        people, strangers = self.people(test), self.people(test.outsiders)
        guests = {f"guest {name}": strangers[name].voice for name in list(strangers)[:OUTSIDERS]}

        def place(name, gallery, company, size):
            voice, templates = people[name]
            if prompted and not templates:
                return
            voiceprint = gallery.voiceprint(name, voice, templates if prompted else None)
            group = TESTS.index(test) * len(Company) + company
            placed[name].append(Placed(voiceprint, group, size))

        for site in test.sites:
            voices = {
                n: people[n].voice for n in members(self.dev, test.folder, site) if n in people
            }
            for size in SITE_SIZES:
                for company, added in ((Company.ALIKE, {}), (Company.OUTSIDERS, guests)):
                    for name, gallery in galleries(model, voices, size, added).items():
                        place(name, gallery, company, size)
                if test.door and size != 1:
                    quiet = self.people(test.in_quiet)
                    sites = {n: s for s in cut_into_sites(list(voices), size) for n in s}
                    for name, names in sites.items():
                        mixed = {n: quiet[n].voice for n in names if n in quiet} | {
                            name: voices[name]
                        }
                        place(name, Gallery(model.engine, mixed), Company.IN_QUIET, size)
        return placed

    @functools.cache  # noqa: B019 (a stage lasts as long as the program)
    def people(self, test):
        names = [name for site in test.sites for name in members(self.dev, test.folder, site)]
        people = ordered_map(functools.partial(self._person, test), names)
        return {name: person for name, person in zip(names, people, strict=True) if person}

    def _person(self, test, name):
        clips = [
            clip._replace(samples=self._heard(test, clip.samples, clip.name))
            for clip in read_clips([enrolment(self.dev, test.folder, name)])
        ]
        speech = speech_in(self.model, gather(clips).clips)[test.band]
        if speech.seconds < LEAST_SPEECH_SECONDS:
            return None
        model, templates = self.model.bands[test.band], None
        if speech.has_digits:
            templates = DigitTemplates.from_takes(speech.takes, model.parameters.prompt)
        return Person(Voice.of(model, speech.segments, speech.takes), templates)

    def read(self, test, path):
        return self._heard(test, read_audio(path), path)

    def _reader(self, test, path):
        return functools.partial(self.read, test, path)

    def _heard(self, test, samples, path):
        name = Path(path).absolute().relative_to(self.dev.absolute()).as_posix()
        return test.door.hear(samples, self.corpus, name) if test.door else samples
