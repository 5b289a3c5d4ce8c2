"""When an attempt's evidence is weighed, and what its checks say each time.

No calibration has a say in this, so the same looks can be judged again under any other.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from rtverify.audio import FRAME_RATE
from rtverify.features.endpointer import EndpointerState
from rtverify.verify.checks import Check, LookRequest
from rtverify.verify.checks.prompt import PromptCheck
from rtverify.verify.checks.voice import VoiceCheck
from rtverify.verify.engines import Evidence
from rtverify.verify.gallery import Voiceprint
from rtverify.verify.outcome import Reason
from rtverify.verify.pipeline import FeaturePipeline
from rtverify.verify.policy import Limits

LONGEST_STEPS = 250
"""An attempt ends 25 s after its speech began, whatever noise has kept it going."""


class Look(NamedTuple):
    """One weighing of the evidence; or many, as arrays. `cleared` if no check objects."""

    evidence: Evidence
    audio_seconds: Any
    cleared: Any
    last: Any
    objection: Reason | None = None


class LookSchedule:
    """Feeds one claim's checks from `pipeline`, which other claims may share."""

    def __init__(
        self, pipeline: FeaturePipeline, voiceprint: Voiceprint, limits: Limits, prompt: str | None
    ) -> None:
        self.state = EndpointerState(0, 0, 0)
        self._pipeline, self._limits = pipeline, limits
        self._voice = VoiceCheck(pipeline, voiceprint)
        self._checks: list[Check] = [self._voice]
        self._prompted = prompt is not None
        if prompt is not None:
            assert voiceprint.templates, "a prompt needs the member's digits"
            self._checks.append(PromptCheck(pipeline, voiceprint.templates, prompt))
        self._most_frames = round(limits.speech_seconds * FRAME_RATE)
        self._states_taken = 0

    def due(self, *, ended: bool = False) -> Iterator[Look]:
        """The looks at what the pipeline has heard since the last call. None follows the last."""
        states = self._pipeline.states
        while self._states_taken < len(states):
            self.state = state = states[self._states_taken]
            self._states_taken += 1
            for request in self._requests(state):
                yield self._look(request, ended=False)
                if request.last:
                    return
        if ended and states:
            yield self._look(LookRequest(self.state.speech_frames, last=True), ended=True)

    def whole(self) -> Look:
        """A look at all the speech heard, past any limit. Ask only when no more are wanted."""
        state = self._pipeline.states[-1]
        return Look(self._voice.evidence(state.speech_frames), state.audio_seconds, False, True)

    def _requests(self, state: EndpointerState) -> list[LookRequest]:
        requests = [
            request
            for check in self._checks
            for request in check.requests(state)
            if request.speech_frames < self._most_frames
        ]
        if (
            state.speech_frames >= self._most_frames
            or state.quiet_frames >= self._limits.pause_seconds * FRAME_RATE
            or state.step - self._pipeline.states[0].step >= LONGEST_STEPS
        ):
            requests.append(LookRequest(min(state.speech_frames, self._most_frames), last=True))
        return requests

    def _look(self, request: LookRequest, *, ended: bool) -> Look:
        frames = request.speech_frames
        objections = (check.objection(frames, self.state, ended) for check in self._checks)
        objection = next(filter(None, objections), None)
        evidence, seconds = self._voice.evidence(frames), self.state.audio_seconds
        if self._prompted and objection is None:
            evidence = evidence._replace(
                weakest_part=self._voice.weakest_part(frames, evidence.score)
            )
        return Look(evidence, seconds, objection is None, request.last, objection)
