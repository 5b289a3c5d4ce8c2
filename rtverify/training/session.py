"""Learning the session model, by EM, from how each speaker's segments differ from each other."""

import numpy as np

from rtverify.models.baum_welch import BaumWelch
from rtverify.models.session import SessionModel
from rtverify.numeric.arrays import Floats, single
from rtverify.training.shards import Shard
from rtverify.verify.engines.gmm import GmmEngine

SPEAKER_RELEVANCE = 4.0
SHRINKAGE_SEGMENTS = 40.0


def first_guess(shape: tuple[int, ...], factors: int, random: np.random.Generator) -> SessionModel:
    wccn = np.tile(np.eye(shape[1], dtype=np.float32), (shape[0], 1, 1))
    return SessionModel(single(random.normal(0, 0.01, (*shape, factors))), wccn)


def statistics_of(engine: GmmEngine, shard: Shard) -> BaumWelch:
    """A row for each of the shard's segments."""
    rows = []
    for segment in shard.segments:
        accumulator = engine.accumulator()
        accumulator.add(segment)
        rows.append(accumulator.statistics())
    return BaumWelch(*map(np.concatenate, zip(*rows, strict=True)))


def expect(engine: GmmEngine, shard: Shard) -> tuple[Floats, ...]:
    """The E step: sums for `maximise`."""
    zeroth, first = statistics_of(engine, shard)
    for speaker in np.unique(shard.speaker):
        theirs = shard.speaker == speaker
        own = first[theirs].sum(axis=0) / (zeroth[theirs].sum(axis=0) + SPEAKER_RELEVANCE)[:, None]
        first[theirs] -= zeroth[theirs, :, None] * own
    factors, precision = engine.session.posterior(BaumWelch(zeroth, first))
    second = single(np.linalg.inv(precision) + factors[:, :, None] * factors[:, None])
    left = first - zeroth[..., None] * engine.session.shift(factors)
    left /= np.sqrt(zeroth + 0.5)[..., None]
    return (
        (zeroth.T @ second.reshape(len(second), -1)).reshape(-1, *second.shape[1:]),
        (first.reshape(len(first), -1).T @ factors).reshape(engine.session.eigenchannels.shape),
        second.sum(axis=0),
        np.array(len(second), float),
        left.transpose(1, 2, 0) @ left.transpose(1, 0, 2),
        (zeroth / (zeroth + 0.5)).sum(axis=0),
    )


def maximise(
    weighted: Floats,
    crossed: Floats,
    second: Floats,
    segments: Floats,
    scatter: Floats,
    seen: Floats,
) -> SessionModel:
    """The M step, with the minimum-divergence step that keeps the factors' prior standard."""
    ridge = np.eye(len(second)) * 1e-2
    eigenchannels = np.linalg.solve(weighted + ridge, crossed.transpose(0, 2, 1)).transpose(0, 2, 1)
    eigenchannels = eigenchannels @ np.linalg.cholesky(second / segments)
    identity = np.eye(scatter.shape[1])
    usual = np.trace(scatter.sum(axis=0)) / (seen.sum() * len(identity))
    covariance = (scatter / usual + SHRINKAGE_SEGMENTS * identity) / (seen + SHRINKAGE_SEGMENTS)[
        :, None, None
    ]
    values, vectors = np.linalg.eigh(covariance)
    wccn = (vectors / np.sqrt(values)[:, None]) @ vectors.transpose(0, 2, 1)
    return SessionModel(single(eigenchannels), single(wccn))
