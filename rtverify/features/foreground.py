"""Which sound is from the person at the door, and which from somebody far off.

Nothing says how loud a visitor should be, so the loudest voice lately is taken for theirs.
"""

from collections import deque
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from rtverify.audio.steps import STEP_FRAMES
from rtverify.features.frontend import Frames
from rtverify.numeric.arrays import Flags, Floats, single
from rtverify.numeric.jit import kernel

Decibels = Annotated[float, msgspec.Meta(ge=0, le=200)]

SILENT_DB = -120.0
RISE_STEPS = 3
"""A word may take this long to reach its level."""

_SUSTAINED_FRAMES = 4  # a click is shorter


class ForegroundParameters(msgspec.Struct, frozen=True, kw_only=True):
    """The defaults were chosen on the dev tests."""

    near_db: Decibels = 18.0
    hangover_frames: Annotated[int, msgspec.Meta(ge=0, le=1000)] = 12
    """Sound is the visitor's within `near_db` of the peak, and for the hangover after that."""

    talk_near_db: Decibels = 35.0
    far_voice_frames: Annotated[int, msgspec.Meta(ge=0, le=10_000)] = 50
    """Talk has softer words than an answer has. So with no prompt the first stands for `near_db`,
    until a louder voice has followed this much speech."""

    decay_db: Decibels = 0.2
    """The peak falls this much in a step, so that one shout does not deafen the door."""

    louder_db: Decibels = 12.0
    memory_decay_db: Decibels = 0.05
    """A voice this far above the loudest, which fades this much in a step, is somebody nearer."""

    faint_db: Annotated[float, msgspec.Meta(ge=-200, le=0)] = -30.0
    """Speech that peaks lower, relative to full scale, may be from far off."""


class Nearness(NamedTuple):
    """Whether each frame is `near`. For each step: the peak, and whether a louder voice began."""

    near: Flags
    peaks_db: list[float]
    louder: list[bool]


class Foreground:
    """One stream's state."""

    def __init__(self, parameters: ForegroundParameters, *, prompted: bool) -> None:
        self._parameters, self._speech_frames = parameters, 0
        self._near_db = parameters.near_db if prompted else parameters.talk_near_db
        self._recent_levels = np.full(_SUSTAINED_FRAMES, SILENT_DB, np.float32)
        self._peak_db, self._far_frames = SILENT_DB, 0
        self._loudest_db = deque([SILENT_DB] * RISE_STEPS, RISE_STEPS)
        self._settling_steps = 0

    def __call__(self, frames: Frames) -> Nearness:
        """Take whole steps."""
        parameters, level_db = self._parameters, single(frames.level_db)
        sustained = np.empty(len(level_db) // STEP_FRAMES, np.float32)
        _sustained_levels(frames.speech, level_db, self._recent_levels, sustained)
        counts = frames.speech.reshape(-1, STEP_FRAMES).sum(axis=1)
        peaks_db, floors_db, louder = [], [], []
        for level, count in zip(sustained.tolist(), counts.tolist(), strict=True):
            self._peak_db = max(self._peak_db - parameters.decay_db, level)
            louder.append(self._is_louder_voice(level))
            if louder[-1] and self._speech_frames >= parameters.far_voice_frames:
                self._near_db = parameters.near_db
            self._speech_frames += count
            peaks_db.append(self._peak_db)
            floors_db.append(self._peak_db - self._near_db)
        near = np.empty(len(level_db), bool)
        hangover = parameters.hangover_frames
        self._far_frames = _mark_near(
            level_db, np.array(floors_db), hangover, self._far_frames, near
        )
        return Nearness(near, peaks_db, louder)

    def _is_louder_voice(self, level_db: float) -> bool:
        """A voice that has just begun is still rising, so is not compared with itself."""
        before, latest = self._loudest_db[0], self._loudest_db[-1]
        self._loudest_db.append(max(latest - self._parameters.memory_decay_db, level_db))
        self._settling_steps = max(0, self._settling_steps - 1)
        if self._settling_steps or level_db < before + self._parameters.louder_db:
            return False
        self._settling_steps = 2 * RISE_STEPS
        return before > SILENT_DB


@kernel("void(b1[:], f4[::1], f4[::1], f4[::1])")
def _sustained_levels(speech: Flags, level_db: Floats, recent: Floats, sustained: Floats) -> None:
    """For each step, the highest level that speech has kept up for as many frames as `recent`."""
    sustained[:] = SILENT_DB
    for t in range(len(sustained) * STEP_FRAMES):
        for j in range(len(recent) - 1):
            recent[j] = recent[j + 1]
        recent[-1] = level_db[t] if speech[t] else SILENT_DB
        sustained[t // STEP_FRAMES] = max(sustained[t // STEP_FRAMES], recent.min())


@kernel("i8(f4[::1], f8[::1], i8, i8, b1[::1])")
def _mark_near(
    level_db: Floats, floors_db: Floats, hangover_frames: int, far_frames: int, near: Flags
) -> int:
    for t in range(len(floors_db) * STEP_FRAMES):
        far_frames = 0 if level_db[t] >= floors_db[t // STEP_FRAMES] else far_frames + 1
        near[t] = far_frames <= hangover_frames
    return far_frames
