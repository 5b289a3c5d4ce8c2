"""Zeroth- and first-order (Baum-Welch) statistics of speech under a UBM, as the speech comes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rtverify.models.gmm import Alignment, Gmm, accumulate
from rtverify.numeric.arrays import Floats
from rtverify.numeric.jit import kernel


class BaumWelch(NamedTuple):
    """A row for each session: shapes (sessions, components) and (sessions, components, dimensions).

    `first` is centred on the UBM's means, and in units of its standard deviations.
    """

    zeroth: Floats
    first: Floats


class RunningStatistics:
    """Of one growing stretch of speech. The result is the same whatever was asked for before."""

    def __init__(self, ubm: Gmm) -> None:
        self._ubm = ubm
        empty = np.zeros(len(ubm.weights), np.float32), np.zeros(ubm.means.shape, np.float32)
        self._raw = {0: empty}

    def up_to(self, counts: Sequence[int], frames: Floats, alignment: Alignment) -> BaumWelch:
        """For each of `counts`, those of the first so many `frames`."""
        zeroth = np.empty((len(counts), *self._ubm.weights.shape), np.float32)
        first = np.empty((len(counts), *self._ubm.means.shape), np.float32)
        for row, count in enumerate(counts):
            start = max(known for known in self._raw if known <= count)
            raw = self._raw[start][0].copy(), self._raw[start][1].copy()
            accumulate(frames[:count], start, alignment, *raw)
            self._raw[count] = zeroth[row], first[row] = raw
        _centre(zeroth, first, self._ubm.means.astype(np.float32, copy=False), self._ubm.deviations)
        return BaumWelch(zeroth, first)


@kernel("void(f4[:, ::1], f4[:, :, ::1], f4[:, ::1], f4[:, ::1])")
def _centre(zeroth: Floats, first: Floats, means: Floats, deviations: Floats) -> None:
    for n in range(len(first)):
        for c in range(len(means)):
            for j in range(means.shape[1]):
                first[n, c, j] = (first[n, c, j] - zeroth[n, c] * means[c, j]) / deviations[c, j]
