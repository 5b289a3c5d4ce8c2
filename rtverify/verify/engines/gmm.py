"""The `gmm` engine: a GMM-UBM whose speech gives two kinds of evidence.

One is the running sum of each frame's log-likelihood ratio (Reynolds, Quatieri and Dunn 2000). The
other is linear scoring of session-compensated mean supervectors (Glembek and others 2009).
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rtverify.audio import FRAME_RATE
from rtverify.features.cmn import OnlineCmn
from rtverify.models.baum_welch import BaumWelch, RunningStatistics
from rtverify.models.cohort import Cohort
from rtverify.models.frame_llr import FrameLlr, top_components
from rtverify.models.gmm import Alignment, Gmm
from rtverify.models.session import SessionModel
from rtverify.numeric.arrays import Arrays, Floats, single
from rtverify.numeric.dense import ROWS, row_squares
from rtverify.verify.engines import (
    Accumulator,
    Evidence,
    LinearEngine,
    Scorer,
    SegmentSummary,
    SpeakerModel,
)
from rtverify.verify.parameters import EngineParameters


class GmmHypotheses(NamedTuple):
    """The two mixtures' means; and for linear scoring, the difference of their vectors."""

    target_means: Floats
    anti_means: Floats
    direction: Floats


class GmmEngine(LinearEngine[GmmHypotheses]):
    name = "gmm"
    sums_frames = scores_words = True

    def __init__(
        self,
        parameters: EngineParameters,
        cmn_prior: Floats,
        ubm: Gmm,
        session: SessionModel,
        cohort: Cohort,
    ) -> None:
        if session.eigenchannels.shape[:2] != ubm.means.shape or len(cohort.mean) != ubm.means.size:
            raise ValueError("the UBM, the session model and the cohort do not fit together")
        super().__init__(parameters, cohort)
        self.cmn_prior, self.ubm, self.session = cmn_prior, ubm, session
        self._root_weights = single(np.sqrt(ubm.weights))

    @classmethod
    def from_arrays(cls, parameters: EngineParameters, arrays: Arrays) -> "GmmEngine":
        ubm = Gmm(*(single(arrays[name]) for name in ("weights", "means", "variances")))
        session = SessionModel(arrays["eigenchannels"], arrays["wccn"])
        cohort = Cohort.from_arrays(arrays, parameters.nap_power, parameters.spread_emphasis)
        return cls(parameters, single(arrays["cmn_prior"]), ubm, session, cohort)

    def arrays(self) -> Arrays:
        return {
            "cmn_prior": single(self.cmn_prior),
            "weights": single(self.ubm.weights),
            "means": single(self.ubm.means),
            "variances": single(self.ubm.variances),
            "eigenchannels": self.session.eigenchannels.astype(np.float16),
            "wccn": self.session.wccn.astype(np.float16),
            **self.cohort.arrays(),
        }

    def accumulator(self) -> "GmmAccumulator":
        return GmmAccumulator(self)

    def compensate(self, statistics: BaumWelch) -> BaumWelch:
        """Each session's statistics, without the shift that the session gave the means."""
        shifts = self.session.shift(self.session.posterior(statistics).mean)
        shifts *= statistics.zeroth[..., None]
        return BaumWelch(statistics.zeroth, statistics.first - shifts)

    def supervectors(self, statistics: BaumWelch) -> Floats:
        """How far MAP adaptation moves the means, weighted as in their divergence (Campbell 2006).

        A component's share saturates, so that one sound held for long counts for little.
        """
        weights = self._root_weights / (statistics.zeroth + np.float32(self.parameters.relevance))
        return self.session.whiten(statistics.first, weights).reshape(len(weights), -1)

    def speaker_model(self, statistics: Floats) -> SpeakerModel:
        zeroth, first = self._unflattened(statistics[None])
        vector = self.cohort.zt_norm(self.supervectors(BaumWelch(zeroth, first))).ravel()
        offsets = first / (zeroth[..., None] + np.float32(self.parameters.relevance))
        return SpeakerModel(vector, single(offsets.astype(np.float16)).ravel())  # as it is cached

    def word_vectors(self, statistics: Floats) -> Floats:
        vectors, said = np.zeros((len(statistics), self.ubm.means.size)), statistics.any(axis=1)
        vectors[said] = self.cohort.zt_norm(self.supervectors(self._unflattened(statistics[said])))
        return single(vectors)

    def _unflattened(self, statistics: Floats) -> BaumWelch:
        table = statistics.reshape(len(statistics), len(self.ubm.weights), -1)
        return BaumWelch(table[..., 0], table[..., 1:])

    def hypotheses(self, target: SpeakerModel, anti: SpeakerModel) -> GmmHypotheses:
        ubm = self.ubm
        target_means, anti_means = (
            single(ubm.means + ubm.deviations * model.mean_offsets.reshape(ubm.means.shape))
            for model in (target, anti)
        )
        # The attempt's soft NAP is symmetric, so it is done here once in place of at every look.
        direction = self.cohort.soft_nap((target.vector - anti.vector)[None])[0]
        return GmmHypotheses(target_means, anti_means, single(direction))


class GmmAccumulator(Accumulator[GmmHypotheses]):
    """Each frame is aligned to the UBM once, and each look adds only the frames since the last."""

    def __init__(self, engine: GmmEngine) -> None:
        self._engine = engine
        self._cmn = OnlineCmn(engine.cmn_prior, engine.parameters.cmn_prior_frames)
        self._waiting: list[Floats] = []
        self._frames = np.empty((0, engine.ubm.means.shape[1]), np.float32)
        self._alignment = engine.ubm.align(self._frames, engine.parameters.beam)
        self._top = np.empty((0, engine.parameters.top_c), np.int32)
        self._running = RunningStatistics(engine.ubm)
        self._t_normed: dict[int, Floats] = {}

    def add(self, features: Floats) -> None:
        self._waiting.append(features)

    def scorer(self, hypotheses: GmmHypotheses) -> Scorer:
        frame_llr = FrameLlr(self._engine.ubm, hypotheses.target_means, hypotheses.anti_means)

        def evidence(count: int) -> Evidence:
            linear_score = float(hypotheses.direction @ self._supervector(count))
            new = slice(frame_llr.frames, count)
            frame_llr.add(self._frames[new], self._top[new])
            return Evidence(count / FRAME_RATE, linear_score, frame_llr.total)

        return evidence

    def summary(self) -> SegmentSummary:
        statistics = _flattened(self._engine.compensate(self.statistics()))[0]
        return SegmentSummary(statistics, self._engine.speaker_model(statistics).vector)

    def word_statistics(self, frames: Sequence[int]) -> Floats:
        """A word is too short to show its session, so all of them are compensated as one."""
        session, running = self._engine.session, self.statistics([0, *itertools.accumulate(frames)])
        shift = session.shift(session.posterior(BaumWelch(*(x[-1:] for x in running))).mean)
        zeroth, first = (np.diff(order, axis=0) for order in running)
        return _flattened(BaumWelch(zeroth, first - shift * zeroth[..., None]))

    def embeddings(self, stretches: Sequence[slice]) -> Floats:
        """A stretch's statistics are those up to its end, less those up to its start."""
        engine, ends = self._engine, [end for s in stretches for end in (s.start, s.stop)]
        selected = BaumWelch(*(order[1::2] - order[::2] for order in self.statistics(ends)))
        return engine.cohort.zt_norm(engine.supervectors(engine.compensate(selected)))

    def statistics(self, counts: Sequence[int] = ()) -> BaumWelch:
        """A row for the first so many frames, for each of `counts`; by default, for them all."""
        self._catch_up()
        return self._running.up_to(counts or [len(self._frames)], self._frames, self._alignment)

    def _catch_up(self) -> None:
        if self._waiting:
            parameters, frames = self._engine.parameters, self._cmn(np.concatenate(self._waiting))
            alignment = self._engine.ubm.align(frames, parameters.beam)
            self._waiting = []
            self._frames = np.concatenate([self._frames, frames])
            self._alignment = Alignment.join([self._alignment, alignment])
            self._top = np.concatenate([self._top, top_components(alignment, parameters.top_c)])

    def _supervector(self, count: int) -> Floats:
        """Of the first `count` frames, T-normed but for the soft NAP."""
        if count not in self._t_normed:
            self._catch_up()
            engine, cohort, heard = self._engine, self._engine.cohort, len(self._frames)
            # Several looks cost little more than one, so a recording's next few are made with it.
            later = [look for look in engine.parameters.looks if count < look < heard][: ROWS - 2]
            counts = [count, *later, *([heard] if later and heard not in self._t_normed else [])]
            vectors = engine.supervectors(engine.compensate(self.statistics(counts)))
            vectors -= np.sqrt(row_squares(vectors))[:, None] * cohort.mean
            vectors /= cohort.spread(vectors)[:, None]
            self._t_normed |= zip(counts, vectors, strict=True)
        return self._t_normed[count]


def _flattened(statistics: BaumWelch) -> Floats:
    zeroth, first = statistics
    return single(np.concatenate([zeroth[..., None], first], axis=2)).reshape(len(first), -1)
