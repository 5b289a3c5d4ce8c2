"""The voice check: the engine's evidence, at fixed amounts of speech."""

import numpy as np

from rtverify.features.endpointer import EndpointerState
from rtverify.verify.checks import Check, LookRequest
from rtverify.verify.engines import Evidence
from rtverify.verify.gallery import Voiceprint
from rtverify.verify.outcome import Reason
from rtverify.verify.pipeline import FeaturePipeline


class VoiceCheck(Check):
    """Looks fall at fixed amounts of speech, so a slow machine decides later and no differently."""

    def __init__(self, pipeline: FeaturePipeline, voiceprint: Voiceprint) -> None:
        self._pipeline, self._vectors = pipeline, voiceprint.vectors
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

    def weakest_part(self, speech_frames: int, score: float) -> float:
        """The least support that any part gives to the `score` of the whole.

        A part is short, so its own score is noisy. What it adds to the rest's is steadier.
        """
        engine = self._pipeline.model.engine
        parts, rests = (
            np.subtract(*engine.scores(self._vectors, embeddings))
            for embeddings in self._pipeline.parts(speech_frames)
        )
        return float(np.min(parts + engine.parameters.part_gain_weight * (score - rests)))

    def objection(self, speech_frames: int, state: EndpointerState, ended: bool) -> Reason | None:
        return None if self._pipeline.is_speech(speech_frames) else Reason.NOT_SPEECH
