"""The `gmm` engine: each frame's log-likelihood ratio, summed, compensated and normalised."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rtverify.features.frontend import OnlineCmn
from rtverify.models.cohort import Cohort
from rtverify.models.gmm import Alignment, Gmm, LikelihoodRatio, weighted_sums
from rtverify.models.session import SessionModel
from rtverify.numeric.arrays import Arrays, Floats, single
from rtverify.numeric.dense import ROWS, row_squares
from rtverify.numeric.jit import kernel
from rtverify.verify.engines import LinearEngine, Piece, Scorer, Stream

RELEVANCE = 4.0
"""MAP adaptation moves a mean half way to a speaker's own after this many frames of theirs."""

REACH = 0.2
"""Brings a normalised model back to about the size of a speaker's offsets. Scores ignore it."""


class Adapted(NamedTuple):
    """A mixture's means, and what the cohort's speech scores under it on average."""

    means: Floats
    cohort_score: float


class GmmEngine(LinearEngine[Adapted]):
    """A model is its means' offsets from the background's, and expands to the means themselves."""

    name = "gmm"

    def __init__(
        self, prior: Floats, background: Gmm, session: SessionModel, cohort: Cohort
    ) -> None:
        if (
            session.directions.shape[:2] != background.means.shape
            or len(cohort.mean) != background.means.size
        ):
            raise ValueError("the mixture, the session model and the cohort do not fit together")
        super().__init__(cohort)
        self.prior, self.background, self.session = prior, background, session
        self.deviations = single(np.sqrt(background.variances))
        self._root_weights = single(np.sqrt(background.weights))

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "GmmEngine":
        background = Gmm(*(single(arrays[name]) for name in ("weights", "means", "variances")))
        session = SessionModel(arrays["session_directions"], arrays["whitening"])
        return cls(single(arrays["prior"]), background, session, Cohort.from_arrays(arrays))

    def arrays(self) -> Arrays:
        return {
            "prior": single(self.prior),
            **{
                name: single(getattr(self.background, name))
                for name in ("weights", "means", "variances")
            },
            "session_directions": self.session.directions.astype(np.float16),
            "whitening": self.session.whitening.astype(np.float16),
            **self.cohort.arrays(),
        }

    def stream(self) -> "GmmStream":
        return GmmStream(self)

    def model(self, statistics: Floats) -> Floats:
        table = statistics.reshape(1, len(self.deviations), -1)
        return self.cohort.normalise(self.offsets(table[..., 0], table[..., 1:])).ravel()

    def expand(self, model: Floats) -> Adapted:
        model = self.cohort.damp(model[None])[0]  # for the attempt's side, which is summed undamped
        table = model.reshape(1, *self.deviations.shape)
        offsets = self.session.whiten(table, REACH / self._root_weights[None])[0]
        means = self.background.means + self.deviations * offsets
        return Adapted(single(means), float((model * self.cohort.mean).sum()))

    def compensate(self, counts: Floats, sums: Floats) -> tuple[Floats, Floats]:
        """The shift of the means in each session, and its centred `sums` without that shift."""
        shift = self.session.shift(self.session.posterior(counts, sums)[0])
        return shift, sums - counts[..., None] * shift

    def offsets(self, counts: Floats, sums: Floats) -> Floats:
        """How far MAP adaptation moves the means, weighted as in their divergence (Campbell
        2006).
        """
        weights = self._root_weights / (counts + np.float32(RELEVANCE))
        return self.session.whiten(sums, weights).reshape(len(sums), -1)


class _Look(NamedTuple):
    """What the speech so far says of itself, whoever is claimed."""

    counts: Floats
    sums: Floats
    session_means: Floats
    weights: Floats
    length: float
    gain: float


class GmmStream(Stream[Adapted]):
    def __init__(self, engine: GmmEngine) -> None:
        self._engine, self._normalise = engine, OnlineCmn(engine.prior)
        self._waiting: list[Floats] = []
        self._frames = np.empty((0, engine.deviations.shape[1]), np.float32)
        self._alignment = engine.background.align(self._frames)
        self._looks: dict[int, _Look] = {}

    def add(self, features: Floats) -> None:
        self._waiting.append(features)

    def scorer(self, target: Adapted, anti: Adapted) -> Scorer:
        engine = self._engine
        ratio = LikelihoodRatio(target.means, anti.means, engine.background.variances)

        def score(count: int) -> float:
            look = self._look(count)
            ratio.advance(self._frames[:count], self._alignment)
            # What anybody's speech would have added in this session is no evidence.
            evidence = ratio.sums - look.counts * ratio.expected(look.session_means)
            usual = look.length * (target.cohort_score - anti.cohort_score)
            return look.gain * (float(look.weights @ evidence) / REACH - usual)

        return score

    def piece(self) -> Piece:
        self._catch_up()
        look = self._look(len(self._frames))
        statistics = single(np.column_stack([look.counts, look.sums])).ravel()
        return Piece(statistics, self._engine.model(statistics))

    def centred_sums(self, ends: Sequence[int]) -> tuple[Floats, Floats]:
        """Up to each end: each component's share of the frames, and their sum in its own units."""
        self._catch_up()
        background = self._engine.background
        each = [
            weighted_sums(self._frames[:end], self._alignment, len(background.weights))
            for end in ends
        ]
        counts, sums = np.array([n for n, _ in each]), np.array([f for _, f in each])
        _centre(counts, sums, background.means, self._engine.deviations)
        return counts, sums

    def _catch_up(self) -> None:
        if self._waiting:
            frames = self._normalise(np.concatenate(self._waiting))
            self._waiting = []
            self._frames = np.concatenate([self._frames, frames])
            self._alignment = Alignment.join(
                [self._alignment, self._engine.background.align(frames)]
            )

    def _look(self, count: int) -> _Look:
        if count not in self._looks:
            # Several looks cost little more than one, so a recording's next few are made with it.
            self._catch_up()
            heard = len(self._frames)
            later = [end for end in self._engine.looks if count < end < heard][: ROWS - 2]
            if later and heard not in self._looks:
                later.append(heard)
            self._looks |= zip([count, *later], self._work_out([count, *later]), strict=True)
        return self._looks[count]

    def _work_out(self, ends: list[int]) -> Iterator[_Look]:
        engine, cohort = self._engine, self._engine.cohort
        counts, sums = self.centred_sums(ends)
        shifts, sums = engine.compensate(counts, sums)
        offsets = engine.offsets(counts, sums)
        lengths = np.sqrt(row_squares(offsets))
        # A component's evidence saturates, so that one sound held for long counts for little.
        weights = engine.background.weights / (counts + np.float32(RELEVANCE))
        offsets -= lengths[:, None] * cohort.mean
        shifts *= engine.deviations
        shifts += engine.background.means
        return map(
            _Look,
            counts,
            sums,
            shifts,
            weights,
            lengths.tolist(),
            (1 / cohort.spread(offsets)).tolist(),
        )


@kernel("void(f4[:, ::1], f4[:, :, ::1], f4[:, ::1], f4[:, ::1])")
def _centre(counts: Floats, sums: Floats, means: Floats, deviations: Floats) -> None:
    for n in range(len(sums)):
        for c in range(len(means)):
            for j in range(means.shape[1]):
                sums[n, c, j] = (sums[n, c, j] - counts[n, c] * means[c, j]) / deviations[c, j]
