"""Attempts heard to their last look, so that any calibration can be run over them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rtverify.audio import FRAME_RATE
from rtverify.audio.steps import STEP_FRAMES
from rtverify.common.parallel import Report, ordered_map, silent
from rtverify.numeric.arrays import Flags, Floats, Ints
from rtverify.verify.answers import Question
from rtverify.verify.calibration import Calibration
from rtverify.verify.engines import Evidence
from rtverify.verify.gallery import Gallery, Voiceprint
from rtverify.verify.listener import Listener
from rtverify.verify.looks import Look
from rtverify.verify.model import Band, Model
from rtverify.verify.peers import Likenesses
from rtverify.verify.pipeline import FeaturePipeline
from rtverify.verify.policy import Limits, Policy
from rtverify.verify.scale import ScoreStatistics
from rtverify.verify.stopping import Reading, StoppingRule, settled_upper
from rtverify.verify.voice import Voice

WHOLE_SITE = 0
SITE_SIZES = (1, 2, 5, WHOLE_SITE)
"""The sites that a calibration is tried at."""


class Trajectory(NamedTuple):
    """A row for each look, of its evidence and then its other numbers. None if nobody spoke."""

    looks: list[tuple[float, ...]]
    statistics: ScoreStatistics
    band: Band = Band.WIDE


def trajectory(
    pipeline: FeaturePipeline,
    voiceprints: Mapping[Band, Voiceprint],
    limits: Limits,
    prompt: str | None = None,
    second: tuple[str, Callable[[], FeaturePipeline]] | None = None,
) -> Trajectory:
    """`second` is a further prompt and its answer, which is heard if any rule could ask for it."""
    listener = Listener(pipeline, voiceprints, limits, Question(prompt) if prompt else None)
    looks = last_utterance(listener)
    band = listener.schedule.utterance.model.band if listener.schedule else pipeline.model.band
    if second and looks and looks[-1].worth_asking_again:
        question = Question(second[0], True, listener.answer)
        if more := last_utterance(
            Listener(second[1](), {band: voiceprints[band]}, limits, question)
        ):
            asked = looks.pop()._replace(last=False)
            later = [x._replace(audio_seconds=x.audio_seconds + asked.audio_seconds) for x in more]
            looks += [asked, *later]
    return Trajectory(list(map(as_row, looks)), voiceprints[band].statistics, band)


def last_utterance(listener: Listener) -> list[Look]:
    """The looks at the speech that a decision would be on: what came before it was chatter."""
    looks: list[Look] = []
    schedule = None
    for look in listener.due(ended=True):
        looks = [*looks, look] if listener.schedule is schedule else [look]
        schedule = listener.schedule
        if look.last and not (look.aside or listener.pipeline.is_faint(listener.step)):
            break
    if looks:
        seconds = listener.step * STEP_FRAMES / FRAME_RATE
        looks[-1] = looks[-1]._replace(audio_seconds=seconds, last=True)
    return looks


def as_row(look: Look) -> tuple[float, ...]:
    return (
        *look.evidence,
        *map(float, (look.audio_seconds, look.cleared, look.last, look.may_reject)),
    )


class Labelled(NamedTuple):
    """Trials of one `group` were heard in the same conditions. `size` is that of their site."""

    trajectory: Trajectory
    target: bool
    speaker: str
    group: int = 0
    size: int = WHOLE_SITE


@dataclass(frozen=True)
class Trials:
    """A row for each trial. One with fewer looks than the longest repeats its last."""

    table: Floats
    statistics_table: Floats
    target: Flags
    speaker: np.ndarray
    group: Ints
    size: Ints

    @classmethod
    def of(cls, rows: Iterable[Labelled]) -> "Trials":
        """Those with no speech are left out."""
        paths, *labels = zip(*(row for row in rows if row.trajectory.looks), strict=True)
        longest = max(len(path.looks) for path in paths)
        table = np.empty((len(paths), longest, len(paths[0].looks[0])), np.float32)
        for row, path in zip(table, paths, strict=True):
            row[:], row[: len(path.looks)] = path.looks[-1], path.looks
        statistics = np.array([(*p.statistics.likenesses, *p.statistics[1:]) for p in paths])
        return cls(table, statistics, *map(np.array, labels))

    @classmethod
    def joined(cls, parts: Sequence["Trials"]) -> "Trials":
        longest = max(part.table.shape[1] for part in parts)
        tables = [
            part.table[:, np.arange(longest).clip(max=part.table.shape[1] - 1)] for part in parts
        ]
        labels = (
            [getattr(part, name) for part in parts] for name in list(cls.__dataclass_fields__)[1:]
        )
        return cls(np.concatenate(tables), *map(np.concatenate, labels))

    def __len__(self) -> int:
        return len(self.target)

    def __getitem__(self, rows: Flags | Ints) -> "Trials":
        return Trials(*(getattr(self, name)[rows] for name in self.__dataclass_fields__))

    @property
    def looks(self) -> Look:
        """Each field has shape (trials, looks)."""
        *evidence, audio_seconds, cleared, last, may_reject = np.moveaxis(self.table, -1, 0)
        return Look(Evidence(*evidence), audio_seconds, cleared > 0, last > 0, may_reject > 0)

    @property
    def statistics(self) -> ScoreStatistics:
        """Each field has shape (trials, 1)."""
        columns, size = (
            self.statistics_table.T[..., None].astype(np.float32),
            len(Likenesses._fields),
        )
        return ScoreStatistics(Likenesses(*columns[:size]), *columns[size:])

    @property
    def condition(self) -> Ints:
        """A number for each group at each size of site."""
        return self.group * (1 + max(SITE_SIZES)) + self.size

    def llr(self, calibration: Calibration) -> Floats:
        return np.asarray(calibration.llr(self.looks.evidence, calibration.scale(self.statistics)))

    def read(self, calibration: Calibration, policy: Policy) -> Reading:
        """What the door's own stopping rule makes of every look."""
        return StoppingRule(calibration, self.statistics, policy).read(self.looks)

    def peaks(self, calibration: Calibration) -> Floats:
        """The highest of a calibration's `uppers` that each trial's voice would pass, at any look.

        No other check is credited with stopping an impostor, so the rate holds without prompts too.
        """
        reading = self.read(calibration, Policy())
        passed = reading.llr - reading.upper + settled_upper(calibration, Policy())
        return np.asarray(np.where(reading.long_enough, passed, -1e3).max(axis=1))

    def decide(self, calibration: Calibration, policy: Policy) -> tuple[Flags, Ints]:
        """Whether each is accepted, and at which look the rule stops."""
        reading = self.read(calibration, policy)
        at = reading.stops.argmax(axis=1)
        return reading.accepts[np.arange(len(at)), at], at


class Utterance(NamedTuple):
    """A recording of `speaker`, the names that it is to claim, and any prompt that it answers."""

    read: Callable[[], Floats]
    speaker: str
    claims: Sequence[str]
    prompt: str | None = None


class Placed(NamedTuple):
    """A member's voiceprint at a site of this `size`, whose trials count for `group`."""

    voiceprint: Voiceprint
    group: int
    size: int


def try_sites(
    model: Model,
    voices: Mapping[str, Voice],
    utterances: Sequence[Utterance],
    group: int,
    sizes: Sequence[int] = SITE_SIZES,
    report: Report = silent,
) -> list[Labelled]:
    """Each claim, with `voices` cut into sites of each of `sizes`."""
    placed: dict[str, list[Placed]] = {name: [] for name in voices}
    for size in sizes:
        for name, gallery in galleries(model, voices, size).items():
            placed[name].append(Placed(gallery.voiceprint(name, voices[name]), group, size))
    return try_placed(model, placed, utterances, report)


def galleries(
    model: Model, voices: Mapping[str, Voice], size: int, guests: Mapping[str, Voice] | None = None
) -> dict[str, Gallery]:
    """Each one's gallery, with `voices` cut into sites of `size` that all have the `guests`."""
    found: dict[str, Gallery] = {}
    for site in cut_into_sites(list(voices), size):
        gallery = Gallery(model.engine, {**{name: voices[name] for name in site}, **(guests or {})})
        found = dict.fromkeys(site, gallery) | found
    return found


def try_placed(
    model: Model,
    placed: Mapping[str, Sequence[Placed]],
    utterances: Sequence[Utterance],
    report: Report = silent,
) -> list[Labelled]:
    """Each claim, at each site where its member is `placed`."""

    def run(index: int) -> list[Labelled]:
        utterance, found, limits = utterances[index], [], Policy().limits
        pipeline = FeaturePipeline.of(model, utterance.read(), prompted=bool(utterance.prompt))
        for name in utterance.claims:
            for voiceprint, group, size in placed[name]:
                path = trajectory(pipeline, {model.band: voiceprint}, limits, utterance.prompt)
                found.append(Labelled(path, name == utterance.speaker, name, group, size))
        return found

    rows = []
    for done, found in enumerate(ordered_map(run, range(len(utterances)))):
        rows += found
        report("Calibrating", done, len(utterances))
    return rows


def cut_into_sites(names: list[str], size: int) -> list[list[str]]:
    """Sites of `size`, or one of all. The last is filled up from the one before."""
    size = len(names) if size == WHOLE_SITE else min(size, len(names))
    return [names[min(at, len(names) - size) :][:size] for at in range(0, len(names), size)]
