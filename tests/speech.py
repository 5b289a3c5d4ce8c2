"""Speech for tests: the demo's synthetic voices, and the corpus's real ones."""

import functools
import io
import zlib

import numpy as np
import scipy.signal
import soundfile

from rtverify import Clip, read_audio
from rtverify.apps.demo import CLIPS, say_digits
from rtverify.audio import RATE
from rtverify.audio.files import read_stream
from rtverify.features.augmentation import mixed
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
    audio = _session(need_corpus() / "dev/books" / name, 45)
    return audio[: 30 * RATE], np.array_split(audio[30 * RATE :], 3)


def colleagues():
    """People who were all recorded on one microphone. Men and women alternate."""
    names = sorted(p.name for p in (need_corpus() / "dev/one-mic").iterdir() if p.is_dir())
    women, men = ([name for name in names if name[0] == sex] for sex in "fm")
    return [name for pair in zip(women, men, strict=False) for name in pair]


@functools.cache
def colleague(name):
    """15 s to enrol, and then an attempt of 5 s."""
    return np.split(_session(need_corpus() / "dev/one-mic" / name, 20), [15 * RATE])


def _session(speaker, seconds):
    audio = np.empty(0, np.float32)
    for path in sorted(min(speaker.iterdir()).iterdir()):
        if len(audio) < seconds * RATE:
            audio = np.concatenate([audio, read_audio(path)])
    return audio[: seconds * RATE]


def on_telephone(samples):
    """Through a real G.711 codec, as an intercom sends it."""
    band = scipy.signal.butter(4, (300, 3400), "bandpass", fs=RATE, output="sos")
    narrow, file = (
        scipy.signal.resample_poly(scipy.signal.sosfilt(band, samples), 1, 2),
        io.BytesIO(),
    )
    soundfile.write(file, narrow.clip(-1, 1), RATE // 2, "ULAW", format="WAV")
    return read_stream(file)


@functools.cache
def _rain():
    return read_audio(need_corpus() / "dev/noise/rain.opus")


def in_rain(samples, snr_db=15):
    """At a door where it always rains, and the microphone clips."""
    rain = np.resize(np.roll(_rain(), zlib.crc32(samples.tobytes())), len(samples))
    heard = mixed(samples, rain, snr_db)
    return (0.9 * heard / np.quantile(np.abs(heard), 0.99)).clip(-0.9, 0.9).astype(np.float32)


def counters():
    """People who said each Arabic digit ten times."""
    return sorted(p.name for p in (need_corpus() / "dev/digits").iterdir() if p.is_dir())


@functools.cache
def digit_take(name, digit, number):
    return read_audio(sorted((need_corpus() / "dev/digits" / name / digit).iterdir())[number])


def real_answer(name, prompt, take=5):
    """From takes that `real_enrolment` does not use."""
    return np.concatenate([digit_take(name, digit, take) for digit in prompt])


def real_enrolment(name):
    return [Clip(digit_take(name, str(d), n), digit=d) for d in range(10) for n in range(3)]
