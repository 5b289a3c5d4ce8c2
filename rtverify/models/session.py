"""How the room, the microphone and the noise of one session shift a mixture's means.

A session moves them all together along a few directions (eigenchannels: Kenny, Boulianne, Ouellet
and Dumouchel 2007). What is left varies within each component, more in some directions than others.
"""

import functools
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import sposv

from rtverify.numeric.arrays import Floats, Ints, single
from rtverify.numeric.dense import Dense


@dataclass(frozen=True)
class SessionModel:
    """In units of each component's standard deviations.

    `directions` has shape (components, dimensions, factors). `whitening`, shape (components,
    dimensions, dimensions), is the symmetric inverse root of what is left's covariance.

    Everywhere, `counts` has shape (sessions, components), and `sums`, which are of centred frames,
    one more axis. A session's result is the same, bit for bit, whichever others come with it.
    """

    directions: Floats
    whitening: Floats

    def __post_init__(self) -> None:
        components, dimensions, factors = self.directions.shape
        if self.whitening.shape != (components, dimensions, dimensions) or not factors:
            raise ValueError(f"shapes {self.directions.shape} and {self.whitening.shape} differ")

    @functools.cached_property
    def _products(self) -> tuple[Dense, Dense, Dense]:
        factors = self.directions.shape[2]
        whitening = single(self.whitening)
        white = whitening @ single(self.directions)
        rows, columns = np.tril_indices(factors)  # the precision is symmetric: half is enough
        return (
            Dense((whitening @ white).reshape(-1, factors)),
            Dense(np.array([(w.T @ w)[rows, columns] for w in white]), single(rows == columns)),
            Dense(self.directions.reshape(-1, factors).T),
        )

    @functools.cached_property
    def _whiten(self) -> Dense:
        return Dense(self.whitening)

    @functools.cached_property
    def _place_in_triangle(self) -> Ints:
        rows, columns = np.tril_indices(factors := self.directions.shape[2])
        place = np.empty((factors, factors), int)
        place[rows, columns] = place[columns, rows] = np.arange(len(rows))
        return place

    def posterior(self, counts: Floats, sums: Floats) -> tuple[Floats, Floats]:
        """The mean and the precision of each session's factors."""
        project, precise, _ = self._products
        precisions = precise(counts).take(self._place_in_triangle, axis=1)
        pairs = zip(precisions, project(sums.reshape(len(sums), -1)), strict=True)
        return np.array([sposv(precision.T, vector)[1] for precision, vector in pairs]), precisions

    def shift(self, factors: Floats) -> Floats:
        """How far each session moves the means: shape (sessions, components, dimensions)."""
        return self._products[2](factors).reshape(len(factors), *self.directions.shape[:2])

    def whiten(self, sums: Floats, weights: Floats) -> Floats:
        """Each component's row of `sums`, whitened and multiplied by its one of `weights`."""
        white = self._whiten(sums.reshape(len(sums), -1)).reshape(sums.shape)
        white *= weights[..., None]
        return white
