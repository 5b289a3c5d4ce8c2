"""People's voices under one model: derived from their recordings, and cached."""

import itertools
from collections.abc import Iterable
from contextlib import suppress

import msgspec
import numpy as np

from rtverify.errors import DamageError, ModelError
from rtverify.numeric.arrays import Arrays, Floats, pack, single, unpack
from rtverify.site import recorded
from rtverify.site.door_voices import DoorVoices
from rtverify.store.cache import REFINEMENT, VOICE
from rtverify.store.roster import Person
from rtverify.store.store import Store
from rtverify.verify.checks.templates import DigitTemplates
from rtverify.verify.derived import Derived
from rtverify.verify.engines import SpeakerModel
from rtverify.verify.gallery import Refinement
from rtverify.verify.model import Band, Model
from rtverify.verify.speech import BandSpeech, fullest, joined_by_band, thinned_by_band
from rtverify.verify.voice import Voice

_VECTOR, _DIGITS, _TEMPLATES = "vector", "digits", "templates"
_KINDS = (_VECTOR, VOICE, _DIGITS, _TEMPLATES)
"""The vector stands alone, since enrolment reads everybody's. What somebody lacks is empty."""


class Voices:
    """A voice whose cache is missing or damaged is derived again when it is read."""

    def __init__(self, store: Store, key: str, model: Model) -> None:
        self.key, self.model, self._store = key, model, store
        self.doors = DoorVoices(store, key, model)

    def speech(self, person: Person | None, more: Iterable[BandSpeech] = ()) -> BandSpeech:
        """What a voiceprint is made from: `person`'s stored enrolments, and then any `more`."""
        model = self.model
        stored = recorded.stored_speech(self._store, person, model, self.key) if person else []
        parts = [*stored, *(thinned_by_band(model, part) for part in more)]
        return thinned_by_band(model, joined_by_band(model, parts))

    def derive_stored(self, person: Person) -> Derived:
        speech = self.speech(person)
        if not fullest(speech).segments:
            raise recorded.damaged(self._store, person)
        return Derived.of(self.model, speech)

    def described(self, person: Person, derived: Derived) -> Person:
        """`person`, verified by `derived`."""
        seconds, digits = derived.speech_seconds, bool(derived.templates)
        return msgspec.structs.replace(
            person, model=self.key, speech_seconds=seconds, digits=digits
        )

    def save(self, person: Person, derived: Derived) -> None:
        with self._store.transaction(write=True):
            for band in self.model.bands:
                for kind, arrays in _arrays(derived, band).items():
                    self._store.cache.put(person.id, self.key, _named(kind, band), pack(arrays))
            learnt_at = {r.door for r in self._store.recordings.learnt(person.id) if r.door}
            self.doors.make_again(person.id, learnt_at, derived.templates)

    def vector(self, person: Person, band: Band) -> Floats | None:
        return self._read(person, _VECTOR, band).get("vector")

    def voice(self, person: Person, band: Band) -> Voice | None:
        if (vector := self.vector(person, band)) is None:
            return None
        arrays = self._read(person, VOICE, band)
        model = SpeakerModel(vector, single(arrays["mean_offsets"]))
        own_scores, of_digits, contrasts = (
            arrays[n] for n in ("own_scores", "of_digits", "contrasts")
        )
        digits = self._read(person, _DIGITS, band)["digits"]
        return Voice(model, single(arrays["embeddings"]), own_scores, of_digits, contrasts, digits)

    def templates(self, person: Person, band: Band) -> DigitTemplates | None:
        arrays = self._read(person, _TEMPLATES, band)
        return DigitTemplates.from_arrays(arrays) if arrays else None

    def all_templates(self, person: Person) -> dict[Band, DigitTemplates]:
        found = {band: self.templates(person, band) for band in self.model.bands}
        return {band: templates for band, templates in found.items() if templates}

    def refinement(self, person: Person) -> Refinement | None:
        """Only the wide band is refined."""
        try:
            arrays = self._cached(person, REFINEMENT)
        except ModelError as error:
            raise DamageError(
                f"{person.name}'s refinement in {self._store.home.voices} is damaged:"
                " run rtverify refine --undo"
            ) from error
        if arrays is None:
            return None
        own, spread, shift = (float(arrays[name]) for name in Refinement._fields[2:5])
        offsets = arrays.get("mean_offsets")
        return Refinement(arrays["target"], arrays["anti"], own, spread, shift, offsets)

    def save_refinement(self, person: Person, refinement: Refinement) -> None:
        arrays = {
            name: np.asarray(value)
            for name, value in refinement._asdict().items()
            if value is not None
        }
        self._store.cache.put(person.id, self.key, REFINEMENT, pack(arrays))

    def check(self, person: Person) -> None:
        """Raise `DamageError` unless all that is stored of a person reads as it was written."""
        recorded.check(self._store, person, self.model)
        self.refinement(person)
        try:
            for kind, band in itertools.product(_KINDS, self.model.bands):
                self._cached(person, _named(kind, band))
        except ModelError as error:
            raise DamageError(
                f"{person.name}'s voiceprint in {self._store.home.voices} is damaged:"
                " run rtverify engine --rebuild"
            ) from error

    def _read(self, person: Person, kind: str, band: Band) -> Arrays:
        with suppress(ModelError):
            if (arrays := self._cached(person, _named(kind, band))) is not None:
                return arrays
        return _arrays(self.derive_stored(person), band)[kind]

    def _cached(self, person: Person, kind: str) -> Arrays | None:
        data = self._store.cache.get(person.id, self.key, kind)
        return None if data is None else unpack(data, kind)


def _named(kind: str, band: Band) -> str:
    return kind if band is Band.WIDE else f"{band} {kind}"


def _arrays(derived: Derived, band: Band) -> dict[str, Arrays]:
    """By kind."""
    kinds: dict[str, Arrays] = {kind: {} for kind in _KINDS}
    if voice := derived.voices.get(band):
        kinds[_VECTOR] = {"vector": voice.model.vector}
        kinds[_DIGITS] = {"digits": voice.digits}
        kinds[VOICE] = {
            "mean_offsets": voice.model.mean_offsets.astype(np.float16),
            "embeddings": voice.embeddings.astype(np.float16),
            "own_scores": voice.own_scores,
            "of_digits": voice.of_digits,
            "contrasts": voice.contrasts,
        }
    if templates := derived.templates.get(band):
        kinds[_TEMPLATES] = templates.arrays()
    return kinds
