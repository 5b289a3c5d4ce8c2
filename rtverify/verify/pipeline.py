"""What is heard in one attempt, before any claim is considered."""

import math
from typing import Any, NamedTuple

import numpy as np

from rtverify.audio.steps import STEP_FRAMES, whole_steps
from rtverify.features.frontend import Features, Frames, FrontEnd, batches
from rtverify.features.quality import Quality
from rtverify.numeric.arrays import Floats
from rtverify.verify.engines import Engine

NOISY_FRAMES = 50
ONSET_FRAMES = 20
BLIP_PAUSE_FRAMES = 120
"""Less speech than `ONSET_FRAMES`, then a pause this long, was a knock, and is dropped."""


class Moment(NamedTuple):
    """The state after `step` steps of audio: frames of speech so far, and frames since the last."""

    step: int
    speech: int
    quiet: int


class Hearing:
    """`moments` has one entry a step from when speech has begun. Until then nothing piles up."""

    def __init__(self, features: Features, engine: Engine[Any]) -> None:
        self.engine, self.front, self.stream = engine, FrontEnd(features), engine.stream()
        self.steps = 0
        self.moments: list[Moment] = []
        self.noisy_at = math.inf
        """The step by which there had been a good deal of sound, speech or not."""
        self._parts: list[Frames] = []
        self._first_step = self._speech = self._quiet = self._voiced = 0
        self._qualities: dict[int, Quality] = {}

    @classmethod
    def of(cls, features: Features, engine: Engine[Any], samples: Floats) -> "Hearing":
        """A whole recording."""
        hearing = cls(features, engine)
        for batch in batches(whole_steps(samples)):
            hearing.feed(batch)
        return hearing

    def feed(self, samples: Floats) -> None:
        """Take a whole number of steps."""
        frames = self.front.feed(samples)
        by_step = frames.speech.reshape(-1, STEP_FRAMES)
        counts, trailing = by_step.sum(axis=1).tolist(), by_step[:, ::-1].argmax(axis=1).tolist()
        began, before, first_step = bool(self.moments), self.steps, self._first_step
        sounds = frames.voiced.reshape(-1, STEP_FRAMES).sum(axis=1).tolist()
        for count, quiet, voiced in zip(counts, trailing, sounds, strict=True):
            self.steps += 1
            if self._voiced < NOISY_FRAMES <= self._voiced + voiced:
                self.noisy_at = self.steps
            self._voiced += voiced
            self._speech += count
            self._quiet = quiet if count else self._quiet + STEP_FRAMES
            if self._speech >= ONSET_FRAMES:
                self.moments.append(Moment(self.steps, self._speech, self._quiet))
            elif not self._speech or self._quiet >= BLIP_PAUSE_FRAMES:
                self._speech, self._first_step = 0, self.steps
        if not began:
            if self._first_step != first_step:
                self._parts = []
                frames = frames.select(slice((self._first_step - before) * STEP_FRAMES, None))
            self._parts = [frames := Frames.join([*self._parts, frames])]
        else:
            self._parts.append(frames)
        if self.moments:
            self.stream.add(frames.features[frames.speech])

    def frames(self, after_step: int, to_step: int) -> Frames:
        """The frames of these steps, none from before the speech."""
        start, stop = (
            max(0, step - self._first_step) * STEP_FRAMES for step in (after_step, to_step)
        )
        held = (self.steps - self._first_step) * STEP_FRAMES
        latest = self._parts[-1]
        if start < held - len(latest.speech):
            self._parts = [latest := Frames.join(self._parts)]
        skipped = held - len(latest.speech)
        return latest.select(slice(start - skipped, stop - skipped))

    def quality(self, count: int) -> Quality:
        """Of the first `count` frames of speech."""
        if count not in self._qualities:
            frames = self.frames(0, self.steps)
            self._qualities[count] = Quality(frames, np.flatnonzero(frames.speech)[:count])
        return self._qualities[count]
