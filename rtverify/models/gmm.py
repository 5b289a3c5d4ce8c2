"""Gaussian mixtures with diagonal covariances, scored in float32."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rtverify.numeric.arrays import Floats, Ints, single
from rtverify.numeric.dense import Dense
from rtverify.numeric.jit import kernel

SCORING_BEAM = 6.0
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
    """All that EM needs to know of some frames. Those of two sets of frames add up."""

    counts: Floats
    sums: Floats
    squares: Floats
    log_likelihood: float

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(
            self.counts + other.counts,
            self.sums + other.sums,
            self.squares + other.squares,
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
    def _quadratic(self) -> Dense:
        precisions = 1 / self.variances.astype(np.float64)
        constants = (self.means**2 * precisions + np.log(2 * np.pi * self.variances)).sum(axis=1)
        weights = np.hstack([self.means * precisions, -0.5 * precisions]).T
        return Dense(weights, np.log(self.weights) - 0.5 * constants)

    def joint(self, frames: Floats) -> Floats:
        """log p(frame, component), shape (frames, components)."""
        return self._quadratic(with_squares(frames))

    def align(self, frames: Floats, beam: float = SCORING_BEAM) -> Alignment:
        """A `beam` of 0 gives each frame wholly to its best component."""
        parts = []
        for at in range(0, max(len(frames), 1), _BLOCK):
            joint = self.joint(frames[at : at + _BLOCK])
            start, likelihood = np.zeros(len(joint) + 1, np.int64), np.empty(len(joint), np.float32)
            component, posterior = (
                np.empty(joint.size + 1, np.int32),
                np.empty(joint.size, np.float32),
            )
            _prune(joint, beam, start, component, posterior, likelihood)
            used = start[-1]
            parts.append(
                Alignment(start, component[:used].copy(), posterior[:used].copy(), likelihood)
            )
        return Alignment.join(parts)

    def statistics(self, frames: Floats, beam: float = TRAINING_BEAM) -> Statistics:
        size, dimensions = self.means.shape
        counts, sums, total = np.zeros(size), np.zeros((size, 2 * dimensions)), 0.0
        for at in range(0, len(frames), 20 * _BLOCK):  # float32 within a block, float64 across
            block = single(frames[at : at + 20 * _BLOCK])
            alignment = self.align(block, beam)
            block_counts, block_sums = weighted_sums(with_squares(block), alignment, size)
            counts += block_counts
            sums += block_sums
            total += float(alignment.log_likelihood.sum(dtype=np.float64))
        return Statistics(counts, sums[:, :dimensions], sums[:, dimensions:], total)


def with_squares(frames: Floats) -> Floats:
    both = np.empty((len(frames), 2 * frames.shape[1]), np.float32)
    _with_squares(single(frames), both)
    return both


def weighted_sums(frames: Floats, alignment: Alignment, components: int) -> tuple[Floats, Floats]:
    """Each component's share of the frames, and their sum. `alignment` may run past them."""
    _check(frames, alignment, components)
    counts, sums = (
        np.zeros(components, np.float32),
        np.zeros((components, frames.shape[1]), np.float32),
    )
    _add_frames(single(frames), *alignment[:3], counts, sums)
    return counts, sums


class LikelihoodRatio:
    """The running sum of log p(frame | target) - log p(frame | anti-model), by component.

    Both mixtures are adapted from one background model and keep its weights and variances, so they
    share its choice of each frame's components (Reynolds, Quatieri and Dunn 2000).
    """

    def __init__(self, target_means: Floats, anti_means: Floats, variances: Floats) -> None:
        if not target_means.shape == anti_means.shape == variances.shape:
            raise ValueError(f"means of shapes {target_means.shape} and {anti_means.shape} differ")
        self._models = single(target_means), single(anti_means), single(0.5 / variances)
        self.sums = np.zeros(len(variances), np.float32)
        self.frames = 0

    def advance(self, frames: Floats, alignment: Alignment) -> None:
        """Add those of `frames`, which are all so far, that have not yet been added."""
        _check(frames, alignment, len(self.sums))
        if frames.shape[1] != self._models[0].shape[1]:
            raise ValueError(f"frames of shape {frames.shape} do not fit the models")
        _add_ratios(frames, self.frames, *alignment[:3], *self._models, self.sums)
        self.frames = len(frames)

    def expected(self, means: Floats) -> Floats:
        """What a frame adds to each component on average, if frames are centred on `means`."""
        if means.shape != self._models[0].shape:
            raise ValueError(f"means of shape {means.shape} do not fit the models")
        sums = np.zeros(len(means), np.float32)
        _add_ratios(single(means), 0, *_one_each(len(means)), *self._models, sums)
        return sums


@functools.cache
def _one_each(size: int) -> tuple[Ints, Ints, Floats]:
    """The alignment that gives frame c wholly to component c."""
    return np.arange(size + 1), np.arange(size, dtype=np.int32), np.ones(size, np.float32)


def _check(frames: Floats, alignment: Alignment, components: int) -> None:
    if len(frames) >= len(alignment.start) or alignment.component.max(initial=0) >= components:
        raise ValueError(
            f"the alignment does not cover {len(frames)} frames and {components} components"
        )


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


@kernel("void(f4[:, ::1], i8[::1], i4[::1], f4[::1], f4[::1], f4[:, ::1])")
def _add_frames(
    frames: Floats, start: Ints, component: Ints, posterior: Floats, counts: Floats, sums: Floats
) -> None:
    for t in range(len(frames)):
        for i in range(start[t], start[t + 1]):
            c, share = np.uint64(component[i]), posterior[i]
            counts[c] += share
            for j in range(frames.shape[1]):
                sums[c, j] += share * frames[t, j]


@kernel(
    "void(f4[:, ::1], i8, i8[::1], i4[::1], f4[::1], f4[:, ::1], f4[:, ::1], f4[:, ::1], f4[::1])"
)
def _add_ratios(
    frames: Floats,
    first: int,
    start: Ints,
    component: Ints,
    posterior: Floats,
    target: Floats,
    anti: Floats,
    half_precision: Floats,
    sums: Floats,
) -> None:
    for t in range(first, len(frames)):
        for i in range(start[t], start[t + 1]):
            c, ratio = np.uint64(component[i]), np.float32(0)
            for j in range(frames.shape[1]):
                from_target, from_anti = frames[t, j] - target[c, j], frames[t, j] - anti[c, j]
                ratio += (
                    half_precision[c, j] * (from_anti - from_target) * (from_anti + from_target)
                )
            sums[c] += posterior[i] * ratio
