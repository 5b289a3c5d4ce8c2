"""Speech as it might have sounded at a door: on another microphone, in a room and in noise."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soxr

from rtverify.audio import RATE
from rtverify.audio.files import read_audio
from rtverify.audio.folders import recordings_in
from rtverify.errors import AudioError
from rtverify.features import noises
from rtverify.features.noises import Random, coloured
from rtverify.numeric.arrays import Floats, single

_DIRECT = RATE // 400


def mixed(speech: Floats, noise: Floats, snr_db: float) -> Floats:
    return single(speech + noise * (speech.std() / (noise.std() + 1e-12) * 10 ** (-snr_db / 20)))


def in_room(speech: Floats, response: Floats) -> Floats:
    size = -(-(len(speech) + len(response)) // 8192) * 8192
    spectrum = np.fft.rfft(speech, size, norm="ortho") * np.fft.rfft(response, size)
    return single(np.fft.irfft(spectrum, size, norm="ortho")[: len(speech)])


@dataclass(frozen=True)
class Line:
    """A telephone line: a Butterworth band-pass of this `order`, then G.711's µ-law at 8 kHz."""

    low_hz: float = 300.0
    high_hz: float = 3400.0
    order: int = 4

    @classmethod
    def drawn(cls, random: Random) -> "Line":
        return cls(random.uniform(80, 350), random.uniform(3200, 3900), int(random.integers(2, 7)))

    def __call__(self, samples: Floats) -> Floats:
        size = -(-(len(samples) + 512) // 8192) * 8192
        hertz = np.maximum(np.fft.rfftfreq(size, 1 / RATE), 1)
        outside = (self.low_hz / hertz) ** (2 * self.order) + (hertz / self.high_hz) ** (
            2 * self.order
        )
        passed = np.fft.irfft(np.fft.rfft(samples, size) / np.sqrt(1 + outside), size)
        narrow = soxr.resample(single(passed), RATE, RATE // 2).clip(-1, 1)
        codes = np.round(127 * np.log1p(255 * np.abs(narrow)) / np.log(256))
        decoded = single(np.sign(narrow) * (256 ** (codes / 127) - 1) / 255)
        return single(soxr.resample(decoded, RATE // 2, RATE)[: len(samples)])


@dataclass(frozen=True)
class Augmentation:
    """Recorded noises and rooms' impulse responses to draw from, beside made-up ones.

    With `telephone`, it is for a model of the telephone band, and most speech goes down a line.
    """

    noises: Sequence[Floats] = ()
    rooms: Sequence[Floats] = ()
    telephone: bool = False

    @classmethod
    def read(cls, noise: Path | None, rooms: Path | None) -> "Augmentation":
        """From a folder of each."""

        def sounds(folder: Path | None) -> list[Floats]:
            found = (
                [sound for sound in map(read_audio, recordings_in(folder)) if sound.any()]
                if folder
                else []
            )
            if folder and not found:
                raise AudioError(f"there are no recordings in {folder}")
            return found

        return cls(sounds(noise), sounds(rooms))

    def room(self, random: Random) -> Floats:
        """An impulse response from about arm's length."""
        if self.rooms and random.random() < 0.4:
            response = self.rooms[int(random.integers(len(self.rooms)))]
            tail = response[np.abs(response).argmax() :][: 2 * RATE].copy()
        else:
            size = int(RATE * random.uniform(0.15, 0.8))
            tail = coloured(random.normal(size=size) * np.logspace(0, -3, size), random, 4.0)
        tail[:_DIRECT] = 0
        tail *= 10 ** (-random.uniform(0, 12) / 20) / (np.linalg.norm(tail) + 1e-12)
        tail[0] = 1
        return tail

    def noise(self, size: int, random: Random, made_up: float = 0.15) -> Floats:
        """`made_up` is the chance of a made-up noise when there are recorded ones."""
        if self.noises and random.random() >= made_up:
            for _ in range(10):  # recordings have silent stretches
                source = self.noises[int(random.integers(len(self.noises)))]
                speed = 2 ** random.uniform(-0.4, 0.4)
                at = random.integers(len(source)) + np.arange(int(size * speed) + 100)
                stretch = soxr.resample(source.take(at, mode="wrap"), RATE * speed, RATE, "LQ")
                if stretch[:size].std() > 1e-4:
                    return coloured(stretch[:size], random, 4.0)
        kind = random.choice(len(noises.KINDS), p=(0.35, 0.1, 0.1, 0.15, 0.3))
        return noises.KINDS[kind](size, random)

    def line(self, random: Random) -> Callable[[Floats], Floats]:
        return Line.drawn(random) if self.telephone and random.random() < 0.75 else single

    def elsewhere(self, speech: Floats, random: Random) -> Floats:
        """On another microphone, in a quiet room."""
        speech = coloured(speech, random, 3.0)
        heard = mixed(speech, self.noise(len(speech), random), random.uniform(20, 45))
        return self.line(random)(heard)

    def at_door(self, speech: Floats, random: Random) -> Floats:
        if random.random() < 0.5:
            speech = coloured(speech, random, 3.0)
        if random.random() < 0.75:
            speech = in_room(speech, self.room(random))
        heard = mixed(speech, self.noise(len(speech), random), random.uniform(6, 24))
        return self.line(random)(heard)
