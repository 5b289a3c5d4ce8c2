"""All that is worked out from an attempt's audio before any claim is considered."""

from collections import deque
from typing import NamedTuple

import numpy as np

from rtverify.audio.steps import STEP, STEP_FRAMES, whole_steps
from rtverify.features.foreground import RISE_STEPS, Foreground, Nearness
from rtverify.features.frame_store import FrameStore
from rtverify.features.frontend import Frames, FrontEnd, batches
from rtverify.numeric.arrays import Flags, Floats
from rtverify.verify.model import Model
from rtverify.verify.utterance import Utterance

LEAD_STEPS = 30
"""The telephone band is heard from this long before the speech, for the noise floor's sake."""


class _Batch(NamedTuple):
    """The steps that follow `first_step`."""

    first_step: int
    samples: Floats
    nearness: Nearness


class FeaturePipeline:
    """Samples become frames, of which only the nearest voice's are speech.

    `onsets` are the steps at which a much louder voice began.
    """

    def __init__(self, model: Model, *, prompted: bool = False) -> None:
        self.model, self.steps = model, 0
        self.onsets: set[int] = set()
        self._front_end, self._frames = FrontEnd(model.features), FrameStore()
        self._foreground = Foreground(model.parameters.foreground, prompted=prompted)
        self._batches: deque[_Batch] = deque()
        self._utterances: dict[int, Utterance] = {}
        self._telephone: dict[int, tuple[FrontEnd, Utterance]] = {}

    @classmethod
    def of(cls, model: Model, samples: Floats, *, prompted: bool = False) -> "FeaturePipeline":
        """One that has heard a whole recording."""
        pipeline = cls(model, prompted=prompted)
        for batch in batches(whole_steps(samples)):
            pipeline.feed(batch)
        return pipeline

    def feed(self, samples: Floats) -> None:
        """Take a whole number of steps."""
        frames = self._front_end.feed(samples)
        nearness = self._foreground(frames)
        self._frames.add(_nearest(frames, nearness.near))
        self._batches.append(_Batch(self.steps, samples, nearness))
        for louder in nearness.louder:
            self.steps += 1
            if louder:
                self.onsets.add(self.steps)
        for front_end, utterance in self._telephone.values():
            utterance.store.add(_nearest(front_end.feed(samples), nearness.near))

    def utterance(self, after_step: int = 0) -> Utterance:
        """The speech that follows `after_step`."""
        if after_step not in self._utterances:
            self._utterances[after_step] = Utterance(self.model, self._frames, after_step)
        return self._utterances[after_step]

    def on_telephone(self, wide: Utterance) -> Utterance:
        """The same speech, which must have begun, under the model for the telephone band."""
        model, first_step = self.model.telephone, max(0, wide.onset.step - LEAD_STEPS)
        assert model, "only a model with both bands hears both"
        if wide.first_step not in self._telephone:
            front_end, store = FrontEnd(model.features), FrameStore(first_step)
            for start, samples, nearness in self._batches:
                skipped = max(0, first_step - start)
                if len(rest := samples[skipped * STEP :]):
                    near = nearness.near[skipped * STEP_FRAMES :]
                    store.add(_nearest(front_end.feed(rest), near))
            narrow = Utterance(model, store, max(first_step, wide.after_step))
            self._telephone[wide.first_step] = front_end, narrow
        return self._telephone[wide.first_step][1]

    def is_faint(self, step: int) -> bool:
        """Whether the loudest voice by then may be from far off."""
        batch = next(batch for batch in reversed(self._batches) if batch.first_step < step)
        peak_db = batch.nearness.peaks_db[step - batch.first_step - 1]
        return peak_db < self.model.parameters.foreground.faint_db

    def samples(self, after_step: int, to_step: int) -> Floats:
        """Those of these steps, less any that have been forgotten."""
        first = self._batches[0].first_step
        joined = np.concatenate([batch.samples for batch in self._batches])
        return joined[max(0, after_step - first) * STEP : (to_step - first) * STEP].copy()

    def forget_before(self, step: int) -> None:
        """No speech before `step` will be asked for. Without this, a long silence piles up."""
        self._frames.drop_before(step)
        for _, utterance in self._telephone.values():
            utterance.store.drop_before(step)
        for onset in [onset for onset in self.onsets if onset < step]:
            self.onsets.remove(onset)
            self._utterances.pop(onset - RISE_STEPS, None)
        while len(self._batches) > 1 and self._batches[1].first_step <= step - LEAD_STEPS:
            self._batches.popleft()


def _nearest(frames: Frames, near: Flags) -> Frames:
    return frames._replace(speech=frames.speech & near, voiced=frames.voiced & near)


class Pipelines:
    """One whole recording, analysed once under each model that it is claimed under."""

    def __init__(self, samples: Floats) -> None:
        self._samples = samples
        self._made: dict[tuple[int, bool], FeaturePipeline] = {}

    def under(self, model: Model, *, prompted: bool = False) -> FeaturePipeline:
        if (key := (id(model), prompted)) not in self._made:
            self._made[key] = FeaturePipeline.of(model, self._samples, prompted=prompted)
        return self._made[key]
