"""Enrolments on their way into the store and out of it: as audio, or else as features."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from rtverify.audio import RATE, flac
from rtverify.errors import AudioError, DamageError, ModelError
from rtverify.numeric.arrays import Arrays, Floats, pack, single, unpack
from rtverify.store.recordings import Payload, Recording
from rtverify.store.roster import Person
from rtverify.store.store import Store
from rtverify.verify.challenge import DIGITS
from rtverify.verify.model import Band, Model
from rtverify.verify.speech import (
    BandSpeech,
    Clip,
    Segment,
    Speech,
    analyse,
    fullest,
    joined_by_band,
    thinned_by_band,
)

_PREFIXES = {Band.WIDE: "", Band.TELEPHONE: "telephone_"}
"""Of the names of each band's arrays, where features are kept."""


class Enrolment(NamedTuple):
    """The recordings that came together, and what each holds."""

    recordings: list[Recording]
    payloads: list[Payload]

    @property
    def has_audio(self) -> bool:
        return self.recordings[0].has_audio

    def clips(self) -> list[Clip]:
        return [
            Clip(
                samples_in(payload),
                recording.name,
                int(recording.digits) if recording.digits else None,
            )
            for recording, payload in zip(self.recordings, self.payloads, strict=True)
        ]

    def features(self, model: Model) -> BandSpeech:
        """In each band that they were kept for. The telephone's are marked with their own key."""
        (payload,) = self.payloads
        segments = unpack(payload.segments or b"", "its segments")
        takes = unpack(payload.takes, "its takes") if payload.takes else None
        bands = [Band.WIDE]
        key = segments.get("telephone_key", np.empty(0)).tobytes().hex()
        if model.telephone and model.telephone.feature_key == key:
            bands.append(Band.TELEPHONE)
        speech = {}
        for band in bands:
            prefix = _PREFIXES[band]
            of_digits = segments[f"{prefix}digits"].tolist()
            by_digit = _groups(takes, prefix) if takes else [[]] * len(DIGITS)
            speech[band] = Speech(
                list(map(Segment, _groups(segments, prefix), of_digits)),
                [[take.swapaxes(0, 1) for take in digit] for digit in by_digit],
            )
        return speech

    def speech(self, model: Model) -> BandSpeech:
        return speech_in(model, self.clips()) if self.has_audio else self.features(model)


def samples_in(payload: Payload) -> Floats:
    return flac.decode(flac.Flac(payload.audio or b"", payload.gain or 1.0))


def speech_in(model: Model, clips: Sequence[Clip]) -> BandSpeech:
    return joined_by_band(model, (analysis.speech for analysis in analyse(model, clips)))


def is_usable(recording: Recording, model: Model, key: str) -> bool:
    """Whether the model whose key is `key` can make a voiceprint from it."""
    return recording.feature_key in (None, model.feature_key, key)


def load(store: Store, person: Person) -> list[Enrolment]:
    """All that the site keeps of what a person enrolled, oldest first."""
    with store.transaction():
        groups = itertools.groupby(store.recordings.enrolled(person.id), lambda r: r.enrolment)
        enrolments = [list(recordings) for _, recordings in groups]
        try:
            return [Enrolment(e, list(map(store.recordings.payload, e))) for e in enrolments]
        except DamageError as error:
            raise damaged(store, person) from error


def stored_speech(store: Store, person: Person, model: Model, key: str) -> list[BandSpeech]:
    """That of each of a person's enrolments that `model` can use, thinned to bound the memory."""
    try:
        return [
            thinned_by_band(model, enrolment.speech(model))
            for enrolment in load(store, person)
            if is_usable(enrolment.recordings[0], model, key)
        ]
    except (AudioError, ModelError) as error:
        raise damaged(store, person) from error


def check(store: Store, person: Person, model: Model) -> None:
    """Raise `DamageError` unless every checksum of a person's recordings holds."""
    try:
        for enrolment in load(store, person):
            if not enrolment.has_audio:
                enrolment.features(model)
    except ModelError as error:
        raise damaged(store, person) from error


def damaged(store: Store, person: Person) -> DamageError:
    return DamageError(
        f"{person.name}'s voiceprint in {store.home.voices} is damaged:"
        " restore a backup, or enrol them again with --replace"
    )


def as_audio(like: Recording, clips: Sequence[Clip]) -> Iterator[tuple[Recording, Payload]]:
    """A recording for each clip, with the enrolment, origin and time of `like`."""
    for clip in clips:
        recording = msgspec.structs.replace(
            like,
            name=clip.name.encode(errors="replace").decode(),
            digits=clip.prompt or ("" if clip.digit is None else str(clip.digit)),
            seconds=len(clip.samples) / RATE,
        )
        data, gain = flac.encode(clip.samples)
        yield recording, Payload(gain, data)


def as_features(like: Recording, model: Model, speech: BandSpeech) -> tuple[Recording, Payload]:
    """One recording for a whole enrolment, with none of its audio."""
    speech = thinned_by_band(model, speech)
    recording = msgspec.structs.replace(
        like,
        name="an enrolment",
        digits="".join(itertools.compress(DIGITS, Speech.joined(speech.values()).takes)),
        seconds=fullest(speech).seconds,
        feature_key=model.feature_key,
    )
    segments: Arrays = {}
    takes: Arrays = {}
    for band, part in speech.items():
        prefix = _PREFIXES[band]
        segments |= _flattened([segment.copies for segment in part.segments], prefix)
        segments[f"{prefix}digits"] = np.array([s.of_digits for s in part.segments], bool)
        takes |= _flattened([[take.swapaxes(0, 1) for take in d] for d in part.takes], prefix)
    if model.telephone:
        key = bytes.fromhex(model.telephone.feature_key)
        segments["telephone_key"] = np.frombuffer(key, np.uint8)
    return recording, Payload(segments=pack(segments), takes=pack(takes))


def _flattened(groups: Sequence[Sequence[Floats]], prefix: str) -> Arrays:
    parts = [part for group in groups for part in group]
    return {
        f"{prefix}frames": np.concatenate(parts or [np.empty(0)]).astype(np.float16),
        f"{prefix}lengths": np.array([len(part) for part in parts], int),
        f"{prefix}sizes": np.array([len(group) for group in groups], int),
    }


def _groups(arrays: Arrays, prefix: str) -> list[list[Floats]]:
    frames, lengths, sizes = (arrays[prefix + name] for name in ("frames", "lengths", "sizes"))
    parts = iter(np.split(single(frames), np.cumsum(lengths)))
    return [list(itertools.islice(parts, size)) for size in sizes]
