"""All that is worked out from an attempt's audio before any claim is considered."""

import numpy as np

from rtverify.audio.steps import STEP, whole_steps
from rtverify.features.endpointer import Endpointer, EndpointerState
from rtverify.features.frame_store import FrameStore
from rtverify.features.frontend import FrontEnd, batches
from rtverify.features.quality import speechiness, treble
from rtverify.numeric.arrays import Floats
from rtverify.verify.model import Band, Model
from rtverify.verify.speech import evenly

LEAD_STEPS = 30
"""The telephone band is heard from this long before the speech, for the noise floor's sake."""


class FeaturePipeline:
    """Samples become frames, the endpointer finds the speech, and the engine accumulates it.

    `states` has one entry for each step from when speech has begun. Until then nothing piles up.
    If that speech is narrow-band, `telephone` hears it too, under the model for that band.
    """

    def __init__(self, model: Model, first_step: int = 0) -> None:
        speech = model.parameters.speech
        self.model = model
        self.endpointer = Endpointer(speech.onset_frames, speech.blip_pause_frames, first_step)
        self.frames = FrameStore(first_step)
        self.accumulator = model.engine.accumulator()
        self.states: list[EndpointerState] = []
        self.telephone: FeaturePipeline | None = None
        self._front_end = FrontEnd(model.features)
        self._recent = np.empty(0, np.float32)
        self._is_speech: dict[int, bool] = {}
        self._is_narrow_band: dict[int, bool] = {}
        self._parts: dict[int, tuple[Floats, Floats]] = {}

    @classmethod
    def of(cls, model: Model, samples: Floats) -> "FeaturePipeline":
        """One that has heard a whole recording."""
        pipeline = cls(model)
        for batch in batches(whole_steps(samples)):
            pipeline.feed(batch)
        return pipeline

    def feed(self, samples: Floats) -> None:
        """Take a whole number of steps."""
        frames, had_begun = self._front_end.feed(samples), bool(self.states)
        self.frames.add(frames)
        self.states += self.endpointer.feed(frames)
        if not had_begun:
            self.frames.drop_before(self.endpointer.silent_steps)
            frames = self.frames.all()
        if self.states:
            self.accumulator.add(frames.features[frames.speech])
        if self.telephone:
            self.telephone.feed(samples)
        elif self.model.telephone and not had_begun:
            self._choose_band(self.model.telephone, samples)

    def is_speech(self, count: int) -> bool:
        """Whether the first `count` frames that passed for speech are speech, taken together."""
        if count not in self._is_speech:
            found = speechiness(self.frames.all(), count)
            self._is_speech[count] = self.model.parameters.speech.admits(*found)
        return self._is_speech[count]

    def is_narrow_band(self, count: int) -> bool:
        """Whether the first `count` frames of speech are too narrow for this pipeline's model."""
        if self.model.band is Band.TELEPHONE:
            return False
        if count not in self._is_narrow_band:
            found, speech = treble(self.frames.all(), count), self.model.parameters.speech
            self._is_narrow_band[count] = speech.is_narrow_band(*found, brief=True)
        return self._is_narrow_band[count]

    def parts(self, count: int) -> tuple[Floats, Floats]:
        """For each part of the first `count` frames of speech: its embedding, and the rest's."""
        if count not in self._parts:
            parameters = self.model.engine.parameters
            size = round(parameters.part_share * count)
            starts = evenly(count - size + 1, parameters.parts)
            parts = [[slice(start, start + size)] for start in starts]
            rests = [[slice(0, start), slice(start + size, count)] for start in starts]
            embeddings = self.accumulator.embeddings([*parts, *rests])
            self._parts[count] = embeddings[: len(parts)], embeddings[len(parts) :]
        return self._parts[count]

    def _choose_band(self, telephone: Model, samples: Floats) -> None:
        """It is chosen once, by the first speech, so that an attempt has one chance and not two."""
        self._recent = np.concatenate([self._recent[-LEAD_STEPS * STEP :], samples])
        if self.states and self.is_narrow_band(self.states[0].speech_frames):
            first_step = max(0, self.states[0].step - LEAD_STEPS)
            self.telephone = FeaturePipeline(telephone, first_step)
            self.telephone.feed(self._recent[(first_step - self.endpointer.state.step) * STEP :])


class Pipelines:
    """One whole recording, analysed once under each model that it is claimed under."""

    def __init__(self, samples: Floats) -> None:
        self._samples = samples
        self._made: list[FeaturePipeline] = []

    def under(self, model: Model) -> FeaturePipeline:
        for pipeline in self._made:
            if pipeline.model is model:
                return pipeline
        self._made.append(FeaturePipeline.of(model, self._samples))
        return self._made[-1]
