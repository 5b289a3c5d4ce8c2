"""What kind of sound some frames are, whoever made it."""

import functools
from dataclasses import dataclass

import numpy as np

from rtverify.features.enhancer import BANDS
from rtverify.features.frontend import Frames
from rtverify.numeric.arrays import Floats, Ints

CLIPPED_SHARE = 0.002
NARROW_BAND_DB = -38.0
LEAST_ODDS = 1.5
LEAST_VARIETY = 1.8
_HIGH_BANDS = slice(33, 38)  # 4.5 to 7 kHz


@dataclass(frozen=True)
class Quality:
    """Of the `rows` of `frames` that passed for speech."""

    frames: Frames
    rows: Ints

    @functools.cached_property
    def noise(self) -> float:
        """How far the enhancer turned the bands down, in nats: about 0.2 when clean, 0.5 at 15
        dB SNR.
        """
        heard = float(self.frames.energies[self.rows].mean())
        return heard - float(self.frames.mfcc[self.rows, 0].mean()) / float(np.sqrt(BANDS))

    @functools.cached_property
    def odds(self) -> float:
        return float(self.frames.odds[self.rows].mean())

    @functools.cached_property
    def variety(self) -> float:
        """How much the broad shape of the spectrum changes."""
        return float(self.frames.mfcc[self.rows, 1:6].std(axis=0).mean())

    @property
    def is_speech(self) -> bool:
        """Odd frames of noise or music pass for speech, but barely, and they are all alike."""
        return self.odds >= LEAST_ODDS and self.variety >= LEAST_VARIETY

    @functools.cached_property
    def is_narrow_band(self) -> bool:
        """Whether there is next to nothing above 4 kHz, as from a telephone."""
        spectrum = np.exp(self.frames.energies[self.rows]).mean(axis=0)
        return bool(spectrum[_HIGH_BANDS].mean() < spectrum.mean() * 10 ** (NARROW_BAND_DB / 10))


def clipped_share(samples: Floats) -> float:
    """The share of samples that are stuck, with the next one, at the recording's peak."""
    at_peak = np.abs(samples) >= max(0.999 * np.abs(samples).max(), 1e-3)
    return float(np.mean(at_peak[1:] & at_peak[:-1])) if len(samples) > 1 else 0.0
