"""Turning the recordings offered for enrolment into segments of speech and takes of digits."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rtverify.audio import FRAME_RATE, RATE
from rtverify.audio.files import read_audio
from rtverify.audio.folders import is_hidden, recordings_in
from rtverify.audio.steps import STEP
from rtverify.errors import EnrolmentError
from rtverify.features.filterbank import HOP
from rtverify.features.frontend import DELAY, Frames
from rtverify.features.quality import CLIPPED_SHARE, Quality, clipped_share
from rtverify.numeric.arrays import Floats, Ints, single
from rtverify.verify.challenge import DIGITS
from rtverify.verify.model import Model
from rtverify.verify.pipeline import ONSET_FRAMES
from rtverify.verify.voice import Segment, cut_into_passages, hear_with_copies

MOST_AUDIO_SECONDS = 600
DIGIT_FRAMES = range(12, 151)
WORD_PAUSE_FRAMES = 22
NOISY = 0.6
CLEAR_ODDS = 2.8
DIGIT_COPIES = 2


class Clip(NamedTuple):
    """A recording at 16 kHz, what to call it in a message, and the digit said in it, if one is."""

    samples: Floats
    name: str = "the recording"
    digit: int | None = None


@dataclass
class Speech:
    """`takes` is empty, or has for each digit arrays of shape (copies, frames, features)."""

    segments: list[Segment] = field(default_factory=list)
    takes: list[list[Floats]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def speech_seconds(segments: Sequence[Segment]) -> float:
    return sum(len(segment.copies[0]) for segment in segments) / FRAME_RATE


def read_clips(paths: Iterable[str | os.PathLike[str]]) -> Iterator[Clip]:
    """Files, and folders with their subfolders. Subfolders that are exactly 0 to 9 hold digits."""
    for path in map(Path, paths):
        if not path.is_dir():
            yield Clip(read_audio(path), str(path))
            continue
        files = list(recordings_in(path))
        if not files:
            raise EnrolmentError(f"there are no recordings in {path}")
        folders = {
            entry.name for entry in path.iterdir() if entry.is_dir() and not is_hidden(entry.name)
        }
        if len(folders) > 5 and folders < set(DIGITS):
            raise EnrolmentError(f"{path} has no folder for the digit {min(set(DIGITS) - folders)}")
        for file in files:
            top = file.relative_to(path).parts[0]
            yield Clip(
                read_audio(file),
                str(file),
                int(top) if folders == set(DIGITS) and top in folders else None,
            )


def word_in(frames: Frames) -> Ints:
    """The rows of the loudest unbroken stretch of speech. None at all if there is no speech."""
    spoken = np.flatnonzero(frames.speech)
    runs = np.split(spoken, np.flatnonzero(np.diff(spoken) > WORD_PAUSE_FRAMES) + 1)
    run = max(runs, key=lambda rows: float(np.exp(frames.mfcc[rows, 0] / 12).sum()))
    return np.arange(run[0], run[-1] + 1) if len(run) else run


def analyse(model: Model, clips: Iterable[Clip]) -> Speech:
    """Refuses silence, noise and narrow-band sound, and warns of what only makes a voiceprint
    worse.
    """
    speech = Speech()
    plain, spoken_digits = [], []
    room = digit_room = MOST_AUDIO_SECONDS * RATE
    for clip in clips:
        if clip.digit is None:
            if room > 0:
                plain.append(clip._replace(samples=clip.samples[:room].copy()))
            room -= len(clip.samples)
            continue
        spoken_digits.append(clip)
        digit_room -= len(clip.samples)
        if digit_room < 0:
            raise EnrolmentError(
                f"with {clip.name}, the takes of digits last over {MOST_AUDIO_SECONDS // 60}"
                " minutes: give 3 of each, one take to a file"
            )
    if room < 0:
        speech.warnings.append(f"Only the first {MOST_AUDIO_SECONDS // 60} minutes were used.")
    if not plain and not spoken_digits:
        raise EnrolmentError("no recordings were given")
    for group in filter(None, (plain, _in_rounds(spoken_digits))):
        _add(speech, model, group)
    return speech


def _in_rounds(clips: list[Clip]) -> list[Clip]:
    """0 to 9 and round again, so that a segment of them is like an attempt."""
    rounds = [
        sum(other.digit == clip.digit for other in clips[:at]) for at, clip in enumerate(clips)
    ]
    return [clip for _, clip in sorted(zip(rounds, clips, strict=True), key=lambda pair: pair[0])]


def _add(speech: Speech, model: Model, clips: list[Clip]) -> None:
    digits = clips[0].digit is not None
    centred = [
        single(clip.samples - clip.samples.mean()) if len(clip.samples) else clip.samples
        for clip in clips
    ]
    joined = np.concatenate([*centred, np.zeros(STEP, np.float32)])
    copies = model.engine.noisy_copies
    heard = hear_with_copies(model.features, joined, max(copies, DIGIT_COPIES * digits))
    quality = _checked(heard[0], clips[0].name if len(clips) == 1 else "the recordings")
    if quality.noise > NOISY:
        speech.warnings.append(
            "The speech is noisy or far away. Enrolling somewhere quieter, or nearer, will help."
        )
    if clipped := [clip.name for clip in clips if clipped_share(clip.samples) > CLIPPED_SHARE]:
        speech.warnings.append(
            f"There is clipping in {_some(clipped)}. Turning the microphone down will help."
        )
    speech.segments += cut_into_passages(heard[: 1 + copies], digits=digits)

    ends = np.cumsum([0, *map(len, centred)]) // HOP + DELAY
    takes: list[list[Floats]] = [[] for _ in DIGITS]
    unused = []
    for clip, start, end in zip(clips, ends, ends[1:], strict=False):
        rows = start + word_in(heard[0].select(slice(start, end)))
        if not len(rows) or (digits and len(rows) not in DIGIT_FRAMES):
            unused.append(clip.name)
        elif clip.digit is not None:
            takes[clip.digit].append(
                single(np.array([copy.mfcc[rows] for copy in heard], np.float16))
            )
    if unused:
        speech.warnings.append(
            f"No {'single digit' if digits else 'speech'} was heard in {_some(unused)}."
        )
    if digits:
        if missing := [digit for digit, found in zip(DIGITS, takes, strict=True) if not found]:
            raise EnrolmentError(
                f"no usable take of {_some(missing)}: record each digit alone, one take to a file"
            )
        speech.takes = takes


def _checked(frames: Frames, name: str) -> Quality:
    quality = Quality(frames, np.flatnonzero(frames.speech))
    if len(quality.rows) < ONSET_FRAMES or not quality.is_speech or quality.odds < CLEAR_ODDS:
        heard = "noise and no speech" if frames.voiced.mean() > 0.2 else "silence"
        raise EnrolmentError(
            f"there is only {heard} in {name}: check the microphone with rtverify"
            " doctor, then record"
            " about 30 seconds of talking somewhere quiet"
        )
    if quality.is_narrow_band:
        raise EnrolmentError(
            f"there is nothing above 4 kHz in {name}, as from a telephone, and such voices are too"
            " alike to be safe: record at 16 kHz or more"
        )
    return quality


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
