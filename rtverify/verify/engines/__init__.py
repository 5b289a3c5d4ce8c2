"""What turns speech into evidence. Everything else about an attempt is the same for each engine."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from rtverify.audio import FRAME_RATE
from rtverify.models.cohort import Cohort
from rtverify.numeric.arrays import Arrays, Floats
from rtverify.verify.parameters import EngineParameters

H = TypeVar("H")
"""A target model and its anti-model, made ready for an engine's scorer."""

NO_OFFSETS = np.empty(0, np.float32)


class Evidence(NamedTuple):
    """For one claim, after `speech_seconds`. The fields are numbers, or arrays of them.

    `frame_llr` is the running sum of log p(frame | target) - log p(frame | anti-model), and 0 from
    an engine that has no mixtures. `weakest_part` is the least support from any part of the speech,
    if it was scored in parts.
    """

    speech_seconds: Any
    score: Any
    frame_llr: Any = 0.0
    weakest_part: Any = math.inf

    @property
    def mean_frame_llr(self) -> Any:
        return self.frame_llr / (self.speech_seconds * FRAME_RATE)


Scorer = Callable[[int], Evidence]
"""The evidence after this many frames of speech. Ask in rising order."""


Selection = Sequence[slice]
"""Some stretches of frames, taken together."""


class SpeakerModel(NamedTuple):
    """A weighted mean of speaker models is a speaker model.

    `vector` gives the engine's score. `mean_offsets` are those of the speaker's own mixture from
    the UBM, in its standard deviations, and are empty if the engine has no mixtures.
    """

    vector: Floats
    mean_offsets: Floats = NO_OFFSETS


class SegmentSummary(NamedTuple):
    """Of a few seconds of speech: `statistics`, which add up to a model, and its `embedding`."""

    statistics: Floats
    embedding: Floats


class Accumulator(ABC, Generic[H]):
    """One stretch of speech, analysed once however many claims it is scored against."""

    @abstractmethod
    def add(self, features: Floats) -> None:
        """Take the next frames of speech."""

    @abstractmethod
    def scorer(self, hypotheses: H) -> Scorer: ...

    @abstractmethod
    def summary(self) -> SegmentSummary:
        """Of all the speech so far."""

    @abstractmethod
    def embeddings(self, selections: Sequence[Selection]) -> Floats:
        """A row for each selection of the speech so far."""


class Engine(ABC, Generic[H]):
    name: ClassVar[str]

    slow: ClassVar[bool] = False
    """Whether a score takes long enough to be kept off the event loop."""

    sums_frames: ClassVar[bool] = False
    """Whether its evidence has a `frame_llr`."""

    parameters: EngineParameters

    cohort_vector: Floats
    """People in general: the anti-model of a member who has the site to themselves."""

    @abstractmethod
    def arrays(self) -> Arrays:
        """What a model file keeps of the engine."""

    @abstractmethod
    def accumulator(self) -> Accumulator[H]: ...

    @abstractmethod
    def speaker_model(self, statistics: Floats) -> SpeakerModel: ...

    @abstractmethod
    def hypotheses(self, target: SpeakerModel, anti: SpeakerModel) -> H: ...

    @abstractmethod
    def scores(self, vectors: Floats, embeddings: Floats) -> Floats:
        """What a scorer would give, with the cohort as anti-model: shape (vectors, embeddings)."""

    def summarise(self, features: Floats) -> SegmentSummary:
        accumulator = self.accumulator()
        accumulator.add(features)
        return accumulator.summary()


class LinearEngine(Engine[H]):
    """Models and embeddings are vectors normalised by one cohort, and a score is their product."""

    def __init__(self, parameters: EngineParameters, cohort: Cohort) -> None:
        self.parameters, self.cohort = parameters, cohort
        self.cohort_vector = np.zeros_like(cohort.mean)

    def scores(self, vectors: Floats, embeddings: Floats) -> Floats:
        return vectors @ embeddings.T
