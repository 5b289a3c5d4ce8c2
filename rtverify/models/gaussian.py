"""One Gaussian with a full covariance, and its quadratic discriminant."""

import functools
from dataclasses import dataclass

import numpy as np

from rtverify.numeric.arrays import Floats
from rtverify.numeric.dense import Dense


def moments(frames: Floats) -> Floats:
    """The sum of z z' over z = (1, frame): the count, the sum and the scatter in one matrix."""
    extended = np.column_stack([np.ones(len(frames)), frames])
    return np.asarray(extended.T @ extended)


@dataclass(frozen=True)
class Gaussian:
    mean: Floats
    covariance: Floats

    @classmethod
    def from_moments(cls, moments: Floats) -> "Gaussian":
        average = moments.astype(np.float64) / moments[0, 0]
        mean = average[0, 1:]
        return cls(mean, average[1:, 1:] - np.outer(mean, mean))

    @functools.cached_property
    def whitening(self) -> Floats:
        """W such that (frame - mean) @ W has unit covariance."""
        return np.linalg.inv(np.linalg.cholesky(self.covariance)).T

    @functools.cached_property
    def _peak(self) -> float:
        return float(np.log(np.diag(self.whitening)).sum() - len(self.mean) / 2 * np.log(2 * np.pi))

    @functools.cached_property
    def whiten(self) -> Dense:
        return Dense(self.whitening, -self.mean @ self.whitening)

    def discriminant(self, frames: Floats) -> Floats:
        """Each frame's log-likelihood."""
        return np.asarray(self._peak - 0.5 * np.square(self.whiten(frames)).sum(axis=1))
