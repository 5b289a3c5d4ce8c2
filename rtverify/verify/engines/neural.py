"""The `neural` engine: a speaker embedding of the speech so far, from an ONNX model."""

from collections.abc import Sequence

import numpy as np

from rtverify.audio import FRAME_RATE
from rtverify.models.cohort import Cohort
from rtverify.models.network import Network
from rtverify.numeric.arrays import Arrays, Floats, single
from rtverify.verify.engines import (
    Accumulator,
    Evidence,
    LinearEngine,
    Scorer,
    SegmentSummary,
    SpeakerModel,
)
from rtverify.verify.parameters import EngineParameters

LONGEST_FRAMES = 1500
"""Speech longer than any attempt is embedded in parts, so that its cost grows in proportion."""


class NeuralEngine(LinearEngine[Floats]):
    name = "neural"
    slow = True

    def __init__(self, parameters: EngineParameters, network: Network, cohort: Cohort) -> None:
        super().__init__(parameters, cohort)
        self.network = network

    def arrays(self) -> Arrays:
        return {"fingerprint": self.network.fingerprint, **self.cohort.arrays()}

    def accumulator(self) -> "NeuralAccumulator":
        return NeuralAccumulator(self)

    def speaker_model(self, statistics: Floats) -> SpeakerModel:
        return SpeakerModel(self.cohort.zt_norm(statistics[None]).ravel())

    def hypotheses(self, target: SpeakerModel, anti: SpeakerModel) -> Floats:
        return target.vector - anti.vector


class NeuralAccumulator(Accumulator[Floats]):
    def __init__(self, engine: NeuralEngine) -> None:
        self._engine = engine
        self._features: list[Floats] = []
        self._summaries: dict[int, SegmentSummary] = {}

    def add(self, features: Floats) -> None:
        self._features.append(features)

    def scorer(self, hypotheses: Floats) -> Scorer:
        def evidence(count: int) -> Evidence:
            return Evidence(count / FRAME_RATE, float(hypotheses @ self._summary(count).embedding))

        return evidence

    def summary(self) -> SegmentSummary:
        return self._summary(sum(map(len, self._features)))

    def embeddings(self, stretches: Sequence[slice]) -> Floats:
        features = np.concatenate(self._features)
        return np.array([self._engine.summarise(features[rows]).embedding for rows in stretches])

    def _summary(self, count: int) -> SegmentSummary:
        if count not in self._summaries:
            features, embed = np.concatenate(self._features)[:count], self._engine.network.embed
            parts = np.array_split(features, -(-count // LONGEST_FRAMES))
            total = single(np.sum([len(part) * embed(part) for part in parts], axis=0))
            self._summaries[count] = SegmentSummary(total, self._engine.speaker_model(total).vector)
        return self._summaries[count]
