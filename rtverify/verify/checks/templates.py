"""A member's own way of saying each digit, averaged from their takes by dynamic time warping."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rtverify.features.enhancer import BANDS
from rtverify.features.filterbank import cosine_transform
from rtverify.features.frontend import DELTA_REACH, Delay, Deltas
from rtverify.numeric.arrays import Arrays, Floats, Ints, single
from rtverify.numeric.dense import Dense, row_squares
from rtverify.numeric.jit import kernel
from rtverify.verify.parameters import PromptParameters
from rtverify.verify.speech import evenly

PEAK_LEAD = 12
LAG = PEAK_LEAD + DELTA_REACH


class TemplateFeatures:
    """The part of a stream's frames that says which sound each is, `LAG` frames late.

    Whatever is `floor_db` below the loudest frame up to `PEAK_LEAD` ahead is flattened, as
    noise would flatten it.
    """

    def __init__(self, cepstra: int, parameters: PromptParameters, peak: float = -np.inf) -> None:
        self._floor = np.float32(10 ** (-parameters.floor_db / 10))
        transform = cosine_transform(BANDS, cepstra)
        self._to_bands = Dense(transform.T)
        self._to_cepstra = Dense(transform[:, : parameters.cepstra])
        self._peak, self._deltas = np.float32(peak), Deltas()
        self._delay: Delay | None = None

    def __call__(self, mfcc: Floats) -> Floats:
        peak = np.maximum.accumulate(np.maximum(mfcc[:, 0], self._peak))
        self._peak = peak[-1]
        self._delay = self._delay or Delay(mfcc[:1].repeat(PEAK_LEAD, axis=0))
        mfcc = self._delay(mfcc)
        bands = self._to_bands(mfcc[:, : self._to_bands.inputs])
        bands -= (peak / np.float32(BANDS**0.5))[:, None]
        return self._deltas(self._to_cepstra(np.log(np.exp(bands) + self._floor)))


def features_of_take(mfcc: Floats, parameters: PromptParameters) -> Floats:
    held = np.concatenate([mfcc, mfcc[-1:].repeat(LAG, axis=0)])
    return TemplateFeatures(mfcc.shape[1] // 2, parameters, float(mfcc[:, 0].max()))(held)[LAG:]


@dataclass(frozen=True)
class DigitTemplates:
    """Digit d is `states[bounds[d] : bounds[d + 1]]`: a frame each, multiplied by `metric`.

    `metric` shrinks the directions in which takes of one digit differ from each other.
    """

    states: Floats
    bounds: Ints
    metric: Floats

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "DigitTemplates":
        return cls(
            single(arrays["states"]), arrays["bounds"].astype(np.int64), single(arrays["metric"])
        )

    def arrays(self) -> Arrays:
        return {"states": self.states, "bounds": self.bounds, "metric": self.metric}

    @classmethod
    def from_takes(
        cls, takes: Sequence[Sequence[Floats]], parameters: PromptParameters
    ) -> "DigitTemplates":
        """`takes[d]` holds MFCCs of shape (copies, frames, n): a take, then noisy copies of it."""
        takes = [[_trimmed_features(take, parameters) for take in digit] for digit in takes]
        spread = np.concatenate([take[0] for digit in takes for take in digit]).std(axis=0) + 1e-6
        means, residuals = zip(*(_average(digit, spread) for digit in takes), strict=True)
        residual = np.concatenate(residuals) / spread
        covariance = residual.T @ residual / len(residual)
        floor = parameters.shrinkage * np.trace(covariance) / len(spread) + 1e-3
        metric = (
            np.linalg.inv(np.linalg.cholesky(covariance + floor * np.eye(len(spread)))).T
            / spread[:, None]
        )
        means = tuple(
            mean[evenly(len(mean), round(parameters.state_share * len(mean)))] for mean in means
        )
        states = np.concatenate(means) @ metric
        # Distances are in units of the spread of all the member's digits, however well they fit.
        scale = np.sqrt(states.var(axis=0).sum())
        return cls(single(states / scale), np.cumsum([0, *map(len, means)]), single(metric / scale))


class Distances:
    """From each frame to each of some states."""

    def __init__(self, states: Floats) -> None:
        self._across = Dense(-2 * states.T, np.square(states).sum(axis=1))

    def __call__(self, frames: Floats) -> Floats:
        squares = self._across(frames) + row_squares(frames)[:, None]
        return single(np.sqrt(np.abs(squares, out=squares), out=squares))


def warp(template: Floats, take: Floats) -> tuple[Ints, float]:
    """The pairs of frames, shape (n, 2), that best match the two, and their mean distance."""
    path = np.empty((len(template) + len(take), 2), np.int64)
    costs = Distances(take)(template)
    path = path[: _warp(costs, path)]
    return path, float(costs[path[:, 0], path[:, 1]].mean())


def _trimmed_features(take: Floats, parameters: PromptParameters) -> Floats:
    cepstra = take[0, :, : take.shape[2] // 2]
    bands = cepstra @ cosine_transform(BANDS, cepstra.shape[1]).T
    level_db = np.logaddexp.reduce(bands, axis=1) * (10 / np.log(10))
    loud = np.flatnonzero(level_db > level_db.max() - parameters.take_floor_db)
    kept = slice(max(0, loud[0] - DELTA_REACH), loud[-1] + DELTA_REACH + 1)
    return np.stack([features_of_take(copy[kept], parameters) for copy in take])


def _average(takes: Sequence[Floats], spread: Floats) -> tuple[Floats, Floats]:
    """The takes' mean along the time axis of the one of middling length, and what is left over."""
    mean = sorted(takes, key=lambda take: take.shape[1])[len(takes) // 2][0]
    for _ in range(2):
        paths = [warp(mean / spread, take[0] / spread)[0] for take in takes]
        state = np.concatenate(
            [np.tile(path[:, 0], len(take)) for path, take in zip(paths, takes, strict=True)]
        )
        frames = np.concatenate(
            [copy[path[:, 1]] for path, take in zip(paths, takes, strict=True) for copy in take]
        )
        sums = np.zeros_like(mean)
        np.add.at(sums, state, frames)
        mean = single(sums / np.bincount(state)[:, None])
    return mean, frames - mean[state]


@kernel("i8(f4[:, ::1], i8[:, ::1])")
def _warp(costs: Floats, path: Ints) -> int:
    rows, columns = costs.shape
    total = np.empty((rows + 1, columns + 1), np.float32)
    total[:] = 1e30
    total[0, 0] = 0
    for i in range(rows):
        for j in range(columns):
            total[i + 1, j + 1] = costs[i, j] + min(total[i, j], total[i, j + 1], total[i + 1, j])
    i, j, length = rows, columns, 0
    while i > 0 and j > 0:
        path[length, 0], path[length, 1] = i - 1, j - 1
        length += 1
        both, up, left = total[i - 1, j - 1], total[i - 1, j], total[i, j - 1]
        i, j = (i - 1, j - 1) if both <= min(up, left) else (i - 1, j) if up <= left else (i, j - 1)
    return length
