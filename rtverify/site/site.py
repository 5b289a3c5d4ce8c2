"""A site, open for use: where verifiers come from."""

import functools
import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Self

import msgspec
from numpy.typing import ArrayLike

from rtverify.common.names import name_key
from rtverify.errors import ClaimError, DamageError, SiteError
from rtverify.site.making import ensure_site, load_model
from rtverify.site.voices import Voices
from rtverify.store.home import Home
from rtverify.store.roster import TUNING, Person, Roster
from rtverify.store.settings import Settings, load_settings
from rtverify.verify.calibration import Calibration
from rtverify.verify.challenge import parse_prompt
from rtverify.verify.checks.templates import Digits
from rtverify.verify.gallery import MOST_VOICES, Gallery, Voiceprint
from rtverify.verify.looks import Limits, SequentialTest
from rtverify.verify.outcome import Decision
from rtverify.verify.pipeline import Hearing
from rtverify.verify.stopping import Rule, too_few_voices
from rtverify.verify.verifier import Verifier

FEW_VOICES = 5
VOICEPRINTS_KEPT = 128


class Site:
    """Every call sees the members as they are at that moment. Threads may share a site."""

    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        *,
        create: bool = False,
        settings: Settings | None = None,
    ) -> None:
        """Open the site in `home`, else in `RTVERIFY_HOME`. With `create`, make it if need be."""
        self.home = Home.find(home)
        if create:
            ensure_site(self.home)
        self.roster = Roster(self.home)
        self.voices = Voices(self.roster)
        self.settings = settings or load_settings(self.home)
        self.model = load_model(self.roster)
        self.engine = self.model.engine
        self._model_digest = self.roster.fact(self.home.model.name)
        self._gallery = functools.lru_cache(1)(self._load_gallery)
        self._voiceprint = functools.lru_cache(VOICEPRINTS_KEPT)(self._load_voiceprint)
        self._calibration = functools.lru_cache(1)(self._load_calibration)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.roster.database.close()

    def reconnect(self) -> None:
        """Call this in a forked child, which may not use its parent's connection."""
        self._inherited = self.roster  # closing it here would release the parent's locks
        self.roster = Roster(self.home)
        self.voices = Voices(self.roster)

    def verifier(
        self,
        name: str,
        prompt: str | None = None,
        *,
        wait_seconds: float | None = None,
        pause_seconds: float | None = None,
    ) -> Verifier:
        """Begin an attempt by `name`, or raise `ClaimError`.

        Speech must begin within `wait_seconds` of audio, if given. `pause_seconds` overrides the
        settings' longest pause.
        """
        hearing = Hearing(self.model.features, self.engine)
        voiceprint, rule, digits = self.claim(name, prompt)
        limits = self.limits._replace(wait=wait_seconds, pause=pause_seconds or self.limits.pause)
        return Verifier(hearing, SequentialTest(hearing, voiceprint, rule, limits, digits))

    def verify(self, name: str, samples: ArrayLike, prompt: str | None = None) -> Decision:
        """Decide on a whole recording, at 16 kHz."""
        return self.verifier(name, prompt).finish(samples)

    def claim(
        self, name: str, prompt: str | None = None
    ) -> tuple[Voiceprint, Rule, tuple[Digits, str] | None]:
        """What a sequential test needs to weigh this claim."""
        with self.roster.database.transaction():
            person = self.roster.admit(name)
            if prompt is not None and not person.digits:
                raise ClaimError(
                    "no_digits",
                    f"{person.name} has no enrolled digits, so cannot answer a prompt:"
                    " add them with"
                    " rtverify enroll NAME, at the microphone or with a folder of"
                    " subfolders 0 to 9",
                )
            voiceprint = self.voiceprint(person, prompted=prompt is not None)
            digits = None if prompt is None else (self.voices.digits(person), parse_prompt(prompt))
            return voiceprint, self.rule(voiceprint), digits

    @property
    def limits(self) -> Limits:
        return Limits(self.settings.max_speech_seconds, self.settings.max_pause_seconds)

    @property
    def gallery(self) -> Gallery:
        with self.roster.database.transaction():
            return self._gallery(self.roster.revision)

    def gallery_without(self, name: str | None) -> Gallery:
        with self.roster.database.transaction():
            left_out = self.roster.find(name) if name else None
            people = representatives(
                [person for person in self.roster.people() if person != left_out]
            )
            voices = {}
            for person in people:
                with suppress(DamageError):  # it refuses their own claims, and nobody else's
                    voices[person.id] = self.voices.voice(person)
            return Gallery(self.engine, voices)

    @property
    def calibration(self) -> Calibration:
        """From `rtverify tune`, else the model's."""
        return self._calibration(self.roster.fact(TUNING))

    def voiceprint(self, person: Person, *, prompted: bool = False) -> Voiceprint:
        with self.roster.database.transaction():
            return self._voiceprint(person, prompted, self.roster.revision)

    def rule(self, voiceprint: Voiceprint, searched: int = 1) -> Rule:
        return Rule(self.calibration, voiceprint.standing, self.settings, searched)

    def remarks(self) -> list[str]:
        """What the operator should know about how well the site knows itself."""
        voices = len(self.roster.people())
        guests = "enrol other people at the same microphone, with rtverify enroll NAME --guest"
        if self.calibration.least_others and voices <= self.calibration.least_others:
            return [f"Note: {too_few_voices(self.calibration, voices)}."]
        if 0 < voices < FEW_VOICES:
            return [
                f"With {voices} voice{'s' * (voices > 1)} the site knows little about"
                " impostors, so it"
                f" is stricter. Adding guests will help: {guests}."
            ]
        return []

    def _load_gallery(self, revision: str | None) -> Gallery:
        if self.roster.fact(self.home.model.name) != self._model_digest:
            raise SiteError(f"{self.home.voices} now belongs with another model: restart")
        self._voiceprint.cache_clear()  # they may hold a part of somebody who has been removed
        return self.gallery_without(None)

    def _load_voiceprint(self, person: Person, prompted: bool, revision: str | None) -> Voiceprint:
        voice, refined = self.voices.voice(person), self.voices.refinement(person)
        return self._gallery(revision).voiceprint(person.id, voice, refined, prompted=prompted)

    def _load_calibration(self, tuned: str | None) -> Calibration:
        try:
            return msgspec.json.decode(tuned, type=Calibration) if tuned else self.model.calibration
        except msgspec.MsgspecError as error:
            raise SiteError(
                f"the tuning in {self.home.voices} is damaged: run rtverify tune --undo"
            ) from error


def representatives(people: Sequence[Person]) -> list[Person]:
    """An even sample of a large site, which one person's coming or going hardly changes."""
    return sorted(
        people, key=lambda person: hashlib.sha256(name_key(person.name).encode()).digest()
    )[:MOST_VOICES]
