"""Attempts heard to their end, so that any calibration can be run over them."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np

from rtverify.common.parallel import Report, ordered_map, silent
from rtverify.numeric.arrays import Flags, Floats, Ints
from rtverify.verify.calibration import SITE_ALONE, Calibration
from rtverify.verify.gallery import Gallery, ScoreStatistics, Voiceprint
from rtverify.verify.looks import Limits, SequentialTest
from rtverify.verify.model import Model
from rtverify.verify.pipeline import Hearing
from rtverify.verify.policy import Policy
from rtverify.verify.stopping import Rule, settled_upper
from rtverify.verify.voice import Voice

SITE_SIZES = (1, 2, 5, 0)
"""The sites that a calibration is tried at. 0 is one of everybody."""

_UNDECIDING = msgspec.structs.replace(
    SITE_ALONE, weights=(0.0,) * 6, uppers=((1e3,) * 5,) * 4, lower=-1e3, least_others=0
)


class Trajectory(NamedTuple):
    """Each look's seconds of speech, score and seconds of audio.

    No looks if there was no speech.
    """

    looks: list[tuple[float, float, float]]
    standing: ScoreStatistics


def trajectory(hearing: Hearing, voiceprint: Voiceprint, limits: Limits) -> Trajectory:
    test = SequentialTest(
        hearing, voiceprint, Rule(_UNDECIDING, voiceprint.standing, Policy()), limits
    )
    test.conclude()
    return Trajectory([look[:3] for look in test.looks], voiceprint.standing)


@dataclass(frozen=True)
class Trials:
    """A row for each trial. One with fewer looks than the longest repeats its last.

    Trials of one `group` were heard in the same conditions. `size` is that of their site.
    """

    looks: Floats
    standing: Floats
    target: Flags
    speaker: np.ndarray
    group: Ints
    size: Ints

    @classmethod
    def of(cls, rows: Iterable[tuple[Trajectory, bool, str, int, int]]) -> "Trials":
        """From rows of a trajectory and the other fields, leaving out those with no speech."""
        paths, *rest = zip(*(row for row in rows if row[0].looks), strict=True)
        looks = np.empty((len(paths), max(len(path.looks) for path in paths), 3), np.float32)
        for row, path in zip(looks, paths, strict=True):
            row[:], row[: len(path.looks)] = path.looks[-1], path.looks
        return cls(looks, np.array([path.standing for path in paths]), *map(np.array, rest))

    def __getitem__(self, rows: Flags | Ints) -> "Trials":
        return Trials(*(getattr(self, name)[rows] for name in self.__dataclass_fields__))

    @property
    def seconds(self) -> Floats:
        return self.looks[..., 0]

    @property
    def scores(self) -> Floats:
        return self.looks[..., 1]

    @property
    def standings(self) -> ScoreStatistics:
        """With a column for each field."""
        return ScoreStatistics(*self.standing.T[..., None].astype(np.float32))

    def llr(self, calibration: Calibration) -> Floats:
        return np.asarray(calibration.llr(self.scores, self.seconds, self.standings))

    def decide(self, calibration: Calibration, policy: Policy) -> tuple[Flags, Ints]:
        """Whether each is accepted, and at which look it first crosses a threshold, or else
        ends.
        """
        settled = settled_upper(calibration, policy, self.standings.others)
        lower, upper = calibration.thresholds(settled, self.seconds, self.standings.others)
        llr = self.llr(calibration)
        passes = (llr >= upper) & (self.seconds >= np.float32(calibration.least_seconds))
        stops = passes | (llr <= lower)
        stops[:, -1] = True
        at = stops.argmax(axis=1)
        return passes[np.arange(len(at)), at], at


class Attempt(NamedTuple):
    """A recording of `speaker`, and the names that it is to claim."""

    read: Callable[[], Floats]
    speaker: str
    claims: Sequence[str]


def try_sites(
    model: Model,
    voices: Mapping[str, Voice],
    attempts: Sequence[Attempt],
    group: int,
    sizes: Sequence[int] = SITE_SIZES,
    report: Report = silent,
) -> list[tuple[Trajectory, bool, str, int, int]]:
    """Rows for `Trials.of`: each claim, with `voices` cut into sites of each of `sizes`."""
    voiceprints: dict[tuple[str, int], Voiceprint] = {}
    for size in sizes:
        for site in cut_into_sites(list(voices), size):
            gallery = Gallery(model.engine, {name: voices[name] for name in site})
            for name in site:
                voiceprints.setdefault((name, size), gallery.voiceprint(name, voices[name]))
    policy = Policy()
    limits = Limits(policy.max_speech_seconds, policy.max_pause_seconds)

    def run(index: int) -> list[tuple[Trajectory, bool, str, int, int]]:
        attempt = attempts[index]
        hearing = Hearing.of(model.features, model.engine, attempt.read())
        return [
            (
                trajectory(hearing, voiceprints[name, size], limits),
                name == attempt.speaker,
                name,
                group,
                size,
            )
            for name, size in itertools.product(attempt.claims, sizes)
        ]

    rows = []
    for done, found in enumerate(ordered_map(run, range(len(attempts)))):
        rows += found
        report("Calibrating", done, len(attempts))
    return rows


def cut_into_sites(names: list[str], size: int) -> list[list[str]]:
    """Sites of `size`, or one of all if it is 0. The last is filled up from the one before."""
    size = min(size or len(names), len(names))
    return [names[min(at, len(names) - size) :][:size] for at in range(0, len(names), size)]
