"""Gaussian mixtures with diagonal covariances, scored in float32."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rtverify.numeric.arrays import Floats, Ints, single
from rtverify.numeric.dense import Dense
from rtverify.numeric.jit import kernel

TRAINING_BEAM = 12.0
"""A component this many nats below a frame's best one is taken to have no share in it."""

_BLOCK = 240


class Alignment(NamedTuple):
    """Each frame's likely components: frame t has entries `start[t]` to `start[t + 1]`."""

    start: Ints
    component: Ints
    posterior: Floats
    log_likelihood: Floats

    @staticmethod
    def join(parts: "list[Alignment]") -> "Alignment":
        if len(parts) == 1:
            return parts[0]
        offsets = np.cumsum([0, *(len(part.component) for part in parts)])
        start = [part.start[:-1] + offset for part, offset in zip(parts, offsets, strict=False)]
        rest = (np.concatenate([part[field] for part in parts]) for field in (1, 2, 3))
        return Alignment(np.concatenate([*start, offsets[-1:]]), *rest)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Statistics:
    """The zeroth-, first- and second-order statistics that EM needs. Two sets of them add up."""

    zeroth: Floats
    first: Floats
    second: Floats
    log_likelihood: float

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(
            self.zeroth + other.zeroth,
            self.first + other.first,
            self.second + other.second,
            self.log_likelihood + other.log_likelihood,
        )


@dataclass(frozen=True)
class Gmm:
    """`weights` has shape (components,); `means` and `variances`, (components, dimensions)."""

    weights: Floats
    means: Floats
    variances: Floats

    def __post_init__(self) -> None:
        shapes = self.weights.shape, self.means.shape, self.variances.shape
        if self.means.ndim != 2 or shapes != (self.means.shape[:1], *[self.means.shape] * 2):
            raise ValueError(f"weights, means and variances do not match: shapes {shapes}")
        if not ((self.weights > 0).all() and (self.variances > 0).all()):
            raise ValueError("weights and variances must be above zero")

    @functools.cached_property
    def deviations(self) -> Floats:
        return single(np.sqrt(self.variances))

    @functools.cached_property
    def half_precisions(self) -> Floats:
        return single(0.5 / self.variances)

    @functools.cached_property
    def log_peaks(self) -> Floats:
        """log p(frame, component) for a frame at that component's mean."""
        return single(np.log(self.weights) - 0.5 * np.log(2 * np.pi * self.variances).sum(axis=1))

    @functools.cached_property
    def _quadratic(self) -> Dense:
        precisions = 1 / self.variances.astype(np.float64)
        constants = (self.means**2 * precisions + np.log(2 * np.pi * self.variances)).sum(axis=1)
        weights = np.hstack([self.means * precisions, -0.5 * precisions]).T
        return Dense(weights, np.log(self.weights) - 0.5 * constants)

    def joint(self, frames: Floats) -> Floats:
        """log p(frame, component), shape (frames, components)."""
        return self._quadratic(with_squares(frames))

    def align(self, frames: Floats, beam: float) -> Alignment:
        """A `beam` of 0 gives each frame wholly to its best component."""
        parts = []
        for at in range(0, max(len(frames), 1), _BLOCK):
            joint = self.joint(frames[at : at + _BLOCK])
            start, likelihood = np.zeros(len(joint) + 1, np.int64), np.empty(len(joint), np.float32)
            component = np.empty(joint.size + 1, np.int32)
            posterior = np.empty(joint.size, np.float32)
            _prune(joint, beam, start, component, posterior, likelihood)
            used = start[-1]
            parts.append(
                Alignment(start, component[:used].copy(), posterior[:used].copy(), likelihood)
            )
        return Alignment.join(parts)

    def statistics(self, frames: Floats, beam: float = TRAINING_BEAM) -> Statistics:
        size, dimensions = self.means.shape
        zeroth, moments, total = np.zeros(size), np.zeros((size, 2 * dimensions)), 0.0
        for at in range(0, len(frames), 20 * _BLOCK):  # float32 within a block, float64 across
            block = single(frames[at : at + 20 * _BLOCK])
            alignment = self.align(block, beam)
            block_zeroth, block_moments = (np.zeros_like(x, np.float32) for x in (zeroth, moments))
            accumulate(with_squares(block), 0, alignment, block_zeroth, block_moments)
            zeroth += block_zeroth
            moments += block_moments
            total += float(alignment.log_likelihood.sum(dtype=np.float64))
        return Statistics(zeroth, moments[:, :dimensions], moments[:, dimensions:], total)


def with_squares(frames: Floats) -> Floats:
    both = np.empty((len(frames), 2 * frames.shape[1]), np.float32)
    _with_squares(single(frames), both)
    return both


def accumulate(
    frames: Floats, start: int, alignment: Alignment, zeroth: Floats, first: Floats
) -> None:
    """Add the frames from `start` on to both statistics. `alignment` may run past them."""
    if first.shape != (len(zeroth), frames.shape[1]) or len(frames) >= len(alignment.start):
        raise ValueError(f"frames of shape {frames.shape} fit neither {first.shape} nor alignment")
    _add_frames(single(frames), start, *alignment[:3], zeroth, first)


@kernel("void(f4[:, ::1], f4[:, ::1])")
def _with_squares(frames: Floats, both: Floats) -> None:
    size = frames.shape[1]
    for t in range(len(frames)):
        x, plain, squared = frames[t], both[t, :size], both[t, size:]
        for j in range(size):
            plain[j] = x[j]
            squared[j] = x[j] * x[j]


@kernel("void(f4[:, ::1], f4, i8[::1], i4[::1], f4[::1], f4[::1])")
def _prune(
    joint: Floats, beam: float, start: Ints, component: Ints, posterior: Floats, likelihood: Floats
) -> None:
    # A maximum of floats does not vectorise while NaN is possible. One of integers does, and
    # flipping a negative float's lower bits puts floats and their bits in the same order.
    bits, cell = joint.view(np.int32), np.empty(1, np.int32)
    as_float = cell.view(np.float32)
    end = np.uint64(0)
    for t in range(len(joint)):
        row, top = joint[t], np.int32(-(2**31))
        for c in range(len(row)):
            top = max(top, np.int32(bits[t, c] ^ ((bits[t, c] >> 31) & 0x7FFFFFFF)))
        cell[0] = top ^ ((top >> 31) & 0x7FFFFFFF)
        best, first = as_float[0], end
        least = best - beam
        for c in range(len(row)):
            component[end] = c
            end += np.uint64(row[c] >= least)
        total = np.float32(0)
        for i in range(first, end):
            posterior[i] = np.exp(row[component[i]] - best)
            total += posterior[i]
        for i in range(first, end):
            posterior[i] /= total
        start[t + 1], likelihood[t] = end, best + np.log(total)


@kernel("void(f4[:, ::1], i8, i8[::1], i4[::1], f4[::1], f4[::1], f4[:, ::1])")
def _add_frames(
    frames: Floats,
    first_frame: int,
    start: Ints,
    component: Ints,
    posterior: Floats,
    zeroth: Floats,
    first: Floats,
) -> None:
    for t in range(first_frame, len(frames)):
        for i in range(start[t], start[t + 1]):
            c, share = np.uint64(component[i]), posterior[i]
            if c < len(zeroth):
                zeroth[c] += share
                for j in range(frames.shape[1]):
                    first[c, j] += share * frames[t, j]
