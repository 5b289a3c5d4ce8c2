"""From a stream of samples to frames: which are speech, and their MFCCs with deltas. Causal."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from rtverify.audio import RATE
from rtverify.audio.steps import STEP, whole_steps
from rtverify.features.enhancer import BANDS, LOOKAHEAD, Context, Enhancer
from rtverify.features.filterbank import (
    HOP,
    WINDOW,
    Filterbank,
    Window,
    cosine_transform,
    power_spectra,
)
from rtverify.features.vad import BLOCK, Vad
from rtverify.numeric.arrays import Flags, Floats, Ints, single
from rtverify.numeric.dense import Dense
from rtverify.numeric.jit import kernel

DELTA_REACH = 2
DELAY = LOOKAHEAD + DELTA_REACH
"""Frames come out this many after they went in."""

MEL = Filterbank(BANDS, 40, 7600)
TELEPHONE_MEL = Filterbank(BANDS, 200, 3600)
NETWORK_MEL = Filterbank(80, 20, RATE / 2)
BATCH = 50 * STEP

_TAPS = 127
_CUTOFF = 2 * 3700 / RATE
LOW_PASS = single(
    _CUTOFF * np.sinc(_CUTOFF * (np.arange(_TAPS) - _TAPS // 2)) * np.kaiser(_TAPS, 9)
)
"""A network's filterbank spans the whole band, so this cuts the telephone band out for it."""


class Frames(NamedTuple):
    """Consecutive frames, one row each.

    `odds` are the log odds of speech, and `voiced` is WebRTC's verdict; `speech` needs both.
    `energies` are as heard, and `features` are what the engine scores. `level_db` is that of what
    the enhancer takes for speech, relative to full scale.
    """

    speech: Flags
    voiced: Flags
    odds: Floats
    level_db: Floats
    energies: Floats
    mfcc: Floats
    features: Floats

    def select(self, rows: Flags | Ints | slice) -> "Frames":
        return Frames(*(column[rows] for column in self))  # type: ignore[arg-type]

    @staticmethod
    def join(parts: "list[Frames]") -> "Frames":
        if len(parts) == 1:
            return parts[0]
        return Frames(*map(np.concatenate, zip(*parts, strict=True)))


class FrontEndParameters(msgspec.Struct, frozen=True, kw_only=True):
    """The defaults were chosen on the dev tests. A model file holds its own."""

    cepstra: Annotated[int, msgspec.Meta(ge=6, le=BANDS)] = 20

    telephone: bool = False
    """Whether it hears only what a telephone line passes."""

    filterbank_window: Window | None = None
    """If set, the engine scores an 80-band filterbank with this window in place of the MFCCs."""

    vad_aggressiveness: Annotated[int, msgspec.Meta(ge=0, le=3)] = 1

    gain_power: Annotated[float, msgspec.Meta(ge=0, le=10)] = 1.5
    least_gain: Annotated[float, msgspec.Meta(gt=0, lt=1)] = 0.05
    """The enhancer's gain for a band, no less than `least_gain`, is raised to `gain_power`."""

    @property
    def mel(self) -> Filterbank:
        return TELEPHONE_MEL if self.telephone else MEL


@dataclass(frozen=True)
class FeatureConfig:
    """How a model's features are made."""

    enhancer: Enhancer
    parameters: FrontEndParameters

    @functools.cached_property
    def to_cepstra(self) -> Dense:
        return Dense(cosine_transform(BANDS, self.parameters.cepstra))

    def cepstra_of(self, features: Floats) -> Floats:
        """The static cepstra of what the engine scores."""
        if self.parameters.filterbank_window:
            return features @ cosine_transform(NETWORK_MEL.bands, self.parameters.cepstra)
        return features[:, : self.parameters.cepstra]

    def of(self, samples: Floats) -> Frames:
        """The frames of a whole recording."""
        return Frames.join(list(map(FrontEnd(self).feed, batches(whole_steps(samples)))))


def batches(samples: Floats) -> Iterator[Floats]:
    """Whole steps, a few seconds at a time, so that what is made from them stays small."""
    return (samples[at : at + BATCH] for at in range(0, len(samples), BATCH))


class Delay:
    """Gives back a stream of rows, later by as many as it starts with."""

    def __init__(self, start: np.ndarray) -> None:
        self._held = start

    def joined(self, rows: np.ndarray) -> np.ndarray:
        """The rows held back, then `rows`."""
        joined = np.concatenate([self._held, rows])
        self._held = joined[len(rows) :]
        return joined

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return self.joined(rows)[: len(rows)]


class Deltas:
    """Appends to each frame of a stream its slope over five frames, `DELTA_REACH` frames late."""

    def __init__(self) -> None:
        self._delay: Delay | None = None

    def __call__(self, cepstra: Floats) -> Floats:
        self._delay = self._delay or Delay(cepstra[:1].repeat(2 * DELTA_REACH, axis=0))
        mfcc = np.empty((len(cepstra), 2 * cepstra.shape[1]), np.float32)
        _with_deltas(self._delay.joined(cepstra), mfcc)
        return mfcc


class FrontEnd:
    """One stream's state."""

    def __init__(self, config: FeatureConfig) -> None:
        self._config, self._window = config, config.parameters.filterbank_window
        self._vad, self._context = Vad(config.parameters.vad_aggressiveness), Context()
        self._samples: Delay | None = None
        self._unfiltered = Delay(np.zeros(WINDOW - HOP + _TAPS - 1, np.float32))
        self._deltas = Deltas()
        self._voiced = Delay(np.zeros(DELAY - 2, bool))  # early, as WebRTC is slow to start
        self._odds = Delay(np.full(DELTA_REACH, -10, np.float32))
        self._levels = Delay(np.full(DELTA_REACH, -120, np.float32))
        self._energies = Delay(np.zeros((DELTA_REACH, BANDS), np.float32))
        self._filterbank = Delay(np.zeros((DELAY, NETWORK_MEL.bands), np.float32))

    def feed(self, samples: Floats) -> Frames:
        """The next frames, from a whole number of steps."""
        if not len(samples) or len(samples) % STEP:
            raise ValueError(f"expected a multiple of {STEP} samples, got {len(samples)}")
        config, parameters = self._config, self._config.parameters
        self._samples = self._samples or Delay(np.full(WINDOW - HOP, samples[0], np.float32))
        overlapping = self._samples.joined(samples)
        power = power_spectra(overlapping)
        energies, inputs = self._context(parameters.mel(power))
        log_gains, odds = config.enhancer(inputs, parameters.least_gain)
        cleaned = energies + np.float32(parameters.gain_power) * log_gains
        features = mfcc = self._deltas(config.to_cepstra(cleaned))
        if self._window:
            if parameters.telephone:
                overlapping = np.convolve(self._unfiltered.joined(samples), LOW_PASS, "valid")
            if parameters.telephone or self._window != "povey":
                power = power_spectra(overlapping, self._window)
            features = self._filterbank(NETWORK_MEL(power))
        voiced = self._voiced(self._vad(samples).repeat(BLOCK // HOP))
        odds, levels = self._odds(odds), self._levels(parameters.mel.level_db(cleaned))
        energies = self._energies(energies)
        return Frames(voiced & (odds > 0), voiced, odds, levels, energies, mfcc, features)


@kernel("void(f4[:, ::1], f4[:, ::1])")
def _with_deltas(cepstra: Floats, mfcc: Floats) -> None:
    size = cepstra.shape[1]
    for t in range(len(mfcc)):
        for j in range(size):
            near, far = cepstra[t + 3, j] - cepstra[t + 1, j], cepstra[t + 4, j] - cepstra[t, j]
            mfcc[t, j] = cepstra[t + 2, j]
            mfcc[t, size + j] = np.float32(0.1) * (near + far + far)
