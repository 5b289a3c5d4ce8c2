"""Log mel filterbank energies and their cepstra, as Kaldi defines them, with no dither."""

import functools
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rtverify.audio import FRAME_RATE, RATE
from rtverify.numeric.arrays import Floats, Ints, single
from rtverify.numeric.jit import kernel

HOP = RATE // FRAME_RATE
WINDOW = 400
FFT_SIZE = 512
PRE_EMPHASIS = 0.97
FULL_SCALE = 32768.0
FLOOR = float(np.finfo(np.float32).eps)

Window = Literal["povey", "hamming"]
_WINDOWS = {
    "povey": single(FULL_SCALE * np.hanning(WINDOW) ** 0.85),
    "hamming": single(FULL_SCALE * np.hamming(WINDOW)),
}
_BLOCK = 64  # frames whose spectra fit the cache together


def mel(hertz: Floats | float) -> Floats:
    return np.asarray(1127 * np.log1p(np.asarray(hertz) / 700))


def power_spectra(samples: Floats, window: Window = "povey") -> Floats:
    """One for each whole window, on the scale of 16-bit samples: shape (frames, 256)."""
    count = max(0, (len(samples) - WINDOW) // HOP + 1)
    power = np.empty((count, FFT_SIZE // 2), np.float32)
    frames = np.zeros((min(count, _BLOCK), FFT_SIZE), np.float32)
    for at in range(0, count, _BLOCK):
        block = frames[: count - at]
        _window(single(samples[at * HOP :]), _WINDOWS[window], block)
        # Any other `norm` sends NumPy through float64.
        _power(np.fft.rfft(block, norm="forward").view(np.float32), power[at : at + _BLOCK])
    return power


@dataclass(frozen=True)
class Filterbank:
    bands: int
    low_hz: float
    high_hz: float

    @functools.cached_property
    def _filters(self) -> tuple[Ints, Floats]:
        """Each triangle's first bin, and its weights from there, in rows of one length."""
        edges = np.linspace(mel(self.low_hz), mel(self.high_hz), self.bands + 2)
        bins = mel(np.arange(FFT_SIZE // 2) * (RATE / FFT_SIZE))
        weights = np.maximum(0, 1 - abs(bins - edges[1:-1, None]) / (edges[1] - edges[0]))
        width = -(-int((weights > 0).sum(axis=1).max()) // 8) * 8
        first = np.minimum((weights > 0).argmax(axis=1), len(bins) - width)
        return first, single(np.take_along_axis(weights, first[:, None] + np.arange(width), 1))

    def __call__(self, power: Floats) -> Floats:
        """Log energies, shape (frames, bands), from `power_spectra`."""
        if power.shape[1:] != (FFT_SIZE // 2,):
            raise ValueError(f"expected spectra of {FFT_SIZE // 2} bins, got shape {power.shape}")
        energies = np.empty((len(power), self.bands), np.float32)
        _filter(power, *self._filters, energies)
        return np.log(energies, out=energies)

    @functools.cached_property
    def _to_power(self) -> Floats:
        """Each band's weight in the mean square of the samples: it undoes the pre-emphasis."""
        centres = np.linspace(mel(self.low_hz), mel(self.high_hz), self.bands + 2)[1:-1]
        angles = 2 * np.pi * 700 * np.expm1(centres / 1127) / RATE
        emphasis = 1 + PRE_EMPHASIS**2 - 2 * PRE_EMPHASIS * np.cos(angles)
        return single(2 / (emphasis * FFT_SIZE * np.square(_WINDOWS["povey"]).sum()))

    def level_db(self, energies: Floats) -> Floats:
        """Of each frame of log energies, relative to full scale."""
        return single(10 * np.log10((np.exp(energies) * self._to_power).sum(axis=1)))


def cosine_transform(bands: int, cepstra: int) -> Floats:
    """The orthonormal DCT-II, shape (bands, cepstra)."""
    matrix = np.cos(np.pi / bands * np.outer(np.arange(bands) + 0.5, np.arange(cepstra)))
    return single(matrix / np.linalg.norm(matrix, axis=0))


@kernel("void(f4[::1], f4[::1], f4[:, ::1])")
def _window(samples: Floats, window: Floats, frames: Floats) -> None:
    emphasis = np.float32(PRE_EMPHASIS)
    for t in range(len(frames)):
        x, frame = samples[t * HOP : t * HOP + WINDOW], frames[t]
        total = np.float32(0)
        for i in range(WINDOW):
            total += x[i]
        offset = total * np.float32((1 - PRE_EMPHASIS) / WINDOW)
        frame[0] = (x[0] - emphasis * x[0] - offset) * window[0]
        for i in range(WINDOW - 1):
            frame[i + 1] = (x[i + 1] - emphasis * x[i] - offset) * window[i + 1]


@kernel("void(f4[:, ::1], f4[:, ::1])")
def _power(spectra: Floats, power: Floats) -> None:
    for t in range(len(power)):
        pairs, row = spectra[t], power[t]
        for k in range(FFT_SIZE // 2):
            real, imaginary = pairs[2 * k], pairs[2 * k + 1]
            row[k] = (real * real + imaginary * imaginary) * np.float32(FFT_SIZE**2)


@kernel("void(f4[:, ::1], i8[::1], f4[:, ::1], f4[:, ::1])")
def _filter(power: Floats, first: Ints, weights: Floats, energies: Floats) -> None:
    for t in range(len(power)):
        for band in range(len(first)):
            total, start = np.float32(0), np.uint64(first[band])
            for k in range(weights.shape[1]):
                total += weights[band, k] * power[t, start + np.uint64(k)]
            energies[t, band] = max(total, np.float32(FLOOR))
