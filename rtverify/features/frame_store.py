"""The frames of one stream, by step."""

from rtverify.audio.steps import STEP_FRAMES
from rtverify.features.frontend import Frames


class FrameStore:
    """Parts are joined only when a reader reaches back past the latest."""

    def __init__(self, first_step: int = 0) -> None:
        self._parts: list[Frames] = []
        self._first_step = self.steps = first_step

    def add(self, frames: Frames) -> None:
        self._parts.append(frames)
        self.steps += len(frames.speech) // STEP_FRAMES

    def drop_before(self, step: int) -> None:
        if step > self._first_step:
            self._parts, self._first_step = [self.between(step, self.steps)], step

    def all(self) -> Frames:
        self._parts = [Frames.join(self._parts)]
        return self._parts[0]

    def between(self, after_step: int, to_step: int) -> Frames:
        """The frames of these steps, less any that have been dropped."""
        frames = self._parts[-1]
        if after_step < self.steps - len(frames.speech) // STEP_FRAMES:
            frames = self.all()
        first = self.steps - len(frames.speech) // STEP_FRAMES
        start, stop = (max(0, step - first) * STEP_FRAMES for step in (after_step, to_step))
        return frames.select(slice(start, stop))
