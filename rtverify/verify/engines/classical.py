"""The `vq` and `gaussian` engines. Their score is the mean over frames of a difference in fit."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from rtverify.audio import FRAME_RATE
from rtverify.features.cmn import OnlineCmn
from rtverify.models.codebook import as_mixture, distortion
from rtverify.models.gaussian import Gaussian, moments
from rtverify.models.gmm import Gmm
from rtverify.numeric.arrays import Arrays, Floats, single
from rtverify.numeric.dense import Dense
from rtverify.verify.engines import (
    Accumulator,
    Engine,
    Evidence,
    Scorer,
    SegmentSummary,
    SpeakerModel,
)
from rtverify.verify.parameters import EngineParameters

M = TypeVar("M")
EMBEDDING_FRAMES = 100


class FrameEngine(Engine[tuple[M, M]]):
    """Frames are normalised and multiplied by `transform`. An embedding is a spread of them."""

    def __init__(
        self,
        parameters: EngineParameters,
        cmn_prior: Floats,
        transform: Floats,
        cohort_vector: Floats,
    ) -> None:
        if transform.shape != (2 * len(cmn_prior),) * 2:
            raise ValueError(f"a transform of {transform.shape} does not fit the cepstra")
        self.parameters, self.cmn_prior = parameters, single(cmn_prior)
        self.transform, self.cohort_vector = single(transform), single(cohort_vector)
        self._cohort = self.expand(self.cohort_vector)

    @abstractmethod
    def expand(self, vector: Floats) -> M:
        """The model that a flat vector stands for."""

    @abstractmethod
    def fit(self, model: M, frames: Floats) -> Floats:
        """How well `model` fits each frame, in nats."""

    @abstractmethod
    def statistics(self, frames: Floats) -> Floats: ...

    def arrays(self) -> Arrays:
        return {
            "cmn_prior": self.cmn_prior,
            "transform": self.transform,
            "cohort_model": self.cohort_vector,
        }

    def accumulator(self) -> "FrameAccumulator[M]":
        return FrameAccumulator(self)

    def hypotheses(self, target: SpeakerModel, anti: SpeakerModel) -> tuple[M, M]:
        return self.expand(target.vector), self.expand(anti.vector)

    def scores(self, vectors: Floats, embeddings: Floats) -> Floats:
        frames = embeddings.reshape(-1, len(self.transform))
        usual = self.fit(self._cohort, frames)
        gains = [self.fit(self.expand(vector), frames) - usual for vector in vectors]
        by_frame = np.reshape(gains, (len(vectors), len(embeddings), EMBEDDING_FRAMES))
        return single(by_frame.mean(axis=2))


class FrameAccumulator(Accumulator[tuple[M, M]]):
    def __init__(self, engine: FrameEngine[M]) -> None:
        self._engine, self._transform = engine, Dense(engine.transform)
        self._cmn = OnlineCmn(engine.cmn_prior, engine.parameters.cmn_prior_frames)
        self._frames = np.empty((0, len(engine.transform)), np.float32)

    def add(self, features: Floats) -> None:
        self._frames = np.concatenate([self._frames, self._transform(self._cmn(features))])

    def scorer(self, hypotheses: tuple[M, M]) -> Scorer:
        target, anti = hypotheses
        total, done = 0.0, 0

        def evidence(count: int) -> Evidence:
            nonlocal total, done
            frames, done = self._frames[done:count], count
            gains = self._engine.fit(target, frames) - self._engine.fit(anti, frames)
            total += float(gains.sum())
            return Evidence(count / FRAME_RATE, total / count)

        return evidence

    def summary(self) -> SegmentSummary:
        statistics = single(self._engine.statistics(self._frames)).ravel()
        return SegmentSummary(statistics, _embedding(self._frames))

    def embeddings(self, stretches: Sequence[slice]) -> Floats:
        return np.array([_embedding(self._frames[rows]) for rows in stretches])


def _embedding(frames: Floats) -> Floats:
    return single(frames[np.linspace(0, len(frames) - 1, EMBEDDING_FRAMES).astype(int)]).ravel()


class VqEngine(FrameEngine[Gmm]):
    """A speaker's codebook is the universal one, with each codeword drawn to their own frames."""

    name = "vq"

    def expand(self, vector: Floats) -> Gmm:
        return as_mixture(vector.reshape(-1, len(self.transform)))

    def fit(self, model: Gmm, frames: Floats) -> Floats:
        return -0.5 * distortion(model, frames)

    def statistics(self, frames: Floats) -> Floats:
        cells = self._cohort.statistics(frames, beam=0)
        return np.column_stack([cells.zeroth, cells.first])

    def speaker_model(self, statistics: Floats) -> SpeakerModel:
        table, relevance = (
            statistics.reshape(len(self._cohort.means), -1),
            self.parameters.relevance,
        )
        first = table[:, 1:] + relevance * self._cohort.means
        return SpeakerModel(single(first / (table[:, :1] + relevance)).ravel())


class GaussianEngine(FrameEngine[Gaussian]):
    """A model is a frame's average moments, shrunk towards everybody's."""

    name = "gaussian"

    def expand(self, vector: Floats) -> Gaussian:
        return Gaussian.from_moments(vector.reshape(len(self.transform) + 1, -1))

    def fit(self, model: Gaussian, frames: Floats) -> Floats:
        return model.discriminant(frames)

    def statistics(self, frames: Floats) -> Floats:
        return moments(frames)

    def speaker_model(self, statistics: Floats) -> SpeakerModel:
        shrunk = statistics + self.parameters.relevance * self.cohort_vector
        return SpeakerModel(single(shrunk / shrunk[0]))
