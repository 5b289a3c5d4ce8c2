"""People's voices under one model: derived from their recordings, and cached."""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import msgspec
import numpy as np

from rtverify.errors import DamageError, ModelError
from rtverify.numeric.arrays import Arrays, Floats, pack, single, unpack
from rtverify.site import recorded
from rtverify.store.cache import REFINEMENT, VOICE
from rtverify.store.roster import Person
from rtverify.store.store import Store
from rtverify.verify.checks.templates import DigitTemplates
from rtverify.verify.engines import SpeakerModel
from rtverify.verify.gallery import Refinement
from rtverify.verify.model import Model
from rtverify.verify.speech import Speech
from rtverify.verify.voice import Voice

LEAST_SPEECH_SECONDS = 5.0

_VECTOR, _TEMPLATES = "vector", "templates"


class Derived(NamedTuple):
    """All that one model, whose key is `key`, makes of one person's speech."""

    key: str
    voice: Voice
    templates: DigitTemplates | None
    speech_seconds: float

    def describing(self, person: Person) -> Person:
        """`person`, verified by this."""
        digits = self.templates is not None
        return msgspec.structs.replace(
            person, model=self.key, speech_seconds=self.speech_seconds, digits=digits
        )

    def arrays(self) -> dict[str, Arrays]:
        """By kind. The vector stands alone, since enrolment reads everybody's."""
        voice = self.voice
        kinds: dict[str, Arrays] = {
            _VECTOR: {"vector": voice.model.vector},
            VOICE: {
                "mean_offsets": voice.model.mean_offsets.astype(np.float16),
                "embeddings": voice.embeddings.astype(np.float16),
                "own_scores": voice.own_scores,
                "of_digits": voice.of_digits,
            },
        }
        return kinds | ({_TEMPLATES: self.templates.arrays()} if self.templates else {})


class Voices:
    """A voice whose cache is missing or damaged is derived again when it is read."""

    def __init__(self, store: Store, key: str, model: Model) -> None:
        self.key, self.model, self._store = key, model, store

    def speech(self, person: Person | None, more: Iterable[Speech] = ()) -> Speech:
        """What a voiceprint is made from: `person`'s stored enrolments, and then any `more`."""
        parameters = self.model.parameters.enrolment
        stored = recorded.stored_speech(self._store, person, self.model, self.key) if person else []
        parts = [*stored, *(part.thinned(parameters) for part in more)]
        return Speech.joined(parts).thinned(parameters)

    def derive(self, speech: Speech) -> Derived:
        templates = None
        if speech.has_digits:
            templates = DigitTemplates.from_takes(speech.takes, self.model.parameters.prompt)
        return Derived(self.key, Voice.of(self.model, speech.segments), templates, speech.seconds)

    def derive_stored(self, person: Person) -> Derived:
        speech = self.speech(person)
        if not speech.segments:
            raise recorded.damaged(self._store, person)
        return self.derive(speech)

    def save(self, person: Person, derived: Derived) -> None:
        with self._store.transaction(write=True):
            for kind, arrays in derived.arrays().items():
                self._store.cache.put(person.id, self.key, kind, pack(arrays))

    def vector(self, person: Person) -> Floats:
        return self._read(person, _VECTOR)["vector"]

    def voice(self, person: Person) -> Voice:
        arrays = self._read(person, VOICE)
        model = SpeakerModel(self.vector(person), single(arrays["mean_offsets"]))
        return Voice(model, single(arrays["embeddings"]), arrays["own_scores"], arrays["of_digits"])

    def templates(self, person: Person) -> DigitTemplates:
        return DigitTemplates.from_arrays(self._read(person, _TEMPLATES))

    def refinement(self, person: Person) -> Refinement | None:
        try:
            arrays = self._cached(person, REFINEMENT)
        except ModelError as error:
            raise DamageError(
                f"{person.name}'s refinement in {self._store.home.voices} is damaged:"
                " run rtverify refine --undo"
            ) from error
        if arrays is None:
            return None
        gains = (float(arrays[name]) for name in Refinement._fields[2:])
        return Refinement(arrays["target"], arrays["anti"], *gains)

    def save_refinement(self, person: Person, refinement: Refinement) -> None:
        arrays = {name: np.asarray(value) for name, value in refinement._asdict().items()}
        self._store.cache.put(person.id, self.key, REFINEMENT, pack(arrays))

    def check(self, person: Person) -> None:
        """Raise `DamageError` unless all that is stored of a person reads as it was written."""
        recorded.check(self._store, person)
        self.refinement(person)
        try:
            for kind in (_VECTOR, VOICE, _TEMPLATES):
                self._cached(person, kind)
        except ModelError as error:
            raise DamageError(
                f"{person.name}'s voiceprint in {self._store.home.voices} is damaged:"
                " run rtverify engine --rebuild"
            ) from error

    def _read(self, person: Person, kind: str) -> Arrays:
        with suppress(ModelError):
            if arrays := self._cached(person, kind):
                return arrays
        return self.derive_stored(person).arrays()[kind]

    def _cached(self, person: Person, kind: str) -> Arrays | None:
        data = self._store.cache.get(person.id, self.key, kind)
        return None if data is None else unpack(data, kind)
