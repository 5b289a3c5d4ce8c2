"""What kind of sound some frames are, whoever made it."""

from typing import NamedTuple

import numpy as np

from rtverify.features.enhancer import BANDS
from rtverify.features.frontend import Frames
from rtverify.numeric.arrays import Flags, Floats, single
from rtverify.numeric.jit import kernel

NARROW_BAND_DB = -38.0
"""Chosen on the dev tests, between their dullest microphones and the same speech at 8 kHz."""

_HIGH_BANDS = slice(33, 38)  # 4.5 to 7 kHz
_SHAPE_CEPSTRA = 5


class Speechiness(NamedTuple):
    """Odd frames of noise or music pass for speech, but barely, and they are all alike.

    `odds` are the mean log odds of speech, and `variety` how much the spectrum's shape changes.
    """

    odds: float
    variety: float


def speechiness(frames: Frames, count: int) -> Speechiness:
    """Of the first `count` frames that passed for speech."""
    if frames.mfcc.shape[1] <= _SHAPE_CEPSTRA:
        raise ValueError(f"frames of shape {frames.mfcc.shape} have too few cepstra")
    return Speechiness(*_measure(frames.speech, single(frames.odds), single(frames.mfcc), count))


def noise_nats(frames: Frames) -> float:
    """How far the enhancer turned speech down: about 0.2 when clean, and 0.5 at 15 dB SNR."""
    heard, cleaned = frames.energies[frames.speech], frames.mfcc[frames.speech, 0]
    return float(heard.mean() - cleaned.mean() / np.sqrt(BANDS))


def is_narrow_band(frames: Frames, count: int | None = None) -> bool:
    """Whether the first `count` frames of speech have next to nothing above 4 kHz."""
    spectrum = np.exp(frames.energies[frames.speech][:count]).mean(axis=0)
    return bool(spectrum[_HIGH_BANDS].mean() < spectrum.mean() * 10 ** (NARROW_BAND_DB / 10))


@kernel("UniTuple(f8, 2)(b1[:], f4[::1], f4[:, ::1], i8)")
def _measure(speech: Flags, odds: Floats, mfcc: Floats, count: int) -> tuple[float, float]:
    sums, squares = np.zeros(_SHAPE_CEPSTRA), np.zeros(_SHAPE_CEPSTRA)
    total_odds, seen = 0.0, 0
    for t in range(len(speech)):
        if speech[t] and seen < count:
            seen += 1
            total_odds += odds[t]
            for j in range(_SHAPE_CEPSTRA):
                sums[j] += mfcc[t, j + 1]
                squares[j] += np.float64(mfcc[t, j + 1]) ** 2
    seen, variety = max(seen, 1), 0.0
    for j in range(_SHAPE_CEPSTRA):
        variety += np.sqrt(max(squares[j] / seen - (sums[j] / seen) ** 2, 0.0))
    return total_odds / seen, variety / _SHAPE_CEPSTRA
