"""What an engine makes of one person's enrolment speech."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rtverify.audio import RATE
from rtverify.features import noises
from rtverify.features.augmentation import Augmentation, in_room, mixed
from rtverify.features.frontend import Features, Frames
from rtverify.numeric.arrays import Flags, Floats, single
from rtverify.verify.engines import Engine

PIECE_FRAMES = 300
LEAST_PIECES = 3
SAMPLES_KEPT = 8
GROWTH = 0.4
"""A member's score grows with about this power of how much speech their model was made from."""

NOISE_STRETCH = 5 * RATE // 2
NOISY_SNR_DB = (8, 18)


class Segment(NamedTuple):
    """A few seconds of enrolment speech: its features as heard, then those of its noisy copies."""

    copies: list[Floats]
    digits: bool


def hear_with_copies(features: Features, samples: Floats, copies: int) -> list[Frames]:
    """The frames of `samples`, then those of noisy copies: a door is noisier than an enrolment."""
    random = np.random.default_rng(0)
    heard = [features.of(samples)]
    for copy in range(copies):
        stretches = []
        for stretch in np.array_split(samples, max(1, len(samples) // NOISE_STRETCH)):
            sound = in_room(stretch, Augmentation().room(random)) if copy % 2 else stretch
            stretches.append(
                mixed(sound, noises.rumble(len(sound), random), random.uniform(*NOISY_SNR_DB))
            )
        heard.append(features.of(np.concatenate(stretches)))
    return heard


def cut_into_passages(heard: Sequence[Frames], *, digits: bool) -> list[Segment]:
    """Each is about as long as an attempt."""
    spoken = np.flatnonzero(heard[0].speech)
    count = min(max(LEAST_PIECES, round(len(spoken) / PIECE_FRAMES)), max(1, len(spoken) // 50))
    segments = []
    for rows in np.array_split(spoken, count):
        copies = (frames.select(slice(rows[0], rows[-1] + 1)) for frames in heard)
        # As they will be stored, so that a voiceprint made again from storage is the same.
        kept = [single(copy.features[copy.speech].astype(np.float16)) for copy in copies]
        segments.append(Segment([copy for copy in kept if 2 * len(copy) >= len(rows)], digits))
    return segments


def evenly(count: int, most: int) -> list[int]:
    """At most `most` of `count` places, from first to last."""
    return [round(at) for at in np.linspace(0, count - 1, min(count, most)).tolist()]


@dataclass(frozen=True)
class Voice:
    """`samples` are of some of their segments, and `digits` says which of those are of digits.

    `own` is each one's score under a model made without it.
    """

    model: Floats
    samples: Floats
    own: Floats
    digits: Flags

    @classmethod
    def of(cls, engine: Engine[Any], segments: Sequence[Segment]) -> "Voice":
        pieces = [[engine.describe(copy) for copy in segment.copies] for segment in segments]
        statistics = np.array(
            [np.sum([piece.statistics for piece in copies], axis=0) for copies in pieces]
        )
        total = statistics.sum(axis=0)
        kept = evenly(len(segments), SAMPLES_KEPT)
        samples = single(np.array([pieces[at][0].sample for at in kept], np.float16))  # as stored
        rest = [
            np.delete(statistics, at, axis=0).sum(axis=0) if len(pieces) > 1 else total
            for at in kept
        ]
        own = np.diag(engine.scores(np.array([engine.model(others) for others in rest]), samples))
        whole = (len(pieces) / max(len(pieces) - 1, 1)) ** GROWTH
        return cls(
            engine.model(total),
            samples,
            single(own * whole),
            np.array([segments[at].digits for at in kept]),
        )
