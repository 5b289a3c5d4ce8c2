"""A person's speech as a model hears it: segments to make a voice from, and takes of each digit."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from rtverify.audio import FRAME_RATE, RATE
from rtverify.audio.steps import STEP
from rtverify.features import noises
from rtverify.features.augmentation import Augmentation, Line, in_room, mixed
from rtverify.features.filterbank import HOP
from rtverify.features.frontend import DELAY, Frames
from rtverify.features.quality import treble
from rtverify.numeric.arrays import Floats, Ints, single
from rtverify.verify.challenge import DIGITS
from rtverify.verify.model import Band, Model
from rtverify.verify.parameters import EnrolmentParameters

DIGIT_FRAMES = range(12, 151)
"""How long one spoken digit can be."""

WORD_PAUSE_FRAMES = 22
SHORTEST_SEGMENT_FRAMES = 50
NOISE_STRETCH = 5 * RATE // 2
LINE_STRETCH = 20 * RATE

_ABOUT = 0.7  # each band has its own speech detector


class Clip(NamedTuple):
    """A recording at 16 kHz, what to call it in a message, and the digit said in it, if one is.

    It has a `prompt` if it is an answer to that.
    """

    samples: Floats
    name: str = "the recording"
    digit: int | None = None
    prompt: str | None = None


class Segment(NamedTuple):
    """A few seconds of speech: its features as heard, then those of its noisy copies."""

    copies: list[Floats]
    of_digits: bool


class Speech(NamedTuple):
    """`takes` has a list for each digit, of MFCCs of shape (copies, frames, features)."""

    segments: list[Segment]
    takes: list[list[Floats]]

    @classmethod
    def joined(cls, parts: Iterable["Speech"]) -> "Speech":
        whole = cls([], [[] for _ in DIGITS])
        for part in parts:
            whole.segments.extend(part.segments)
            for takes, more in zip(whole.takes, part.takes, strict=True):
                takes.extend(more)
        return whole

    def thinned(self, parameters: EnrolmentParameters) -> "Speech":
        """What a voiceprint is made from: an even sample of segments, and the latest takes."""
        kept = evenly(len(self.segments), parameters.most_segments)
        takes = [digit[-parameters.most_takes :] for digit in self.takes]
        return Speech([self.segments[at] for at in kept], takes)

    @property
    def seconds(self) -> float:
        return sum(len(segment.copies[0]) for segment in self.segments) / FRAME_RATE

    @property
    def has_digits(self) -> bool:
        return all(self.takes)


BandSpeech = dict[Band, Speech]
"""The same recordings in each band that a model hears. Narrow-band ones are empty in the wide."""


class Analysis(NamedTuple):
    """Of `clips` heard one after another, in their own `band` and in any that is narrower.

    `frames` are in their own band. Nothing of use was found in the clips named as `unused`.
    """

    clips: list[Clip]
    band: Band
    frames: Frames
    speech: BandSpeech
    unused: list[str]


def analyse(model: Model, clips: Sequence[Clip]) -> list[Analysis]:
    """One enrolment's talk and then its digits, where it has them."""
    talk = [clip for clip in clips if clip.digit is None]
    digits = _in_rounds([clip for clip in clips if clip.digit is not None])
    return [_analyse_together(model, group) for group in (talk, digits) if group]


def joined_by_band(model: Model, parts: Iterable[BandSpeech]) -> BandSpeech:
    parts = list(parts)
    return {band: Speech.joined(p[band] for p in parts if band in p) for band in model.bands}


def thinned_by_band(model: Model, speech: BandSpeech) -> BandSpeech:
    return {b: part.thinned(model.bands[b].parameters.enrolment) for b, part in speech.items()}


def fullest(speech: BandSpeech) -> Speech:
    """That of the widest band which has about as much of it as any."""
    most = max(part.seconds for part in speech.values())
    return next(part for part in speech.values() if part.seconds >= _ABOUT * most)


def is_narrow_band(model: Model, frames: Frames) -> bool:
    """Whether a recording's `frames` are too narrow for `model`."""
    if model.band is Band.TELEPHONE or not frames.speech.any():
        return False
    return model.parameters.speech.is_narrow_band(*treble(frames), brief=False)


def word_in(frames: Frames) -> Ints:
    """The rows of the loudest unbroken stretch of speech. None at all if there is no speech."""
    spoken = np.flatnonzero(frames.speech)
    runs = np.split(spoken, np.flatnonzero(np.diff(spoken) > WORD_PAUSE_FRAMES) + 1)
    run = max(runs, key=lambda rows: float(np.exp(frames.mfcc[rows, 0] / 12).sum()))
    return np.arange(run[0], run[-1] + 1) if len(run) else run


def evenly(count: int, most: int) -> list[int]:
    """At most `most` of `count` places, from first to last."""
    return [round(at) for at in np.linspace(0, count - 1, min(count, most)).tolist()]


def _in_rounds(clips: list[Clip]) -> list[Clip]:
    """0 to 9 and round again, so that a segment of them is like an attempt."""
    earlier = [[other.digit for other in clips[:at]].count(c.digit) for at, c in enumerate(clips)]
    return [clips[at] for at in np.argsort(earlier, kind="stable")]


def _analyse_together(model: Model, clips: list[Clip]) -> Analysis:
    centred = [single(clip.samples - clip.samples.mean()) for clip in clips]
    joined = np.concatenate([*centred, np.zeros(STEP, np.float32)])
    frames = model.features.of(joined)
    if model.telephone and is_narrow_band(model, frames):
        model = model.telephone
        frames = model.features.of(joined)
    own, unused = _speech(model, clips, joined, frames)
    speech = {model.band: own}
    if telephone := model.telephone:
        sent = _down_line(joined, telephone.parameters.enrolment)
        speech[Band.TELEPHONE], _ = _speech(telephone, clips, sent, telephone.features.of(sent))
    return Analysis(clips, model.band, frames, speech, unused)


def _speech(
    model: Model, clips: list[Clip], joined: Floats, frames: Frames
) -> tuple[Speech, list[str]]:
    """From the `frames` of the `joined` clips; and the names of those that were of no use."""
    parameters, of_digits = model.parameters.enrolment, clips[0].digit is not None
    copies = max(parameters.noisy_copies, parameters.digit_copies if of_digits else 0)
    heard = [frames, *map(model.features.of, _noisy_copies(joined, copies, parameters))]
    segments = _segments(heard[: 1 + parameters.noisy_copies], parameters, of_digits)

    takes: list[list[Floats]] = [[] for _ in DIGITS]
    unused = []
    ends = np.cumsum([0, *(len(clip.samples) for clip in clips)]) // HOP + DELAY
    for clip, start, end in zip(clips, ends, ends[1:], strict=False):
        rows = start + word_in(frames.select(slice(start, end)))
        if not len(rows) or (of_digits and len(rows) not in DIGIT_FRAMES):
            unused.append(clip.name)
        elif clip.digit is not None:
            takes[clip.digit].append(_as_stored(np.array([copy.mfcc[rows] for copy in heard])))
    return Speech(segments, takes), unused


def _down_line(samples: Floats, parameters: EnrolmentParameters) -> Floats:
    """At a level that suits G.711, however quiet the recording."""
    scaled = samples * (0.5 / max(float(np.abs(samples).max()), 1e-9))
    stretches = np.array_split(scaled, 1 + len(samples) // LINE_STRETCH)
    return np.concatenate([Line(*parameters.line_hz)(stretch) for stretch in stretches])


def _noisy_copies(samples: Floats, count: int, parameters: EnrolmentParameters) -> Iterable[Floats]:
    """Every other one is also in a room. They are always the same ones."""
    random = np.random.default_rng(0)
    for copy in range(count):
        stretches = []
        for stretch in np.array_split(samples, max(1, len(samples) // NOISE_STRETCH)):
            sound = in_room(stretch, Augmentation().room(random)) if copy % 2 else stretch
            noise = noises.rumble(len(sound), random)
            stretches.append(mixed(sound, noise, random.uniform(*parameters.noisy_snr_db)))
        yield np.concatenate(stretches)


def _segments(
    heard: Sequence[Frames], parameters: EnrolmentParameters, of_digits: bool
) -> list[Segment]:
    spoken = np.flatnonzero(heard[0].speech)
    if not len(spoken):
        return []
    wanted = max(parameters.least_segments, round(len(spoken) / parameters.segment_frames))
    segments = []
    for rows in np.array_split(spoken, min(wanted, max(1, len(spoken) // SHORTEST_SEGMENT_FRAMES))):
        spans = (frames.select(slice(rows[0], rows[-1] + 1)) for frames in heard)
        copies = [_as_stored(span.features[span.speech]) for span in spans]
        segments.append(Segment([copy for copy in copies if 2 * len(copy) >= len(rows)], of_digits))
    return segments


def _as_stored(features: Floats) -> Floats:
    """A site that keeps no audio keeps these, and must make the same voiceprint from them."""
    return single(features.astype(np.float16))
