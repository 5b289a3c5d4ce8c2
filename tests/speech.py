"""Speech for tests: the demo's synthetic voices, and the corpus's real ones."""

import functools

import numpy as np
import soundfile

from rtverify import read_audio
from rtverify.apps.demo import CLIPS, say_digits
from rtverify.audio import RATE
from tests.needs import need_corpus

__all__ = ["CLIPS", "RATE", "say_digits"]


@functools.cache
def clip(voice, what="attempt"):
    return read_audio(CLIPS / voice / f"{what}.opus")


def hiss(seconds, level=1e-4, seed=0):
    return np.random.default_rng(seed).normal(0, level, int(seconds * RATE)).astype(np.float32)


def pcm(samples):
    return np.round(np.clip(samples, -1, 1) * 32767).astype("<i2")


def write(path, samples, rate=RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, samples, rate, **options)
    return path


def readers(count):
    return sorted(p.name for p in (need_corpus() / "dev/books").iterdir() if p.is_dir())[:count]


@functools.cache
def reader(name):
    """30 s to enrol, and then three attempts of 5 s, from one session."""
    session = min((need_corpus() / "dev/books" / name).iterdir())
    audio = np.empty(0, np.float32)
    for path in sorted(session.iterdir()):
        if len(audio) < 45 * RATE:
            audio = np.concatenate([audio, read_audio(path)])
    return audio[: 30 * RATE], np.array_split(audio[30 * RATE : 45 * RATE], 3)
