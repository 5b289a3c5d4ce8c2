"""From a stream of samples to frames: which are speech, and their MFCCs with deltas. Causal."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rtverify.audio import FRAME_RATE
from rtverify.audio.steps import STEP, whole_steps
from rtverify.features.enhancer import BANDS, LOOKAHEAD, Context, Enhancer
from rtverify.features.filterbank import HOP, WINDOW, Filterbank, cosine_transform, power_spectra
from rtverify.features.vad import BLOCK, Vad
from rtverify.numeric.arrays import Flags, Floats, Ints, single
from rtverify.numeric.dense import Dense
from rtverify.numeric.jit import kernel

DELTA_REACH = 2
DELAY = LOOKAHEAD + DELTA_REACH
"""Frames come out this many after they went in."""

MEL = Filterbank(BANDS, 40, 7600)
BATCH = 50 * STEP


class Frames(NamedTuple):
    """Consecutive frames, one row each.

    `odds` are the log odds of speech, and `voiced` is WebRTC's verdict; `speech` needs both.
    `energies` are as heard, and `features` are what the engine scores.
    """

    speech: Flags
    voiced: Flags
    odds: Floats
    energies: Floats
    mfcc: Floats
    features: Floats

    def select(self, rows: Flags | Ints | slice) -> "Frames":
        return Frames(*(column[rows] for column in self))  # type: ignore[arg-type]

    @staticmethod
    def join(parts: "list[Frames]") -> "Frames":
        return (
            parts[0] if len(parts) == 1 else Frames(*map(np.concatenate, zip(*parts, strict=True)))
        )


@dataclass(frozen=True)
class Features:
    """How a model hears. With a `filterbank`, its engine scores that in place of the MFCCs."""

    enhancer: Enhancer
    cepstra: int
    filterbank: Filterbank | None = None

    @functools.cached_property
    def to_cepstra(self) -> Dense:
        return Dense(cosine_transform(BANDS, self.cepstra))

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
    def __init__(self, features: Features) -> None:
        self._features = features
        self._vad, self._context = Vad(), Context()
        self._samples: Delay | None = None
        self._deltas = Deltas()
        self._voiced = Delay(np.zeros(DELAY - 2, bool))  # early, as WebRTC is slow to start
        self._odds = Delay(np.full(DELTA_REACH, -10, np.float32))
        self._energies = Delay(np.zeros((DELTA_REACH, BANDS), np.float32))
        bank = features.filterbank
        self._bank = Delay(np.zeros((DELAY, bank.bands if bank else 0), np.float32))
        self.quiet_seconds = 0.0

    def feed(self, samples: Floats) -> Frames:
        """The next frames, from a whole number of steps."""
        if not len(samples) or len(samples) % STEP:
            raise ValueError(f"expected a multiple of {STEP} samples, got {len(samples)}")
        self._samples = self._samples or Delay(np.full(WINDOW - HOP, samples[0], np.float32))
        windowed = self._samples.joined(samples)
        power = power_spectra(windowed)
        energies, inputs = self._context(MEL(power))
        cleaned, odds = self._features.enhancer(energies, inputs)
        mfcc = self._deltas(self._features.to_cepstra(cleaned))

        voiced = self._voiced(self._vad(samples).repeat(BLOCK // HOP))
        odds = self._odds(odds)
        speech = voiced & (odds > 0)
        since = int(speech[::-1].argmax())
        self.quiet_seconds = (
            since / FRAME_RATE
            if speech[-1 - since]
            else self.quiet_seconds + len(speech) / FRAME_RATE
        )
        bank = self._features.filterbank
        if bank and bank.window != MEL.window:
            power = power_spectra(windowed, bank.window)
        return Frames(
            speech,
            voiced,
            odds,
            self._energies(energies),
            mfcc,
            self._bank(bank(power)) if bank else mfcc,
        )


class OnlineCmn:
    """Takes from each speech frame's cepstra their mean so far, drawn towards `prior`.

    The level is removed in full. The rest of the long-term spectrum is partly the microphone and
    partly the voice, so it is removed only as fast as `PRIOR_FRAMES` are outweighed.
    """

    PRIOR_FRAMES = 100.0

    def __init__(self, prior: Floats) -> None:
        self._prior = single(prior)
        self._sums = np.zeros(len(prior) + 1, np.float32)

    def __call__(self, mfcc: Floats) -> Floats:
        if mfcc.shape[1] < len(self._prior):
            raise ValueError(
                f"expected at least {len(self._prior)} cepstra, got shape {mfcc.shape}"
            )
        normalised = np.array(mfcc, np.float32, order="C")
        _subtract_running_mean(normalised, self._prior, self.PRIOR_FRAMES, self._sums)
        return normalised


@kernel("void(f4[:, ::1], f4[:, ::1])")
def _with_deltas(cepstra: Floats, mfcc: Floats) -> None:
    size = cepstra.shape[1]
    for t in range(len(mfcc)):
        for j in range(size):
            near, far = cepstra[t + 3, j] - cepstra[t + 1, j], cepstra[t + 4, j] - cepstra[t, j]
            mfcc[t, j] = cepstra[t + 2, j]
            mfcc[t, size + j] = np.float32(0.1) * (near + far + far)


@kernel("void(f4[:, ::1], f4[::1], f4, f4[::1])")
def _subtract_running_mean(mfcc: Floats, prior: Floats, weight: float, sums: Floats) -> None:
    for t in range(len(mfcc)):
        sums[-1] += 1
        for j in range(len(prior)):
            centred = mfcc[t, j] - prior[j]
            sums[j] += centred
            mfcc[t, j] = centred - sums[j] / (sums[-1] + weight * np.float32(j > 0))
