"""Learning a cohort by subspace iteration (Halko, Martinsson and Tropp 2011), a shard at a time."""

import functools
from collections.abc import Callable

import numpy as np

from rtverify.models.cohort import Cohort
from rtverify.numeric.arrays import Floats, single
from rtverify.training.shards import Shard, Shards

SPARE_DIRECTIONS = 32


def fit_cohort(
    shards: Shards,
    vectors: Callable[[Shard], Floats],
    dimensions: int,
    directions: int,
    random: np.random.Generator,
) -> Cohort:
    """`vectors` gives a unit vector for each of a shard's segments."""
    width = dimensions if dimensions <= 1024 else directions + SPARE_DIRECTIONS
    passes = 1 if width == dimensions else 3
    product = random.normal(size=(dimensions, width))
    for number in range(passes):
        basis = single(np.linalg.qr(product)[0])
        job = functools.partial(_sums, vectors, basis)
        count, total, scattered = shards.total(f"Cohort, pass {number + 1} of {passes}", job)
        mean = total / count
        product = scattered / count - np.outer(mean, mean @ basis)
    values, rotation = np.linalg.eigh(basis.T @ product)
    keep = max(1, min(directions, dimensions // 2, count // 8))
    values, rotation = values[-keep:], rotation[:, -keep:]
    residual = float((1 - mean @ mean - values.sum()) / (dimensions - keep))
    return Cohort(
        single(mean), single(basis @ rotation), np.maximum(values / residual - 1, 0), residual
    )


def _sums(
    vectors: Callable[[Shard], Floats], basis: Floats, shard: Shard
) -> tuple[int, Floats, Floats]:
    rows = vectors(shard)
    return (
        len(rows),
        rows.sum(axis=0, dtype=np.float64),
        (rows.T @ (rows @ basis)).astype(np.float64),
    )
