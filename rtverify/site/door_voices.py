"""What each door has learnt of people's voices: derived from the answers kept, and cached."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

import numpy as np

from rtverify.common.names import name_key
from rtverify.errors import AudioError, DamageError, ModelError
from rtverify.numeric.arrays import pack, unpack
from rtverify.site.recorded import samples_in
from rtverify.store.recordings import Payload, Recording
from rtverify.store.store import Store
from rtverify.verify.checks.templates import DigitTemplates
from rtverify.verify.door_voice import DoorGallery, DoorVoice
from rtverify.verify.gallery import Voiceprint
from rtverify.verify.listener import aligned_answer
from rtverify.verify.model import Band, Model
from rtverify.verify.utterance import Excerpt
from rtverify.verify.words import Words

GALLERY_VOICES = 16
"""A door's other voices are represented by this many, so that a claim costs no more."""

GALLERIES_KEPT = 8

Templates = Mapping[Band, DigitTemplates]


class DoorVoices:
    """Whatever is missing or damaged here is left out, and the enrolled voiceprint serves alone."""

    def __init__(self, store: Store, key: str, model: Model) -> None:
        self._store, self._key, self._model = store, key, model
        self._galleries = functools.lru_cache(GALLERIES_KEPT)(self._load_gallery)

    def derive(
        self, answers: Iterable[tuple[Recording, Payload]], templates: Templates
    ) -> dict[Band, DoorVoice]:
        """From one person's `answers` at one door, for each band that any of them is in."""
        by_band: dict[Band, list[tuple[Words, Excerpt]]] = {}
        for words, speech in self.aligned(answers, templates):
            by_band.setdefault(speech.model.band, []).append((words, speech))
        return {
            band: DoorVoice.of(self._model.bands[band].engine, found)
            for band, found in by_band.items()
        }

    def aligned(
        self, answers: Iterable[tuple[Recording, Payload]], templates: Templates
    ) -> Iterator[tuple[Words, Excerpt]]:
        for recording, payload in answers:
            with suppress(AudioError):
                samples = samples_in(payload)
                if found := aligned_answer(self._model, samples, templates, recording.digits):
                    yield found

    def stored_answers(
        self, person: str, door: str | None = None
    ) -> list[tuple[Recording, Payload]]:
        """At `door`, or at any."""
        answers = []
        for recording in self._store.recordings.learnt(person):
            if door is None or name_key(recording.door or "") == name_key(door):
                with suppress(DamageError):
                    answers.append((recording, self._store.recordings.payload(recording)))
        return answers

    def save(self, person: str, door: str, voices: Mapping[Band, DoorVoice]) -> None:
        with self._store.transaction(write=True):
            for band in self._model.bands:
                self._store.cache.drop(person, _kind(door, band), self._key)
            for band, voice in voices.items():
                arrays = {name: np.asarray(value) for name, value in voice._asdict().items()}
                self._store.cache.put(person, self._key, _kind(door, band), pack(arrays))
            self._store.facts.revise_learning()

    def erase(self, person: str, doors: Iterable[str]) -> None:
        """Under every model, since the site may be on its way to another."""
        for door, band in itertools.product(doors, Band):
            self._store.cache.drop(person, _kind(door, band))

    def make_again(self, person: str, doors: Iterable[str], templates: Templates) -> None:
        for door in doors:
            self.save(person, door, self.derive(self.stored_answers(person, door), templates))

    def at_door(self, voiceprint: Voiceprint, person: str, door: str, band: Band) -> Voiceprint:
        """`voiceprint`, with what `door` has learnt."""
        gallery = self.gallery(door, band)
        voice = gallery.voices.get(person) or self._voice(person, door, band)
        return gallery.with_door(voiceprint, person, voice)

    def gallery(self, door: str, band: Band) -> DoorGallery:
        with self._store.transaction():
            facts = self._store.facts
            return self._galleries(door, band, facts.revision, facts.learning_revision)

    def forget(self) -> None:
        """What is in memory may hold a part of somebody who has been removed."""
        self._galleries.cache_clear()

    def _load_gallery(self, door: str, band: Band, *_revisions: str | None) -> DoorGallery:
        people = sorted(self._store.cache.holders(self._key, _kind(door, band)))
        voices = {person: self._voice(person, door, band) for person in people[:GALLERY_VOICES]}
        return DoorGallery({person: voice for person, voice in voices.items() if voice})

    def _voice(self, person: str, door: str, band: Band) -> DoorVoice | None:
        if data := self._store.cache.get(person, self._key, _kind(door, band)):
            with suppress(ModelError):
                arrays = unpack(data, "a door's voice")
                return DoorVoice(arrays["vector"], arrays["digits"], float(arrays["seconds"]))
        return None


def _kind(door: str, band: Band) -> str:
    return f"{band} voice at {name_key(door)}"
