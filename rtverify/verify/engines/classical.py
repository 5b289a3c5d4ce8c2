"""The `vq` and `gaussian` engines. Their score is the mean over frames of a difference in fit."""

from abc import abstractmethod

import numpy as np

from rtverify.features.frontend import OnlineCmn
from rtverify.models.codebook import as_mixture, distortion
from rtverify.models.gaussian import Gaussian, moments
from rtverify.models.gmm import Gmm
from rtverify.numeric.arrays import Arrays, Floats, single
from rtverify.numeric.dense import Dense
from rtverify.verify.engines import Engine, M, Piece, Scorer, Stream

SAMPLE_FRAMES = 100


class FrameEngine(Engine[M]):
    """Frames are normalised and multiplied by `transform`. A sample is a spread of them."""

    def __init__(self, prior: Floats, transform: Floats, cohort_model: Floats) -> None:
        if transform.shape != (2 * len(prior),) * 2:
            raise ValueError(
                f"a transform of shape {transform.shape} does not fit {len(prior)} cepstra"
            )
        self.prior, self.transform, self.cohort_model = (
            single(prior),
            single(transform),
            single(cohort_model),
        )
        self._cohort = self.expand(self.cohort_model)

    @abstractmethod
    def fit(self, model: M, frames: Floats) -> Floats:
        """How well `model` fits each frame, in nats."""

    @abstractmethod
    def statistics(self, frames: Floats) -> Floats: ...

    def arrays(self) -> Arrays:
        return {"prior": self.prior, "transform": self.transform, "cohort_model": self.cohort_model}

    def stream(self) -> "FrameStream[M]":
        return FrameStream(self)

    def scores(self, models: Floats, samples: Floats) -> Floats:
        frames = samples.reshape(-1, len(self.transform))
        usual = self.fit(self._cohort, frames)
        gains = [self.fit(self.expand(model), frames) - usual for model in models]
        return single(np.reshape(gains, (len(models), len(samples), SAMPLE_FRAMES)).mean(axis=2))


class FrameStream(Stream[M]):
    def __init__(self, engine: FrameEngine[M]) -> None:
        self._engine, self._normalise = engine, OnlineCmn(engine.prior)
        self._transform = Dense(engine.transform)
        self._frames = np.empty((0, len(engine.transform)), np.float32)

    def add(self, features: Floats) -> None:
        self._frames = np.concatenate([self._frames, self._transform(self._normalise(features))])

    def scorer(self, target: M, anti: M) -> Scorer:
        total, done = 0.0, 0

        def score(count: int) -> float:
            nonlocal total, done
            frames, done = self._frames[done:count], count
            total += float(
                (self._engine.fit(target, frames) - self._engine.fit(anti, frames)).sum()
            )
            return total / count

        return score

    def piece(self) -> Piece:
        spread = np.linspace(0, len(self._frames) - 1, SAMPLE_FRAMES).astype(int)
        return Piece(
            single(self._engine.statistics(self._frames)).ravel(), self._frames[spread].ravel()
        )


class VqEngine(FrameEngine[Gmm]):
    """A speaker's codebook is the background's, with each codeword drawn to their frames in its
    cell.
    """

    name = "vq"
    RELEVANCE = 24.0

    def expand(self, model: Floats) -> Gmm:
        return as_mixture(model.reshape(-1, len(self.transform)))

    def fit(self, model: Gmm, frames: Floats) -> Floats:
        return -0.5 * distortion(model, frames)

    def statistics(self, frames: Floats) -> Floats:
        cells = self._cohort.statistics(frames, beam=0)
        return np.column_stack([cells.counts, cells.sums])

    def model(self, statistics: Floats) -> Floats:
        table = statistics.reshape(len(self._cohort.means), -1)
        sums = table[:, 1:] + self.RELEVANCE * self._cohort.means
        return single(sums / (table[:, :1] + self.RELEVANCE)).ravel()


class GaussianEngine(FrameEngine[Gaussian]):
    """A model is a frame's average moments, shrunk towards the background's."""

    name = "gaussian"
    SHRINKAGE_FRAMES = 1000.0

    def expand(self, model: Floats) -> Gaussian:
        return Gaussian.from_moments(model.reshape(len(self.transform) + 1, -1))

    def fit(self, model: Gaussian, frames: Floats) -> Floats:
        return model.discriminant(frames)

    def statistics(self, frames: Floats) -> Floats:
        return moments(frames)

    def model(self, statistics: Floats) -> Floats:
        shrunk = statistics + self.SHRINKAGE_FRAMES * self.cohort_model
        return single(shrunk / shrunk[0])
