"""What turns speech into evidence.

Everything else about an attempt is the same for every engine.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from rtverify.models.cohort import Cohort
from rtverify.numeric.arrays import Arrays, Floats

M = TypeVar("M")

Scorer = Callable[[int], float]
"""The score after this many frames of speech. Ask in rising order."""


class Piece(NamedTuple):
    """A few seconds of speech: `statistics`, which add up to make a model, and a `sample` to
    score.
    """

    statistics: Floats
    sample: Floats


class Stream(ABC, Generic[M]):
    """One stretch of speech, analysed once however many claims it is scored against."""

    @abstractmethod
    def add(self, features: Floats) -> None:
        """Take the next frames of speech."""

    @abstractmethod
    def scorer(self, target: M, anti: M) -> Scorer: ...

    @abstractmethod
    def piece(self) -> Piece:
        """All the speech so far."""


class Engine(ABC, Generic[M]):
    """A speaker's model is a flat vector, and a weighted mean of models is a model."""

    name: ClassVar[str]
    slow: ClassVar[bool] = False
    """Whether a score takes long enough to be kept off the event loop."""

    looks: ClassVar[tuple[int, ...]] = (50, 75, 100, 130, 165, 205, 255, 320, 400, 500)
    """After how many frames of speech the evidence is weighed."""

    noisy_copies: ClassVar[int] = 2
    """How many noisy copies of enrolment speech go into a model."""

    anti_share: ClassVar[float] = 0.8
    """How much of an anti-model a large site's other voices make up. The cohort is the rest."""

    cohort_model: Floats
    """People in general: the anti-model of a member who has the site to themselves."""

    @abstractmethod
    def arrays(self) -> Arrays:
        """What a model file keeps of the engine."""

    @abstractmethod
    def stream(self) -> Stream[M]: ...

    @abstractmethod
    def model(self, statistics: Floats) -> Floats: ...

    @abstractmethod
    def expand(self, model: Floats) -> M:
        """`model` as a stream's scorer takes it."""

    @abstractmethod
    def scores(self, models: Floats, samples: Floats) -> Floats:
        """What a scorer would give, with the cohort as anti-model: shape (models, samples)."""

    def describe(self, features: Floats) -> Piece:
        stream = self.stream()
        stream.add(features)
        return stream.piece()


class LinearEngine(Engine[M]):
    """Models and samples are vectors normalised by one cohort, and a score is their product."""

    def __init__(self, cohort: Cohort) -> None:
        self.cohort = cohort
        self.cohort_model = np.zeros_like(cohort.mean)

    def scores(self, models: Floats, samples: Floats) -> Floats:
        return models @ samples.T
