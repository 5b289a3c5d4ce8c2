"""Where speech begins, how much of it there has been, and how long it has paused."""

import math
from typing import NamedTuple

from rtverify.audio import FRAME_RATE
from rtverify.audio.steps import STEP_FRAMES
from rtverify.features.frontend import Frames

NOISY_FRAMES = 50
"""With this much sound and no speech, an attempt is said to have heard noise and not silence."""

ROOM_TONE_DB = -55.0
"""Fainter sound, relative to full scale, is a quiet room. This shapes no score."""


class EndpointerState(NamedTuple):
    """After `step` steps of audio: the frames of speech so far, and the frames since the last."""

    step: int
    speech_frames: int
    quiet_frames: int

    @property
    def audio_seconds(self) -> float:
        return self.step * STEP_FRAMES / FRAME_RATE

    @property
    def quiet_seconds(self) -> float:
        return self.quiet_frames / FRAME_RATE


class Endpointer:
    """Speech has begun once there are `onset_frames` of it.

    Less than that, followed by a pause of `blip_pause_frames`, was a knock, and is forgotten.
    """

    def __init__(self, onset_frames: int, blip_pause_frames: int, first_step: int = 0) -> None:
        self.state = EndpointerState(first_step, 0, 0)
        self.silent_steps = first_step
        """How many steps at the start hold nothing that counts as speech."""
        self.noisy_at = math.inf
        """The step by which there had been a good deal of sound, speech or not."""
        self._onset_frames, self._blip_pause_frames = onset_frames, blip_pause_frames
        self._voiced_frames = 0

    def feed(self, frames: Frames) -> list[EndpointerState]:
        """Take whole steps, and give the state after each one from when speech has begun."""
        speech = frames.speech.reshape(-1, STEP_FRAMES)
        counts, trailing = speech.sum(axis=1).tolist(), speech[:, ::-1].argmax(axis=1).tolist()
        loud = frames.voiced & (frames.level_db > ROOM_TONE_DB)
        voiced_counts = loud.reshape(-1, STEP_FRAMES).sum(axis=1).tolist()
        step, spoken, quiet = self.state
        states = []
        for count, since_last, voiced in zip(counts, trailing, voiced_counts, strict=True):
            step, spoken = step + 1, spoken + count
            quiet = since_last if count else quiet + STEP_FRAMES
            self._voiced_frames += voiced
            if self._voiced_frames >= NOISY_FRAMES:
                self.noisy_at = min(self.noisy_at, step)
            if spoken >= self._onset_frames:
                states.append(EndpointerState(step, spoken, quiet))
            elif not spoken or quiet >= self._blip_pause_frames:
                spoken, self.silent_steps = 0, step
        self.state = EndpointerState(step, spoken, quiet)
        return states
