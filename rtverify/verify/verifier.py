"""Samples go in, and a decision or nothing comes out. There is no I/O and no clock."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from rtverify.audio import FRAME_RATE
from rtverify.audio.levels import as_samples
from rtverify.audio.steps import STEP, STEP_FRAMES, StepBuffer, whole_steps
from rtverify.features.frontend import batches
from rtverify.numeric.arrays import Floats
from rtverify.verify.answers import Question
from rtverify.verify.engines import Evidence
from rtverify.verify.gallery import Voiceprint
from rtverify.verify.listener import Listener
from rtverify.verify.looks import Look
from rtverify.verify.model import Band, Model
from rtverify.verify.outcome import Decision, Progress, Reason
from rtverify.verify.pipeline import FeaturePipeline
from rtverify.verify.policy import Limits
from rtverify.verify.speech import Clip
from rtverify.verify.stopping import Reading, StoppingRule, reason_for

_NOTHING = np.empty(0, np.float32)

MARGIN_STEPS = 3
"""An answer is kept with this much of the quiet before it."""


class ClaimedVoice(NamedTuple):
    """All that it takes to weigh speech against one member, in each band that they have.

    `model` is that of the widest. `person` is their id at a site, if they have one.
    """

    model: Model
    voiceprints: dict[Band, Voiceprint]
    rules: dict[Band, StoppingRule]
    person: str = ""


class Verifier:
    """One attempt: a sequential test that reads each look until its rule stops.

    Get one from `Site.verifier`. How the audio is cut up never changes its decision. With a
    `second_prompt` it may ask again: `prompt` and `answers` then change, and the audio that follows
    is the answer to that.
    """

    def __init__(
        self,
        claimed: ClaimedVoice,
        limits: Limits,
        prompt: str | None = None,
        second_prompt: str | None = None,
    ) -> None:
        self.model, self.prompt, self.answers = claimed.model, prompt, 1
        self.person = claimed.person
        self.history: list[tuple[Look, Reading]] = []
        self._claimed, self._limits, self._second_prompt = claimed, limits, second_prompt
        self._band = claimed.model.band
        self._steps = StepBuffer()
        self._question = Question(prompt, could_accept=self._could_accept) if prompt else None
        self._listener = self._listen(FeaturePipeline(self.model, prompted=bool(prompt)))
        self._first: Listener | None = None
        self._held: Reason | None = None
        self._decision: Decision | None = None

    def feed(self, samples: ArrayLike) -> Decision | None:
        """Take the next samples, at 16 kHz. Once there is a decision, it is returned every time."""
        waiting = _NOTHING if self._decision else self._steps(as_samples(samples))
        while len(waiting) and not self._decision:
            listener, heard_steps = self._listener, self._listener.step
            listener.pipeline.feed(next(batches(waiting)))
            self._advance(ended=False)
            listener.pipeline.forget_before(listener.needed_step)
            waiting = waiting[(listener.step - heard_steps) * STEP :]
        return self._decision

    def answer(self, recording: ArrayLike | FeaturePipeline) -> Decision | None:
        """Take a recording of one whole answer. None if it asks for another.

        Verifiers of one recording can share a pipeline that has heard all of it.
        """
        if not self._decision:
            if not isinstance(recording, FeaturePipeline):
                recording = FeaturePipeline.of(
                    self.model, as_samples(recording), prompted=bool(self.prompt)
                )
            self._steps, self._listener = StepBuffer(), self._listen(recording)
            self._advance(ended=True)
        return self._decision

    def finish(self, samples: ArrayLike = _NOTHING) -> Decision:
        """The audio ends with `samples`. An attempt that is still undecided is a reject."""
        if not self.feed(samples):
            self._second_prompt = None
            if len(self._steps.held):
                self._listener.pipeline.feed(whole_steps(self._steps.held))
            self._advance(ended=True)
        assert self._decision, "the end of the audio ends the attempt"
        return self._decision

    def stop(self, reason: Reason = Reason.CANCELLED) -> Decision:
        """End with a reject, even if the evidence had accepted."""
        now, prompted = self.progress, self.prompt is not None
        seconds = (now.audio_seconds, now.speech_seconds)
        decision = Decision(reason, now.llr, *seconds, prompted, self.answers)
        self._decision = self._decision or decision
        return decision

    @property
    def started(self) -> bool:
        """Whether speech has begun."""
        return bool(self._listener.schedule or self._first)

    @property
    def band(self) -> Band:
        """That in which the speech is being weighed."""
        return self._band

    @property
    def progress(self) -> Progress:
        llr = frame_llr = None
        if self.history:
            look, reading = self.history[-1]
            llr, lower, upper = _rounded(reading.llr), reading.lower, reading.upper
            if self.model.engine.sums_frames:
                frame_llr = _rounded(look.evidence.frame_llr)
        else:
            lower, upper = self._rule.thresholds(Evidence(self._rule.calibration.least_seconds, 0))
        speech_frames = sum(listener.state.speech_frames for listener in self._listeners)
        audio_frames = sum(listener.step for listener in self._listeners) * STEP_FRAMES
        seconds = (speech_frames / FRAME_RATE, audio_frames / FRAME_RATE)
        return Progress(llr, _rounded(upper), _rounded(lower), *seconds, frame_llr)

    def final_llr(self) -> float | None:
        """What the LLR would be after all the speech heard. Ask only once it has ended."""
        for listener in reversed(self._listeners):
            if schedule := listener.schedule:
                state = schedule.utterance.state(listener.pipeline.steps)
                assert state, "its speech has begun"
                return _rounded(self._rule.llr(schedule.whole(state)))
        return None

    def overhear(self, samples: Floats) -> None:
        """After the decision, take more whole steps only to follow `is_still_speaking`."""
        self._listener.pipeline.feed(samples)

    @property
    def is_still_speaking(self) -> bool:
        """Whether the last utterance has neither paused nor been drowned by a louder voice."""
        pipeline, schedule = self._listener.pipeline, self._listener.schedule
        state = schedule.utterance.state(pipeline.steps) if schedule else None
        if state is None or pipeline.steps in pipeline.onsets:
            return False
        return state.quiet_seconds < self._limits.pause_seconds

    def sure_answers(self) -> list[Clip]:
        """The answers that an accept rested on, if it was sure enough to learn from."""
        if not (self._decision and self._decision.accepted and self._question):
            return []
        if not self._rule.is_sure(self.history[-1][1]):
            return []
        clips = []
        for listener in self._listeners:
            if answer := listener.answer:
                samples = listener.pipeline.samples(
                    answer.after_step - MARGIN_STEPS, answer.to_step
                )
                clips.append(Clip(samples, "an answer", prompt=answer.prompt))
        return clips

    def _listen(self, pipeline: FeaturePipeline) -> Listener:
        voiceprints = self._claimed.voiceprints
        if self._question and self._question.earlier:
            voiceprints = {self._band: voiceprints[self._band]}  # so that they can be pooled
        return Listener(pipeline, voiceprints, self._limits, self._question)

    def _advance(self, *, ended: bool) -> None:
        listener = self._listener
        for look in listener.due(ended=ended):
            assert listener.schedule, "a look is of some speech"
            self._band = listener.schedule.utterance.model.band
            reading = self._rule.read(look)
            self.history.append((look, reading))
            if not reading.stops:
                continue
            reason = self._reason(look, reading)
            if self._second_prompt and look.worth_asking_again and reading.undecided:
                self._ask_again(self._second_prompt, reason)
                return
            if reading.accepts or not self._may_be_chatter(look, reading):
                self.stop(reason)
                return
            self._held = self._held if self._first else reason
            listener.await_louder_voice()
        if ended or listener.has_given_up:
            self.stop(self._held or self._why_no_speech())

    def _ask_again(self, prompt: str, reason: Reason) -> None:
        """`reason` stands if no second answer comes."""
        self._first, self._held = self._listener, reason
        self.prompt, self.answers, self._second_prompt = prompt, 2, None
        self._question = Question(prompt, True, self._first.answer, self._could_accept)
        self._listener = self._listen(FeaturePipeline(self.model, prompted=bool(prompt)))

    def _may_be_chatter(self, look: Look, reading: Reading) -> bool:
        """If so, the visitor may be yet to speak, and the reject is held until it is too late."""
        if not self._limits.sets_aside:
            return False
        is_faint = self._listener.pipeline.is_faint(self._listener.step)
        return look.aside or (is_faint and not look.cleared if self.prompt else is_faint)

    def _could_accept(self, voiceprint: Voiceprint, evidence: Evidence) -> bool:
        band = next(b for b, found in self._claimed.voiceprints.items() if found is voiceprint)
        return bool(self._claimed.rules[band].read(Look(evidence, 0.0, True, False)).accepts)

    def _reason(self, look: Look, reading: Reading) -> Reason:
        reason, listener = reason_for(look, reading), self._listener
        if reason in (Reason.WRONG_VOICE, Reason.WRONG_DIGITS, Reason.UNDECIDED):
            assert listener.schedule, "a look is of some speech"
            if listener.schedule.utterance.is_narrow_band(listener.state.speech_frames):
                return Reason.NARROW_BAND
        return reason

    @property
    def _rule(self) -> StoppingRule:
        return self._claimed.rules[self._band]

    @property
    def _listeners(self) -> list[Listener]:
        return [self._first, self._listener] if self._first else [self._listener]

    def _why_no_speech(self) -> Reason:
        noisy = self._listener.pipeline.utterance().endpointer.noisy_at <= self._listener.step
        return Reason.NOT_SPEECH if noisy else Reason.NO_SPEECH


def _rounded(value: float) -> float:
    return round(float(value), 4)
