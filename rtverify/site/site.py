"""A site, open for use: where verifiers come from."""

import functools
import os
from typing import Self

from numpy.typing import ArrayLike

from rtverify.errors import ClaimError, RtverifyError
from rtverify.site.backend import Backend
from rtverify.site.making import ensure_site
from rtverify.site.upkeep import load_model, rebuild_missing_voices
from rtverify.store.facts import KEEPS_AUDIO
from rtverify.store.home import Home
from rtverify.store.settings import Settings, load_settings
from rtverify.store.store import Store
from rtverify.verify.challenge import parse_prompt
from rtverify.verify.model import Model
from rtverify.verify.outcome import Decision
from rtverify.verify.verifier import ClaimedVoice, Verifier

MODELS_KEPT = 4


class Site:
    """Every call sees the members and the model as they are then. Threads may share a site."""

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
        self.store = Store(self.home)
        self.roster = self.store.roster
        self.settings = settings or load_settings(self.home)
        key, model = load_model(self.store, mend=True)
        self._opened_with = Backend(self.store, key, model)
        self._backend = functools.lru_cache(MODELS_KEPT)(self._load_backend)
        rebuild_missing_voices(self.store, self._opened_with.voices)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.store.database.close()

    def verifier(
        self,
        name: str,
        prompt: str | None = None,
        *,
        second_prompt: str | None = None,
        door: str | None = None,
        wait_seconds: float | None = None,
        pause_seconds: float | None = None,
    ) -> Verifier:
        """Begin an attempt by `name` at `door`, by default the only one; or raise `ClaimError`.

        With a `second_prompt`, it may ask again. Speech must begin within `wait_seconds` of audio,
        if given. `pause_seconds` overrides the settings' longest pause.
        """
        if second_prompt is not None and prompt is None:
            raise RtverifyError("a second prompt needs a first")
        prompts = [None if text is None else parse_prompt(text) for text in (prompt, second_prompt)]
        with self.store.transaction():
            self.roster.admit_now(name, door and self.settings.door(door))
            door = self.settings.judging_door(door)
            claimed = self.claim(name, prompted=prompt is not None, door=door)
        limits = self.settings.limits._replace(wait_seconds=wait_seconds)
        if pause_seconds:
            limits = limits._replace(pause_seconds=pause_seconds)
        return Verifier(claimed, limits, *prompts)

    def verify(
        self, name: str, samples: ArrayLike, prompt: str | None = None, *, door: str | None = None
    ) -> Decision:
        """Decide on a whole recording, at 16 kHz."""
        return self.verifier(name, prompt, door=door).finish(samples)

    def claim(
        self, name: str, *, prompted: bool = False, door: str | None = None, searched: int = 1
    ) -> ClaimedVoice:
        """What a verifier needs to weigh speech against `name`, or else a `ClaimError`."""
        with self.store.transaction():
            person = self.roster.admit(name)
            if prompted and not person.digits:
                raise ClaimError(
                    "no_digits",
                    f"{person.name} has no enrolled digits, so cannot answer a prompt: add them"
                    " with rtverify enroll NAME, at the microphone or from subfolders 0 to 9",
                )
            backend, door = self.backend(person.model), door if self.learns else None
            voiceprints = backend.voiceprints(person, prompted=prompted, door=door)
            return backend.claimed(voiceprints, self.settings, searched)._replace(person=person.id)

    def backend(self, key: str | None = None) -> Backend:
        """Under the model whose key is `key`; by default, under the site's."""
        with self.store.transaction():
            key = key or self.store.models.current
            return self._opened_with if key == self._opened_with.key else self._backend(key)

    @property
    def model(self) -> Model:
        return self.backend().model

    @property
    def keeps_audio(self) -> bool:
        chosen = self.settings.keep_audio
        return bool(self.store.facts.get(KEEPS_AUDIO)) if chosen is None else chosen

    @property
    def learns(self) -> bool:
        return self.settings.learn and self.keeps_audio

    def _load_backend(self, key: str) -> Backend:
        return Backend(self.store, *load_model(self.store, key))
