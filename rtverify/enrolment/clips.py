"""The recordings offered for an enrolment: finding them, and taking as much as is of use."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from rtverify.audio import RATE, flac
from rtverify.audio.files import read_audio
from rtverify.audio.folders import is_hidden, recordings_in
from rtverify.audio.levels import as_samples
from rtverify.common.text import some
from rtverify.errors import EnrolmentError
from rtverify.verify.challenge import DIGITS
from rtverify.verify.speech import Clip

MOST_AUDIO_SECONDS = 600


class Offer(NamedTuple):
    """Clips exactly as they would be stored, so that a voiceprint made again is the same."""

    clips: list[Clip]
    warnings: list[str]


def read_clips(paths: Iterable[str | os.PathLike[str]]) -> Iterator[Clip]:
    """Files, and folders with their subfolders. Subfolders that are exactly 0 to 9 hold digits."""
    for path in map(Path, paths):
        if not path.is_dir():
            yield Clip(read_audio(path), str(path))
            continue
        files = list(recordings_in(path))
        if not files:
            raise EnrolmentError(f"there are no recordings in {path}")
        folders = {e.name for e in path.iterdir() if e.is_dir() and not is_hidden(e.name)}
        if len(folders) > 5 and folders < set(DIGITS):
            raise EnrolmentError(f"{path} has no folder for the digit {min(set(DIGITS) - folders)}")
        for file in files:
            top = file.relative_to(path).parts[0]
            digit = int(top) if folders == set(DIGITS) and top in folders else None
            yield Clip(read_audio(file), str(file), digit)


def gather(clips: Iterable[Clip]) -> Offer:
    """All the digits, and the talk up to its limit. A recording that comes twice is taken once."""
    kept, seen, repeated = [], dict[bytes, Clip](), []
    talk_room = digit_room = MOST_AUDIO_SECONDS * RATE
    for clip in clips:
        samples = as_samples(clip.samples)
        digest = hashlib.sha256(samples.tobytes()).digest()
        if (first := seen.get(digest)) and samples.any():
            if None not in (first.digit, clip.digit) and first.digit != clip.digit:
                raise EnrolmentError(
                    f"{first.name} and {clip.name} are the same recording, so cannot be both"
                    f" {first.digit} and {clip.digit}: give each digit its own takes"
                )
            if first.digit == clip.digit:
                repeated.append(clip.name)
                continue
        seen[digest] = clip._replace(samples=samples[:0].copy())  # a view would keep all the audio
        if clip.digit is None:
            samples, talk_room = samples[: max(talk_room, 0)], talk_room - len(samples)
        elif (digit_room := digit_room - len(samples)) < 0:
            raise EnrolmentError(
                f"with {clip.name}, the takes of digits last over {MOST_AUDIO_SECONDS // 60}"
                " minutes: give 3 of each, one take to a file"
            )
        if len(samples):
            kept.append(clip._replace(samples=flac.as_kept(samples)))
    if not kept:
        raise EnrolmentError("no recordings were given")
    warnings = []
    if repeated:
        warnings.append(f"The same audio came twice, and counts once: {some(repeated)}.")
    if talk_room < 0:
        warnings.append(f"Only the first {MOST_AUDIO_SECONDS // 60} minutes were used.")
    return Offer(kept, warnings)
