"""How the room, the microphone and the noise of one session shift a mixture's means.

A session moves them all together along a few eigenchannels (Kenny, Boulianne, Ouellet and Dumouchel
2007). What is left varies within each component, and is evened out by within-class covariance
normalisation (WCCN: Hatch, Kajarekar and Stolcke 2006).
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import sposv

from rtverify.models.baum_welch import BaumWelch
from rtverify.numeric.arrays import Floats, Ints, single
from rtverify.numeric.dense import Dense


class SessionFactors(NamedTuple):
    """The posterior of each session's place along the eigenchannels."""

    mean: Floats
    precision: Floats


@dataclass(frozen=True)
class SessionModel:
    """In units of each component's standard deviations.

    `eigenchannels` has shape (components, dimensions, factors). `wccn`, shape (components,
    dimensions, dimensions), is the symmetric inverse root of what is left's covariance.

    A session's result is the same, bit for bit, whichever others come with it.
    """

    eigenchannels: Floats
    wccn: Floats

    def __post_init__(self) -> None:
        components, dimensions, factors = self.eigenchannels.shape
        if self.wccn.shape != (components, dimensions, dimensions) or not factors:
            raise ValueError(f"shapes {self.eigenchannels.shape} and {self.wccn.shape} differ")

    @functools.cached_property
    def _products(self) -> tuple[Dense, Dense, Dense]:
        factors = self.eigenchannels.shape[2]
        wccn = single(self.wccn)
        white = wccn @ single(self.eigenchannels)
        rows, columns = np.tril_indices(factors)  # the precision is symmetric: half is enough
        return (
            Dense((wccn @ white).reshape(-1, factors)),
            Dense(np.array([(w.T @ w)[rows, columns] for w in white]), single(rows == columns)),
            Dense(self.eigenchannels.reshape(-1, factors).T),
        )

    @functools.cached_property
    def _whiten(self) -> Dense:
        return Dense(self.wccn)

    @functools.cached_property
    def _place_in_triangle(self) -> Ints:
        rows, columns = np.tril_indices(factors := self.eigenchannels.shape[2])
        place = np.empty((factors, factors), int)
        place[rows, columns] = place[columns, rows] = np.arange(len(rows))
        return place

    def posterior(self, statistics: BaumWelch) -> SessionFactors:
        project, precise, _ = self._products
        precisions = precise(statistics.zeroth).take(self._place_in_triangle, axis=1)
        projected = project(statistics.first.reshape(len(precisions), -1))
        pairs = zip(precisions, projected, strict=True)
        means = [sposv(precision.T, vector)[1] for precision, vector in pairs]
        return SessionFactors(np.array(means), precisions)

    def shift(self, factors: Floats) -> Floats:
        """How far each session moves the means: shape (sessions, components, dimensions)."""
        return self._products[2](factors).reshape(len(factors), *self.eigenchannels.shape[:2])

    def whiten(self, first: Floats, weights: Floats) -> Floats:
        """Each component's `first`-order statistics, through WCCN and times its weight."""
        white = self._whiten(first.reshape(len(first), -1)).reshape(first.shape)
        white *= weights[..., None]
        return white
