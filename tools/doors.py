"""Made-up doors that the dev tests' speech is heard through.

Each has one microphone, room and steady noise for everybody, which is what makes strangers alike.
"""

import functools
import zlib
from dataclasses import dataclass

import numpy as np

from rtverify.audio import RATE
from rtverify.audio.files import read_audio
from rtverify.features import noises
from rtverify.features.augmentation import Augmentation, Line, in_room, mixed
from rtverify.numeric.arrays import single
from rtverify.verify.speech import evenly


@dataclass(frozen=True)
class Door:
    """`noise` is a made-up kind, or a pattern for files in the corpus. Up to eight are mixed.

    `rooms` are passed through one after another. `clipped` is a share of the samples. `hiss_db` is
    how far below the speech a sound card's own noise is, after any `line`.
    """

    seed: int
    noise: str
    snr_db: float
    colour_db: float = 5.0
    rooms: int = 1
    clipped: float = 0.0
    line: Line | None = None
    hiss_db: float | None = None

    def hear(self, samples, corpus, name):
        fixed = np.random.default_rng(self.seed)
        random = np.random.default_rng([self.seed, zlib.crc32(name.encode())])
        for _ in range(self.rooms):
            samples = in_room(samples, Augmentation().room(fixed))
        noise = np.resize(np.roll(self._noise(corpus), random.integers(1 << 20)), len(samples))
        heard = mixed(samples, noise, self.snr_db + random.uniform(-2, 2))
        heard = noises.coloured(heard, fixed, self.colour_db)
        heard = 0.7 * (heard / np.quantile(np.abs(heard), 1 - self.clipped)).clip(-1, 1)
        if self.line:
            heard = self.line(heard)
        if self.hiss_db:
            heard = mixed(heard, random.normal(size=len(heard)), self.hiss_db)
        return single(heard)

    @functools.cache  # noqa: B019 (the doors last as long as the program)
    def _noise(self, corpus):
        if kind := getattr(noises, self.noise, None):
            return kind(20 * RATE, np.random.default_rng(self.seed))
        paths = sorted(corpus.glob(self.noise))
        sounds = [read_audio(paths[at]) for at in evenly(len(paths), 8)]
        return sum(np.resize(sound / sound.std(), 20 * RATE) for sound in sounds)
