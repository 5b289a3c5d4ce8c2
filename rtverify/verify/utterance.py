"""One person's speech in a stream's frames, as every claim on it shares it."""

import functools

import numpy as np

from rtverify.features.endpointer import Endpointer, EndpointerState
from rtverify.features.frame_store import FrameStore
from rtverify.features.frontend import Frames
from rtverify.features.quality import contrast, speechiness, treble
from rtverify.numeric.arrays import Floats, Ints
from rtverify.verify.engines import Accumulator
from rtverify.verify.model import Band, Model

READ_AHEAD_STEPS = 100
"""A whole recording is taken this much at a time, since a decision may need little of it."""


class Utterance:
    """The speech in `store` that follows `after_step`. Its frames are counted from `first_step`."""

    def __init__(self, model: Model, store: FrameStore, after_step: int) -> None:
        speech = model.parameters.speech
        self.model, self.store, self.after_step = model, store, after_step
        self.endpointer = Endpointer(speech.onset_frames, speech.blip_pause_frames, after_step)
        self._states: list[EndpointerState] = []
        self._accumulator = model.engine.accumulator()
        self._accumulated_step = self._accumulated_frames = 0
        self._is_speech: dict[int, bool] = {}
        self._is_narrow_band: dict[int, bool] = {}
        self._excerpts: dict[tuple[bytes, Excerpt | None], Excerpt] = {}

    @property
    def first_step(self) -> int:
        return self.endpointer.silent_steps

    @property
    def onset(self) -> EndpointerState:
        return self._states[0]

    def state(self, step: int) -> EndpointerState | None:
        """After `step`, if speech had begun by then."""
        while (heard := self.endpointer.state.step) < step:
            frames = self.store.between(heard, min(heard + READ_AHEAD_STEPS, self.store.steps))
            self._states += self.endpointer.feed(frames)
        if not self._states or step < self.onset.step:
            return None
        return self._states[step - self.onset.step]

    def frames(self, to_step: int | None = None) -> Frames:
        """From `first_step`; by default, as far as the endpointer has heard."""
        return self.store.between(self.first_step, to_step or self.endpointer.state.step)

    def accumulator(self, count: int) -> Accumulator[object]:
        """The engine's, with at least the first `count` frames of speech in it."""
        while self._accumulated_frames < count:
            start = max(self._accumulated_step, self.first_step)
            self._accumulated_step = self.endpointer.state.step
            frames = self.store.between(start, self._accumulated_step)
            if not frames.speech.any():
                raise ValueError(f"there are not {count} frames of speech")
            self._accumulator.add(features := frames.features[frames.speech])
            self._accumulated_frames += len(features)
        return self._accumulator

    def is_speech(self, count: int) -> bool:
        """Whether the first `count` frames that passed for speech are speech, taken together."""
        if count not in self._is_speech:
            found = speechiness(self.frames(), count)
            self._is_speech[count] = self.model.parameters.speech.admits(*found)
        return self._is_speech[count]

    def is_narrow_band(self, count: int) -> bool:
        """Whether the first `count` frames of speech are too narrow for this model."""
        if self.model.band is Band.TELEPHONE:
            return False
        if count not in self._is_narrow_band:
            found, speech = treble(self.frames(), count), self.model.parameters.speech
            self._is_narrow_band[count] = speech.is_narrow_band(*found, brief=True)
        return self._is_narrow_band[count]

    def excerpt(self, rows: Ints, earlier: "Excerpt | None" = None) -> "Excerpt":
        """These of its frames, pooled with those of an `earlier` answer."""
        key = (rows.tobytes(), earlier)
        if key not in self._excerpts:
            features = self.frames().features[rows]
            pooled = np.concatenate([earlier.features, features]) if earlier else features
            self._excerpts[key] = Excerpt(self.model, pooled)
        return self._excerpts[key]


class Excerpt:
    """Chosen frames of speech, to be weighed together."""

    def __init__(self, model: Model, features: Floats) -> None:
        self.features, self.model = features, model
        self.accumulator = model.engine.accumulator()
        self.accumulator.add(features)
        self._word_vectors: dict[tuple[int, ...], Floats] = {}
        self._parts: dict[tuple[tuple[int, int], ...], Floats] = {}

    @functools.cached_property
    def embedding(self) -> Floats:
        return self.accumulator.summary().embedding

    @functools.cached_property
    def contrast(self) -> float:
        return contrast(self.model.features.cepstra_of(self.features))

    def word_vectors(self, frames: tuple[int, ...]) -> Floats:
        """Of the words that it is, each so many `frames` long."""
        if frames not in self._word_vectors:
            statistics = self.accumulator.word_statistics(frames)
            self._word_vectors[frames] = self.model.engine.word_vectors(statistics)
        return self._word_vectors[frames]

    def parts(self, spans: tuple[tuple[int, int], ...]) -> Floats:
        """The embedding of each of these `spans` of its frames."""
        if spans not in self._parts:
            self._parts[spans] = self.accumulator.embeddings([slice(*span) for span in spans])
        return self._parts[spans]
