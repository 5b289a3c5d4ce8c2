"""Where other people's speech lies among an engine's vectors, for normalising scores."""

import functools
from dataclasses import dataclass

import numpy as np

from rtverify.numeric.arrays import Arrays, Floats, single, unit
from rtverify.numeric.dense import Dense, row_squares


@dataclass(frozen=True)
class Cohort:
    """The cohort's mean; and its variance, which is `residual` but for more along `directions`.

    `directions`, shape (dimensions, n), are orthonormal. `excess` is what each adds, in residuals.

    Soft nuisance attribute projection (NAP) shrinks each direction by `nap_power` of its share of
    the variance, where a half would whiten. In a spread, the directions count `emphasis` times as
    much as the rest, which is mostly chance.
    """

    mean: Floats
    directions: Floats
    excess: Floats
    residual: float
    nap_power: float = 0.0
    emphasis: float = 1.0

    def __post_init__(self) -> None:
        if (
            self.directions.shape != (*self.mean.shape, *self.excess.shape)
            or self.directions.ndim != 2
        ):
            raise ValueError(f"a cohort cannot have directions of shape {self.directions.shape}")
        if self.residual <= 0 or self.excess.min() < 0:
            raise ValueError("a cohort's variances must be above zero")

    @classmethod
    def empty(cls, dimensions: int) -> "Cohort":
        """Scores of unit vectors that this one has normalised are plain cosines."""
        return cls(np.zeros(dimensions, np.float32), np.eye(dimensions, 1), np.zeros(1), 1.0)

    @classmethod
    def from_arrays(cls, arrays: Arrays, nap_power: float, emphasis: float) -> "Cohort":
        mean, excess = single(arrays["cohort_mean"]), single(arrays["cohort_excess"])
        directions, residual = arrays["cohort_directions"], float(arrays["cohort_residual"])
        return cls(mean, directions, excess, residual, nap_power, emphasis)

    def arrays(self) -> Arrays:
        return {
            "cohort_mean": single(self.mean),
            "cohort_directions": self.directions.astype(np.float16),
            "cohort_excess": single(self.excess),
            "cohort_residual": np.array(self.residual),
        }

    @functools.cached_property
    def _along(self) -> Dense:
        return Dense(self.directions)

    @functools.cached_property
    def _lost(self) -> Dense:
        return Dense((self.directions * (1 - (1 + self.excess) ** -self.nap_power)).T)

    @functools.cached_property
    def _extra(self) -> Floats:
        return single(
            (1 + self.excess) ** (-2 * self.nap_power) * (1 + self.emphasis * self.excess) - 1
        )

    def soft_nap(self, centred: Floats) -> Floats:
        """Rows with less of the ways in which everybody differs, which a session also moves."""
        return centred - self._lost(self._along(centred))

    def spread(self, centred: Floats) -> Floats:
        """In proportion to the standard deviation of each row's scores against the cohort."""
        along = np.square(self._along(centred)) * self._extra
        variance = row_squares(centred) + along.sum(axis=1)
        return single(np.sqrt(np.maximum(variance * self.residual**0.5, 1e-20)))

    def zt_norm(self, vectors: Floats) -> Floats:
        """Rows whose product is a score on which the cohort has mean 0 and about variance 1.

        Doing so to a model is Z-norm, and to an attempt T-norm (Auckenthaler, Carey and
        Lloyd-Thomas 2000). The length of a row does not matter.
        """
        centred = unit(vectors) - self.mean
        return single(self.soft_nap(centred) / self.spread(centred)[:, None])

    def draw(self, count: int, random: np.random.Generator) -> Floats:
        """Normalised rows like the cohort's own."""
        along = random.normal(size=(count, len(self.excess))) * np.sqrt(self.excess)
        scatter = random.normal(size=(count, len(self.mean))) + along @ self.directions.T
        return self.zt_norm(self.mean + np.sqrt(self.residual) * scatter)
