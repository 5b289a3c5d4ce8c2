"""Training each kind of engine from shards, in steps that survive an interruption."""

import functools
import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from rtverify.common.storage import replacing
from rtverify.errors import ModelError, RtverifyError
from rtverify.features.cmn import OnlineCmn
from rtverify.models.cohort import Cohort
from rtverify.models.gaussian import Gaussian, moments
from rtverify.models.gmm import Gmm, Statistics
from rtverify.models.session import SessionModel
from rtverify.numeric.arrays import Arrays, Floats, pack, single, unit, unpack
from rtverify.training import em, session
from rtverify.training.cohort import fit_cohort
from rtverify.training.shards import Shard, Shards
from rtverify.verify.engines import Engine
from rtverify.verify.engines.classical import GaussianEngine, VqEngine
from rtverify.verify.engines.gmm import GmmEngine
from rtverify.verify.parameters import DEFAULTS

LEAST_FRAMES_A_COMPONENT = 50
MOST_SPLITTING_FRAMES = 200_000
SESSION_ITERATIONS = 4
COHORT_DIRECTIONS = 64
SEGMENTS_A_FACTOR = 15

NewCmn = Callable[[], OnlineCmn]


@dataclass(frozen=True)
class Recipe:
    kind: Literal["gmm", "vq", "gaussian"] = "gmm"
    components: int = 256
    cepstra: int = 20
    factors: int = 64
    distortion: Literal["euclidean", "mahalanobis"] = "mahalanobis"
    iterations: int = 6
    seed: int = 0


class Trainer:
    """Each step's result is kept beside the shards until the last is done."""

    def __init__(self, recipe: Recipe, shards: Shards) -> None:
        least = LEAST_FRAMES_A_COMPONENT * max(recipe.components * (recipe.kind != "gaussian"), 20)
        if shards.frames < least:
            raise RtverifyError(
                f"this model needs {least} frames of speech and the corpus gives {shards.frames}:"
                " add speech, or lower --components"
            )
        self._recipe, self._shards = recipe, shards
        self._parameters = DEFAULTS[recipe.kind].engine
        run = hashlib.sha256(repr((recipe, shards.paths)).encode()).hexdigest()[:24]
        self._stem = shards.paths[0].with_name(f"step-{run}")
        self._kept: list[Path] = []

    def train(self) -> Engine[Any]:
        recipe, shards = self._recipe, self._shards
        segments, sums = shards.total("Measuring the corpus", _raw_moments)
        prior = single(sums[0, 1 : recipe.cepstra + 1] / sums[0, 0])
        identity = np.eye(2 * recipe.cepstra, dtype=np.float32)
        engine: Engine[Any]
        if recipe.kind == "gmm":
            engine = self._compensated(prior, self._mixture(prior, None), segments)
        else:
            cmn = self._cmn(prior)
            (sums,) = shards.total("Measuring the frames", functools.partial(_moments, cmn))
            whole = Gaussian.from_moments(sums)
            if recipe.kind == "gaussian":
                engine = GaussianEngine(
                    self._parameters, prior, identity, (sums / sums[0, 0]).ravel()
                )
            else:
                plain = identity / np.sqrt(np.diag(whole.covariance).mean())
                transform = single(whole.whitening if recipe.distortion == "mahalanobis" else plain)
                codewords = self._mixture(prior, transform).means
                engine = VqEngine(self._parameters, prior, transform, codewords.ravel())
        for path in self._kept:
            path.unlink(missing_ok=True)
        return engine

    def _cmn(self, prior: Floats) -> NewCmn:
        return functools.partial(OnlineCmn, prior, self._parameters.cmn_prior_frames)

    def _step(self, work: Callable[[np.random.Generator], Arrays]) -> Arrays:
        path = Path(f"{self._stem}-{len(self._kept)}.npz")
        self._kept.append(path)
        try:
            return unpack(path.read_bytes(), str(path))
        except (FileNotFoundError, ModelError):
            arrays = work(np.random.default_rng([self._recipe.seed, len(self._kept)]))
        with replacing(path, 0o600) as draft:
            draft.write_bytes(pack(arrays))
        return arrays

    def _mixture(self, prior: Floats, transform: Floats | None) -> Gmm:
        """With a `transform`, a codebook of the transformed frames."""
        recipe, shards, hard = self._recipe, self._shards, transform is not None
        frames_of = functools.partial(_frames, self._cmn(prior), transform)

        def begin(random: np.random.Generator) -> Arrays:
            stride = -(-shards.frames // max(MOST_SPLITTING_FRAMES, 100 * recipe.components))
            (parts,) = shards.total(
                "Sampling frames", functools.partial(_thinned, frames_of, stride)
            )
            frames = random.permutation(np.concatenate(parts))
            report = functools.partial(_report_size, shards, recipe.components)
            return _fields(
                em.split_up(frames, recipe.components, random, hard=hard, on_size=report)
            )

        def improve(model: Gmm, stage: str, random: np.random.Generator) -> Arrays:
            (statistics,) = shards.total(
                stage, functools.partial(_statistics, frames_of, model, hard)
            )
            return _fields(em.maximise(statistics, recipe.components, random, hard=hard))

        model = Gmm(**self._step(begin))
        for number in range(recipe.iterations):
            stage = f"{'k-means' if hard else 'EM'}, pass {number + 1} of {recipe.iterations}"
            model = Gmm(**self._step(functools.partial(improve, model, stage)))
        return Gmm(single(model.weights), single(model.means), single(model.variances))

    def _compensated(self, prior: Floats, ubm: Gmm, segments: int) -> GmmEngine:
        size = ubm.means.size
        factors = max(1, min(self._recipe.factors, segments // SEGMENTS_A_FACTOR, size // 8))

        def engine_with(model: SessionModel) -> GmmEngine:
            return GmmEngine(self._parameters, prior, ubm, model, Cohort.empty(size))

        def improve(model: SessionModel, stage: str, _: np.random.Generator) -> Arrays:
            sums = self._shards.total(stage, functools.partial(session.expect, engine_with(model)))
            return _fields(session.maximise(*sums))

        random = np.random.default_rng(self._recipe.seed)
        model = session.first_guess(ubm.means.shape, factors, random)
        for number in range(SESSION_ITERATIONS):
            stage = f"Session factors, pass {number + 1} of {SESSION_ITERATIONS}"
            model = SessionModel(**self._step(functools.partial(improve, model, stage)))
        vectors = functools.partial(_supervectors, engine_with(model))
        cohort = fit_cohort(self._shards, vectors, size, COHORT_DIRECTIONS, random)
        arrays = GmmEngine(self._parameters, prior, ubm, model, cohort).arrays()
        return GmmEngine.from_arrays(self._parameters, arrays)  # as it will be read back


def _fields(model: Gmm | SessionModel) -> Arrays:
    return {name: getattr(model, name) for name in model.__dataclass_fields__}


def _report_size(shards: Shards, size: int, now: int) -> None:
    shards.report("Splitting", now, size)


def _frames(cmn: NewCmn, transform: Floats | None, shard: Shard) -> Floats:
    frames = np.concatenate([cmn()(segment) for segment in shard.segments])
    return frames if transform is None else frames @ transform


def _raw_moments(shard: Shard) -> tuple[int, Floats]:
    return len(shard.segments), moments(np.concatenate(shard.segments))


def _moments(cmn: NewCmn, shard: Shard) -> tuple[Floats]:
    return (moments(_frames(cmn, None, shard)),)


def _thinned(
    frames_of: Callable[[Shard], Floats], stride: int, shard: Shard
) -> tuple[list[Floats]]:
    return ([frames_of(shard)[::stride].copy()],)


def _statistics(
    frames_of: Callable[[Shard], Floats], model: Gmm, hard: bool, shard: Shard
) -> tuple[Statistics]:
    return (model.statistics(frames_of(shard), em.beam(hard)),)


def _supervectors(engine: GmmEngine, shard: Shard) -> Floats:
    return unit(engine.supervectors(engine.compensate(session.statistics_of(engine, shard))))
