"""The voice check: the engine's evidence, at fixed amounts of speech."""

from rtverify.features.endpointer import EndpointerState
from rtverify.verify.checks import Check, LookRequest
from rtverify.verify.engines import Evidence
from rtverify.verify.gallery import Voiceprint
from rtverify.verify.outcome import Reason
from rtverify.verify.pipeline import FeaturePipeline


class VoiceCheck(Check):
    """Looks fall at fixed amounts of speech, so a slow machine decides later and no differently."""

    def __init__(self, pipeline: FeaturePipeline, voiceprint: Voiceprint) -> None:
        self._pipeline = pipeline
        self._scorer = pipeline.accumulator.scorer(voiceprint.hypotheses)
        self._due = sorted(pipeline.model.parameters.engine.looks, reverse=True)

    def requests(self, state: EndpointerState) -> list[LookRequest]:
        requests = []
        while self._due and self._due[-1] <= state.speech_frames:
            requests.append(LookRequest(self._due.pop()))
        return requests

    def evidence(self, speech_frames: int) -> Evidence:
        """Ask in rising order."""
        return self._scorer(speech_frames)

    def objection(self, speech_frames: int, state: EndpointerState, ended: bool) -> Reason | None:
        return None if self._pipeline.is_speech(speech_frames) else Reason.NOT_SPEECH
