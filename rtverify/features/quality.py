"""What kind of sound some frames are, whoever made it."""

from typing import NamedTuple

import numpy as np

from rtverify.features.enhancer import BANDS
from rtverify.features.frontend import Frames
from rtverify.numeric.arrays import Flags, Floats, single
from rtverify.numeric.jit import kernel

_MIDDLE_BANDS = slice(24, 29)  # 2.4 to 3.4 kHz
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


def contrast(cepstra: Floats) -> float:
    """How far apart the sounds of this speech lie: the mean log deviation of its low cepstra.

    Noise, echo and clipping blur them together, and so make any two voices more alike.
    """
    return float(np.log(cepstra[:, 1 : 1 + _SHAPE_CEPSTRA].std(axis=0) + 1e-3).mean())


def noise_nats(frames: Frames) -> float:
    """How far the enhancer turned speech down: about 0.2 when clean, and 0.5 at 15 dB SNR."""
    heard, cleaned = frames.energies[frames.speech], frames.mfcc[frames.speech, 0]
    return float(heard.mean() - cleaned.mean() / np.sqrt(BANDS))


class Treble(NamedTuple):
    """What lies above a telephone's band: its level over that band's top, and how much it varies.

    A dull microphone loses a little there, and a telephone line nearly all. A sound card may put
    its own hiss there, but that does not rise and fall with the speech.
    """

    level_db: float
    deviation_db: float


def treble(frames: Frames, count: int | None = None) -> Treble:
    """Of the first `count` frames of speech."""
    decibels = frames.energies[frames.speech][:count] * (10 / np.log(10))
    high = decibels[:, _HIGH_BANDS].mean(axis=1)
    return Treble(float(high.mean() - decibels[:, _MIDDLE_BANDS].mean()), float(high.std()))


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
