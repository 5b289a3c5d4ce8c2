"""All that is worked out from an attempt's audio before any claim is considered."""

from rtverify.audio.steps import whole_steps
from rtverify.features.endpointer import Endpointer, EndpointerState
from rtverify.features.frame_store import FrameStore
from rtverify.features.frontend import FrontEnd, batches
from rtverify.features.quality import is_narrow_band, speechiness
from rtverify.numeric.arrays import Floats
from rtverify.verify.model import Model


class FeaturePipeline:
    """Samples become frames, the endpointer finds the speech, and the engine accumulates it.

    `states` has one entry for each step from when speech has begun. Until then nothing piles up.
    """

    def __init__(self, model: Model) -> None:
        speech = model.parameters.speech
        self.model = model
        self.endpointer = Endpointer(speech.onset_frames, speech.blip_pause_frames)
        self.frames = FrameStore()
        self.accumulator = model.engine.accumulator()
        self.states: list[EndpointerState] = []
        self._front_end = FrontEnd(model.features)
        self._is_speech: dict[int, bool] = {}
        self._is_narrow_band: dict[int, bool] = {}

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

    def is_speech(self, count: int) -> bool:
        """Whether the first `count` frames that passed for speech are speech, taken together."""
        if count not in self._is_speech:
            found = speechiness(self.frames.all(), count)
            self._is_speech[count] = self.model.parameters.speech.admits(*found)
        return self._is_speech[count]

    def is_narrow_band(self, count: int) -> bool:
        if count not in self._is_narrow_band:
            self._is_narrow_band[count] = is_narrow_band(self.frames.all(), count)
        return self._is_narrow_band[count]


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
