"""Made-up noises of the kinds that a door hears, each at an arbitrary level."""

from collections.abc import Callable

import numpy as np

from rtverify.audio import RATE
from rtverify.features.filterbank import mel
from rtverify.numeric.arrays import Floats, single

Random = np.random.Generator


def coloured(samples: Floats, random: Random, depth_db: float, tilt_db: float = 0.0) -> Floats:
    """`samples` through a random smooth filter, as another microphone would give them.

    `tilt_db` is added to its gain from the lowest frequency to the highest, evenly in mels.
    """
    orders, grid = np.arange(1, 13), np.linspace(0, 1, 64)
    ripple = np.cos(np.pi * np.outer(grid, orders)) @ (random.normal(size=12) / orders**0.8)
    size = -(-(len(samples) + 512) // 8192) * 8192
    place = mel(np.fft.rfftfreq(size, 1 / RATE)) / mel(RATE / 2)
    gain = single(np.interp(place, grid, 10 ** ((depth_db * ripple + tilt_db * grid) / 20)))
    spectrum = np.fft.rfft(single(samples), size, norm="ortho") * gain
    return single(np.fft.irfft(spectrum, size, norm="ortho")[: len(samples)])


def _wander(size: int, random: Random, hertz: float) -> Floats:
    """A smooth random curve of about unit size, which changes `hertz` times a second."""
    knots = random.normal(size=int(size / RATE * hertz) + 2)
    return np.asarray(np.interp(np.arange(size) * (hertz / RATE), np.arange(len(knots)), knots))


def _harmonics(pitch: Floats, random: Random, count: int) -> Floats:
    phase = single(2 * np.pi * (np.cumsum(pitch / RATE) % 1))
    decay, total = random.uniform(0.3, 2), np.zeros(len(pitch), np.float32)
    for k in range(1, max(1, min(count, int(RATE / 2 / pitch.max()))) + 1):
        total += np.sin(k * phase) * np.float32(random.lognormal(0, 0.6) / k**decay)
    return total


def rumble(size: int, random: Random) -> Floats:
    """Traffic, wind or a fan: coloured noise that swells and fades."""
    noise = coloured(random.standard_normal(size, np.float32), random, 5.0, -random.uniform(0, 35))
    return single(
        noise * np.exp(random.uniform(0, 0.6) * _wander(size, random, random.uniform(1, 6)))
    )


def static(size: int, random: Random) -> Floats:
    """Crackle, ticks and knocks."""
    clicks = random.standard_t(3, size) * (random.random(size) < 10 ** random.uniform(-3.8, -1.5))
    ring = int(10 ** random.uniform(1, 3))
    knock = random.normal(size=ring) * np.exp(-5 * np.arange(ring) / ring)
    return coloured(
        np.convolve(clicks, knock)[:size] + 1e-3 * random.normal(size=size), random, 6.0
    )


def hum(size: int, random: Random) -> Floats:
    """Mains, or a motor."""
    pitch = random.choice([50, 60, 100, 120, random.uniform(30, 250)])
    drift = np.exp(random.choice([0, 0.02]) * _wander(size, random, 1))
    return coloured(_harmonics(pitch * drift, random, 40), random, 4.0)


def tones(size: int, random: Random) -> Floats:
    """Beeps, sweeps and sirens."""
    sweep = random.choice([0, 0.1, 0.5]) * _wander(size, random, random.uniform(0.3, 4))
    pitch = np.minimum(10 ** random.uniform(2.1, 3.6) * np.exp(sweep), 7500)
    beating = np.sin(np.arange(size) * random.uniform(3, 40) / RATE) > random.uniform(-1.5, 0.3)
    return single(_harmonics(pitch, random, int(random.choice([1, 1, 3, 8]))) * beating)


def music(size: int, random: Random) -> Floats:
    """A few instruments, plucked or held, on one beat."""
    beat, total = int(RATE * random.uniform(0.1, 0.5)), np.zeros(size, np.float32)
    for _ in range(random.integers(1, 5)):
        length = beat * int(random.choice([1, 1, 2, 4]))
        notes = random.integers(36, 72) + random.integers(0, 13, size // length + 1)
        seconds = np.arange(size) % length / RATE
        vibrato = 1 + random.choice([0, 0.01]) * np.sin(np.arange(size) * 35 / RATE)
        pitch = 440 * 2 ** ((notes.repeat(length)[:size] - 69) / 12) * vibrato
        envelope = np.exp(-seconds * random.choice([0, 2, 8])) * np.minimum(
            1, seconds * random.uniform(20, 400)
        )
        total += _harmonics(pitch, random, int(random.integers(2, 16))) * envelope
    return total


KINDS: tuple[Callable[[int, Random], Floats], ...] = (rumble, static, hum, tones, music)
