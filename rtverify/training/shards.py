"""A corpus as cached features, in shards that fit in memory one at a time."""

import functools
import hashlib
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from rtverify.audio import RATE
from rtverify.audio.corpus import CorpusFile
from rtverify.common.parallel import Report, ordered_map, silent
from rtverify.common.storage import replacing
from rtverify.errors import AudioError, ModelError
from rtverify.features.augmentation import Augmentation
from rtverify.features.frontend import FeatureConfig
from rtverify.numeric.arrays import Floats, Ints, pack, single, unpack

FORMAT = 1
SHARD_RECORDINGS = 40
USUAL_BYTES = 250_000
CHUNK_SECONDS = 5
COPIES = 4
"""Of each chunk: as recorded, on another microphone, and the rest at doors."""

LEAST_FRAMES = 50

R = TypeVar("R")
Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
"""Like `map`, wherever the work is done."""


class Shard(NamedTuple):
    """Segments of speech, and a number for the speaker of each."""

    segments: list[Floats]
    speaker: Ints

    @classmethod
    def load(cls, path: Path) -> "Shard":
        arrays = unpack(path.read_bytes(), str(path))
        return cls(
            np.split(single(arrays["frames"]), np.cumsum(arrays["lengths"]))[:-1], arrays["speaker"]
        )


@dataclass
class Shards:
    """Every pass over the corpus maps a job over the shards and adds up what it returns."""

    paths: list[Path] = field(default_factory=list)
    mapper: Mapper = ordered_map
    report: Report = silent
    frames: int = 0
    skipped: list[str] = field(default_factory=list)

    def total(self, stage: str, job: Callable[[Shard], tuple[Any, ...]]) -> tuple[Any, ...]:
        """The sums, in order of shard, so that they are the same wherever they were made."""
        sums: tuple[Any, ...] = ()
        for done, part in enumerate(self.mapper(functools.partial(_on_shard, job), self.paths)):
            sums = tuple(map(operator.add, sums, part)) if sums else part
            self.report(stage, done + 1, len(self.paths))
        return sums

    def extract(
        self,
        recordings: Sequence[CorpusFile],
        features: FeatureConfig,
        augmentation: Augmentation,
        seed: int,
        cache: Path,
    ) -> None:
        """Add the features of `recordings`, from `cache` where it has them."""
        cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        recipe = hashlib.sha256(repr((FORMAT, seed, features.parameters)).encode())
        for array in (*features.enhancer.layers, *augmentation.noises, *augmentation.rooms):
            recipe.update(array.tobytes())
        job = functools.partial(
            _extract, features, augmentation, seed, cache / recipe.hexdigest()[:16]
        )
        batches = list(_batches(recordings))
        for done, (path, frames, skipped) in enumerate(self.mapper(job, batches)):
            self.paths += [path] * bool(frames)
            self.frames += frames
            self.skipped += skipped
            self.report("Reading the corpus", done + 1, len(batches))


def chunks(samples: Floats) -> list[Floats]:
    """`samples` in stretches about as long as an attempt."""
    return np.array_split(samples, max(1, round(len(samples) / (CHUNK_SECONDS * RATE))))


def _on_shard(job: Callable[[Shard], R], path: Path) -> R:
    return job(Shard.load(path))


def _batches(recordings: Sequence[CorpusFile]) -> Iterator[list[CorpusFile]]:
    """A speaker's recordings stay together unless they fill a shard.

    A long one counts as several.
    """
    batch: list[CorpusFile] = []
    filled = 0
    for _, group in itertools.groupby(recordings, lambda recording: recording.speaker):
        sizes = {
            r: 1 + (r.path.stat().st_size // USUAL_BYTES if r.path.exists() else 0) for r in group
        }
        needed = sum(sizes.values())
        for recording, size in sizes.items():
            if batch and filled + max(size, needed) > SHARD_RECORDINGS:
                yield batch
                batch, filled = [], 0
            batch.append(recording)
            filled, needed = filled + size, 0
    yield batch


def _extract(
    features: FeatureConfig,
    augmentation: Augmentation,
    seed: int,
    stem: Path,
    batch: list[CorpusFile],
) -> tuple[Path, int, list[str]]:
    stamps = [(s.st_size, s.st_mtime_ns) for r in batch if r.path.exists() for s in [r.path.stat()]]
    path = Path(f"{stem}-{hashlib.sha256(repr((batch, stamps)).encode()).hexdigest()[:24]}.npz")
    try:
        arrays = unpack(path.read_bytes(), str(path))
    except (FileNotFoundError, ModelError):
        segments, speakers, skipped = [], [], []
        for number, (speaker, theirs) in enumerate(itertools.groupby(batch, lambda r: r.speaker)):
            random = np.random.default_rng([seed, *speaker.encode(errors="replace")])
            parts = []
            for recording in theirs:
                try:
                    parts += recording.read()
                except AudioError as error:
                    skipped.append(str(error))
            for chunk in chunks(np.concatenate(parts)) if parts else ():
                for frames in map(features.of, _copies(chunk, augmentation, random)):
                    if frames.speech.sum() >= LEAST_FRAMES:
                        segments.append(frames.features[frames.speech].astype(np.float16))
                        speakers.append(number)
        arrays = {
            "frames": np.concatenate(segments or [np.empty((0, 0), np.float16)]),
            "lengths": np.array([len(segment) for segment in segments], int),
            "speaker": np.array(speakers, int),
            "skipped": np.frombuffer("\0".join(skipped).encode(errors="replace"), np.uint8),
        }
        with replacing(path, 0o600) as draft:
            draft.write_bytes(pack(arrays))
    return (
        path,
        len(arrays["frames"]),
        list(filter(None, arrays["skipped"].tobytes().decode().split("\0"))),
    )


def _copies(
    chunk: Floats, augmentation: Augmentation, random: np.random.Generator
) -> Iterator[Floats]:
    if len(chunk) >= RATE // 2:
        yield chunk
        yield augmentation.elsewhere(chunk, random)
        for _ in range(COPIES - 2):
            yield augmentation.at_door(chunk, random)
