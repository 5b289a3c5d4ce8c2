"""Learning the session model, by EM, from how each speaker's pieces differ from each other."""

import numpy as np

from rtverify.models.session import SessionModel
from rtverify.numeric.arrays import Floats, single
from rtverify.training.shards import Shard
from rtverify.verify.engines.gmm import GmmEngine

SPEAKER_RELEVANCE = 4.0
SHRINKAGE_PIECES = 40.0


def first_guess(shape: tuple[int, ...], factors: int, random: np.random.Generator) -> SessionModel:
    whitening = np.tile(np.eye(shape[1], dtype=np.float32), (shape[0], 1, 1))
    return SessionModel(single(random.normal(0, 0.01, (*shape, factors))), whitening)


def centred_sums(engine: GmmEngine, shard: Shard) -> tuple[Floats, Floats]:
    both = []
    for piece in shard.pieces:
        stream = engine.stream()
        stream.add(piece)
        both.append(stream.centred_sums([len(piece)]))
    return np.concatenate([counts for counts, _ in both]), np.concatenate(
        [sums for _, sums in both]
    )


def expect(engine: GmmEngine, shard: Shard) -> tuple[Floats, ...]:
    """The E step: sums for `maximise`."""
    counts, sums = centred_sums(engine, shard)
    for speaker in np.unique(shard.speaker):
        theirs = shard.speaker == speaker
        own = sums[theirs].sum(axis=0) / (counts[theirs].sum(axis=0) + SPEAKER_RELEVANCE)[:, None]
        sums[theirs] -= counts[theirs, :, None] * own
    factors, precision = engine.session.posterior(counts, sums)
    second = single(np.linalg.inv(precision) + factors[:, :, None] * factors[:, None])
    left = (sums - counts[..., None] * engine.session.shift(factors)) / np.sqrt(counts + 0.5)[
        ..., None
    ]
    return (
        (counts.T @ second.reshape(len(second), -1)).reshape(-1, *second.shape[1:]),
        (sums.reshape(len(sums), -1).T @ factors).reshape(engine.session.directions.shape),
        second.sum(axis=0),
        np.array(len(second), float),
        left.transpose(1, 2, 0) @ left.transpose(1, 0, 2),
        (counts / (counts + 0.5)).sum(axis=0),
    )


def maximise(
    weighted: Floats, crossed: Floats, second: Floats, pieces: Floats, scatter: Floats, seen: Floats
) -> SessionModel:
    """The M step, with the minimum-divergence step that keeps the factors' prior standard."""
    ridge = np.eye(len(second)) * 1e-2
    directions = np.linalg.solve(weighted + ridge, crossed.transpose(0, 2, 1)).transpose(0, 2, 1)
    directions = directions @ np.linalg.cholesky(second / pieces)
    identity = np.eye(scatter.shape[1])
    usual = np.trace(scatter.sum(axis=0)) / (seen.sum() * len(identity))
    covariance = (scatter / usual + SHRINKAGE_PIECES * identity) / (seen + SHRINKAGE_PIECES)[
        :, None, None
    ]
    values, vectors = np.linalg.eigh(covariance)
    whitening = (vectors / np.sqrt(values)[:, None]) @ vectors.transpose(0, 2, 1)
    return SessionModel(single(directions), single(whitening))
