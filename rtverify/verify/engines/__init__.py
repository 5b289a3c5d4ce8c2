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
    an engine that has no mixtures.

    The rest are of the digits in so many `answers` to prompts. `part_balance` is their weakest
    part's score less half their strongest's, and `contrast` how clear they are. `crowd_score` is
    the anti-model's, and `word_score` is digit-dependent. The `door_` ones are from what it learnt.
    """

    speech_seconds: Any
    score: Any
    frame_llr: Any = 0.0
    answers: Any = 0
    part_balance: Any = math.inf
    contrast: Any = 0.0
    crowd_score: Any = 0.0
    word_score: Any = 0.0
    door_score: Any = 0.0
    door_crowd_score: Any = 0.0
    door_word_score: Any = 0.0

    @property
    def mean_frame_llr(self) -> Any:
        return self.frame_llr / (self.speech_seconds * FRAME_RATE)


Scorer = Callable[[int], Evidence]
"""The evidence after this many frames of speech. Ask in rising order."""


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
    def embeddings(self, stretches: Sequence[slice]) -> Floats:
        """A row for each stretch of the speech so far."""

    def word_statistics(self, frames: Sequence[int]) -> Floats:
        """The speech so far is words of so many `frames`. A row for each; and rows add up."""
        return np.empty((len(frames), 0), np.float32)


class Engine(ABC, Generic[H]):
    name: ClassVar[str]

    slow: ClassVar[bool] = False
    """Whether a score takes long enough to be kept off the event loop."""

    sums_frames: ClassVar[bool] = False
    """Whether its evidence has a `frame_llr`."""

    scores_words: ClassVar[bool] = False
    """Whether it has digit-dependent vectors."""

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

    def word_vectors(self, statistics: Floats) -> Floats:
        """For each row of `Accumulator.word_statistics`, a vector whose products are scores."""
        return statistics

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
