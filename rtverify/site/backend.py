"""The site's back end under one model: its gallery, its calibration and each voiceprint."""

import functools
import hashlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from rtverify.common.names import name_key
from rtverify.errors import ClaimError, DamageError
from rtverify.site.voices import Voices
from rtverify.store.roster import Person
from rtverify.store.store import Store
from rtverify.verify import format_1
from rtverify.verify.calibration import Calibration
from rtverify.verify.gallery import Gallery, Voiceprint
from rtverify.verify.model import FORMAT, Model
from rtverify.verify.policy import Policy
from rtverify.verify.stopping import StoppingRule
from rtverify.verify.verifier import ClaimedVoice

VOICEPRINTS_KEPT = 128


class _StoredTuning(msgspec.Struct):
    """`format` is that of the model files whose calibration it is written like."""

    format: int
    calibration: dict[str, Any]


class Backend:
    """What it keeps in memory is dropped whenever the store's revision changes."""

    def __init__(self, store: Store, key: str, model: Model) -> None:
        self.key, self.model, self._store = key, model, store
        self.voices = Voices(store, key, model)
        self._gallery = functools.lru_cache(1)(self._load_gallery)
        self._voiceprint = functools.lru_cache(VOICEPRINTS_KEPT)(self._load_voiceprint)
        self._calibration = functools.lru_cache(1)(self._load_calibration)

    def people(self) -> list[Person]:
        """Those who are verified under this model, and those who were and have moved on."""
        with self._store.transaction():
            cached = self._store.cache.holders(self.key)
            return [p for p in self._store.roster.people() if p.model == self.key or p.id in cached]

    def representatives(self, people: Sequence[Person]) -> list[Person]:
        """An even sample of a large site, which one person's coming or going hardly changes."""
        shuffled = sorted(people, key=lambda p: hashlib.sha256(name_key(p.name).encode()).digest())
        return shuffled[: self.model.parameters.engine.gallery_voices]

    @property
    def gallery(self) -> Gallery:
        with self._store.transaction():
            return self._gallery(self._store.facts.revision)

    def gallery_without(self, name: str | None) -> Gallery:
        with self._store.transaction():
            left_out = self._store.roster.find(name) if name else None
            voices = {}
            for person in self.representatives([p for p in self.people() if p != left_out]):
                with suppress(DamageError):  # it refuses their own claims, and nobody else's
                    voices[person.id] = self.voices.voice(person)
            return Gallery(self.model.engine, voices)

    def voiceprint(self, person: Person, *, prompted: bool = False) -> Voiceprint:
        with self._store.transaction():
            return self._voiceprint(person, prompted, self._store.facts.revision)

    def claimed(self, voiceprint: Voiceprint, policy: Policy, searched: int = 1) -> ClaimedVoice:
        """`searched` is how many members share the false-accept rate, as when identifying."""
        calibration, statistics = self.calibration, voiceprint.statistics
        if problem := self.too_few_voices(statistics.others + 1):
            raise ClaimError("not_calibrated", problem)
        rule = StoppingRule(calibration, statistics, policy, searched)
        return ClaimedVoice(self.model, voiceprint, rule)

    def too_few_voices(self, voices: int) -> str | None:
        needed = self.calibration.least_others + 1
        if self.calibration.is_fitted or voices >= needed:
            return None
        return (
            "this model has no calibration of its own, so the site accepts nobody until it has"
            f" {needed} voices, and it has {voices}: enrol more members or guests"
        )

    @property
    def calibration(self) -> Calibration:
        """From `rtverify tune`, else the model's."""
        return self._calibration(self._store.models.tuning(self.key))

    def set_calibration(self, calibration: Calibration) -> None:
        tuning = _StoredTuning(FORMAT, msgspec.to_builtins(calibration))
        self._store.models.set_tuning(self.key, msgspec.json.encode(tuning).decode())

    def _load_gallery(self, revision: str | None) -> Gallery:
        self._voiceprint.cache_clear()  # they may hold a part of somebody who has been removed
        return self.gallery_without(None)

    def _load_voiceprint(self, person: Person, prompted: bool, revision: str | None) -> Voiceprint:
        voices, gallery = self.voices, self._gallery(revision)
        voice = gallery.voices.get(person.id) or voices.voice(person)
        templates = voices.templates(person) if prompted else None
        return gallery.voiceprint(person.id, voice, templates, voices.refinement(person))

    def _load_calibration(self, text: str | None) -> Calibration:
        if text is None:
            return self.model.calibration
        try:
            tuning = msgspec.json.decode(text, type=_StoredTuning)
            fields = tuning.calibration
            if tuning.format == 1:
                fields = format_1.upgrade_calibration(fields)
            return msgspec.convert(fields, Calibration)
        except (msgspec.MsgspecError, LookupError, ValueError, TypeError) as error:
            raise DamageError(
                f"the tuning in {self._store.home.voices} is damaged: run rtverify tune --undo"
            ) from error
