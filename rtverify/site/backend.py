"""The site's back end under one model: in each band, its gallery and each voiceprint."""

import functools
import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress

from rtverify.common.names import name_key
from rtverify.errors import ClaimError, DamageError
from rtverify.site.tuning import Calibrations
from rtverify.site.voices import Voices
from rtverify.store.roster import Person
from rtverify.store.store import Store
from rtverify.verify.gallery import Gallery, Voiceprint
from rtverify.verify.model import Band, Model
from rtverify.verify.policy import Policy
from rtverify.verify.stopping import StoppingRule
from rtverify.verify.verifier import ClaimedVoice

VOICEPRINTS_KEPT = 128


class Backend:
    """What it keeps in memory is dropped whenever the store's revision changes."""

    def __init__(self, store: Store, key: str, model: Model) -> None:
        self.key, self.model, self._store = key, model, store
        self.voices = Voices(store, key, model)
        self.calibrations = Calibrations(store, key, model)
        self._galleries = functools.lru_cache(1)(self._load_galleries)
        self._voiceprints = functools.lru_cache(VOICEPRINTS_KEPT)(self._load_voiceprints)

    def people(self) -> list[Person]:
        """Those who are verified under this model, and those who were and have moved on."""
        with self._store.transaction():
            cached = self._store.cache.holders(self.key)
            return [p for p in self._store.roster.people() if p.model == self.key or p.id in cached]

    def shuffled(self, people: Sequence[Person]) -> list[Person]:
        """Any first few are an even sample, which one person's coming or going hardly changes."""
        return sorted(people, key=lambda p: hashlib.sha256(name_key(p.name).encode()).digest())

    def gallery(self, band: Band) -> Gallery:
        with self._store.transaction():
            return self._galleries(self._store.facts.revision)[band]

    def gallery_without(self, name: str | None, band: Band) -> Gallery:
        with self._store.transaction():
            left_out = self._store.roster.find(name) if name else None
            engine, voices = self.model.bands[band].engine, {}
            for person in self.shuffled([p for p in self.people() if p != left_out]):
                with suppress(DamageError):  # it refuses their own claims, and nobody else's
                    if voice := self.voices.voice(person, band):
                        voices[person.id] = voice
                if len(voices) == engine.parameters.gallery_voices:
                    break
            return Gallery(engine, voices)

    def voiceprints(
        self, person: Person, *, prompted: bool = False, door: str | None = None
    ) -> dict[Band, Voiceprint]:
        """For each band in which they have a voice, and digits if `prompted`.

        Under a prompt, they include what `door` has learnt.
        """
        with self._store.transaction():
            enrolled = self._voiceprints(person, prompted, self._store.facts.revision)
            if not (prompted and door):
                return enrolled
            at_door = self.voices.doors.at_door
            return {band: at_door(found, person.id, door, band) for band, found in enrolled.items()}

    def claimed(
        self, voiceprints: Mapping[Band, Voiceprint], policy: Policy, searched: int = 1
    ) -> ClaimedVoice:
        """`searched` is how many members share the false-accept rate, as when identifying."""
        rules = {}
        for band, voiceprint in voiceprints.items():
            if problem := self.too_few_voices(voiceprint.statistics.others + 1, band):
                raise ClaimError("not_calibrated", problem)
            calibration = self.calibrations[band]
            rules[band] = StoppingRule(calibration, voiceprint.statistics, policy, searched)
        return ClaimedVoice(self.model.bands[next(iter(rules))], dict(voiceprints), rules)

    def too_few_voices(self, voices: int, band: Band = Band.WIDE) -> str | None:
        calibration = self.calibrations[band]
        needed = calibration.least_others + 1
        if calibration.is_fitted or voices >= needed:
            return None
        return (
            "this model has no calibration of its own, so the site accepts nobody until it has"
            f" {needed} voices, and it has {voices}: enrol more members or guests at the door"
        )

    def _load_galleries(self, revision: str | None) -> dict[Band, Gallery]:
        self._voiceprints.cache_clear()  # they may hold a part of somebody who has been removed
        self.voices.doors.forget()
        return {band: self.gallery_without(None, band) for band in self.model.bands}

    def _load_voiceprints(
        self, person: Person, prompted: bool, revision: str | None
    ) -> dict[Band, Voiceprint]:
        voices, found = self.voices, {}
        for band, gallery in self._galleries(revision).items():
            voice = gallery.voices.get(person.id) or voices.voice(person, band)
            templates = voices.templates(person, band) if prompted else None
            if voice and (templates or not prompted):
                refinement = voices.refinement(person) if band is Band.WIDE else None
                found[band] = gallery.voiceprint(person.id, voice, templates, refinement)
        return found
