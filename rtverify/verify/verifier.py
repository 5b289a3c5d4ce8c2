"""Samples go in, and a decision or nothing comes out. There is no I/O and no clock."""

import sys
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rtverify.audio import FRAME_RATE
from rtverify.audio.levels import as_samples
from rtverify.audio.steps import STEP_FRAMES, StepBuffer, whole_steps
from rtverify.features.endpointer import EndpointerState
from rtverify.features.frontend import batches
from rtverify.verify.gallery import Voiceprint
from rtverify.verify.looks import Look, LookSchedule
from rtverify.verify.model import Model
from rtverify.verify.outcome import Decision, Progress, Reason
from rtverify.verify.pipeline import FeaturePipeline
from rtverify.verify.policy import Limits
from rtverify.verify.stopping import Reading, StoppingRule, reason_for

_NOTHING = np.empty(0, np.float32)


class ClaimedVoice(NamedTuple):
    """All that it takes to weigh speech against one member, in the band of `model`.

    `telephone` is the same for narrow-band speech, if that is another band and they have it.
    """

    model: Model
    voiceprint: Voiceprint
    rule: StoppingRule
    telephone: "ClaimedVoice | None" = None

    def in_band(self, pipeline: FeaturePipeline) -> tuple["ClaimedVoice", FeaturePipeline]:
        """The claim and the pipeline for the band of the speech that `pipeline` has heard."""
        if self.telephone and pipeline.telephone:
            return self.telephone, pipeline.telephone
        return self, pipeline


class Verifier:
    """One attempt: a sequential test that reads each look until its rule stops.

    Get one from `Site.verifier`. How the audio is cut up never changes its decision. Verifiers of
    one recording can share a `pipeline` that has heard all of it, and then only `finish`.
    """

    def __init__(
        self,
        claimed: ClaimedVoice,
        limits: Limits,
        prompt: str | None = None,
        pipeline: FeaturePipeline | None = None,
    ) -> None:
        self.history: list[tuple[Look, Reading]] = []
        self._limits, self._prompt = limits, prompt
        self._steps = StepBuffer()
        self._weigh(claimed, pipeline or FeaturePipeline(claimed.model))
        self._wait_steps = sys.maxsize
        if limits.wait_seconds is not None:
            self._wait_steps = round(limits.wait_seconds * FRAME_RATE / STEP_FRAMES)
        self._decision: Decision | None = None

    def feed(self, samples: ArrayLike) -> Decision | None:
        """Take the next samples, at 16 kHz. Once there is a decision, it is returned every time."""
        for batch in () if self._decision else batches(self._steps(as_samples(samples))):
            self.pipeline.feed(batch)
            if self._advance(ended=False):
                break
        return self._decision

    def finish(self, samples: ArrayLike = _NOTHING) -> Decision:
        """The audio ends with `samples`. An attempt that is still undecided is a reject."""
        if decision := self.feed(samples):
            return decision
        if len(self._steps.held):
            self.pipeline.feed(whole_steps(self._steps.held))
        return self._advance(ended=True) or self.stop(self._why_no_speech())

    def stop(self, reason: Reason = Reason.CANCELLED) -> Decision:
        """End with a reject, even if the evidence had accepted."""
        now, prompted = self.progress, self._prompt is not None
        decision = Decision(reason, now.llr, now.audio_seconds, now.speech_seconds, prompted)
        self._decision = self._decision or decision
        return decision

    @property
    def started(self) -> bool:
        """Whether speech has begun."""
        return bool(self.pipeline.states)

    @property
    def progress(self) -> Progress:
        llr = frame_llr = None
        if self.history:
            look, reading = self.history[-1]
            llr, lower, upper = _rounded(reading.llr), reading.lower, reading.upper
            if self.pipeline.model.engine.sums_frames:
                frame_llr = _rounded(look.evidence.frame_llr)
        else:
            lower, upper = self._rule.thresholds(self._rule.calibration.least_seconds)
        state = self._state
        seconds = (state.speech_frames / FRAME_RATE, state.audio_seconds)
        return Progress(llr, _rounded(upper), _rounded(lower), *seconds, frame_llr)

    def final_llr(self) -> float | None:
        """What the LLR would be after all the speech heard. Ask only once it has ended."""
        return _rounded(self._rule.read(self._schedule.whole()).llr) if self.started else None

    def _weigh(self, claimed: ClaimedVoice, pipeline: FeaturePipeline) -> None:
        self._claimed, self.pipeline = claimed, pipeline
        self._schedule = LookSchedule(pipeline, claimed.voiceprint, self._limits, self._prompt)

    def _advance(self, *, ended: bool) -> Decision | None:
        if self._silent_steps >= self._wait_steps:
            return self.stop(self._why_no_speech())
        claimed, pipeline = self._claimed.in_band(self.pipeline)
        if pipeline is not self.pipeline:
            self._weigh(claimed, pipeline)
            return self._advance(ended=ended)
        for look in self._schedule.due(ended=ended):
            reading = self._rule.read(look)
            self.history.append((look, reading))
            if reading.stops:
                return self.stop(self._reason(look, reading))
        return None

    def _reason(self, look: Look, reading: Reading) -> Reason:
        reason = reason_for(look, reading)
        if reason in (Reason.WRONG_VOICE, Reason.WRONG_DIGITS, Reason.UNDECIDED):
            count = round(look.evidence.speech_seconds * FRAME_RATE)
            if self.pipeline.is_narrow_band(count):
                return Reason.NARROW_BAND
        return reason

    @property
    def _rule(self) -> StoppingRule:
        return self._claimed.rule

    @property
    def _silent_steps(self) -> int:
        states = self.pipeline.states
        return states[0].step - 1 if states else self.pipeline.endpointer.state.step

    @property
    def _state(self) -> EndpointerState:
        if self._schedule.state.step:
            return self._schedule.state
        return EndpointerState(min(self._silent_steps, self._wait_steps), 0, 0)

    def _why_no_speech(self) -> Reason:
        noisy = self.pipeline.endpointer.noisy_at <= self._state.step
        return Reason.NOT_SPEECH if noisy else Reason.NO_SPEECH


def _rounded(value: float) -> float:
    return round(float(value), 4)
