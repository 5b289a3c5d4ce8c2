"""Making a voiceprint, or adding to one."""

import functools
import secrets
import time
from collections.abc import Iterable
from datetime import date
from typing import NamedTuple

import msgspec

from rtverify.common.names import clean_name
from rtverify.enrolment.clips import gather
from rtverify.enrolment.screening import screened
from rtverify.enrolment.takes import check_takes
from rtverify.enrolment.whose import check_one_voice, check_whose
from rtverify.errors import EnrolmentError
from rtverify.site import recorded
from rtverify.site.backend import Backend
from rtverify.site.site import Site
from rtverify.store.changes import record_change
from rtverify.store.recordings import Origin, Recording
from rtverify.store.roster import Person
from rtverify.verify.derived import LEAST_SPEECH_SECONDS, Derived
from rtverify.verify.repeats import without_repeats
from rtverify.verify.speech import BandSpeech, Clip, fullest

LEAST_ADDED_SECONDS = 1.0
GOOD_SPEECH_SECONDS = 10.0
MOST_KEPT_SECONDS = 3600
"""Of one person's recordings. Adding to a voiceprint analyses them all again."""

REFINEMENT_DROPPED = "The site's refinement was dropped. Run rtverify refine again."
FROM_FILES = Origin("file")


class Enrolled(msgspec.Struct):
    person: Person
    warnings: list[str]


class _Heard(NamedTuple):
    """What one model makes of the new recordings alone."""

    speech: BandSpeech
    derived: Derived
    warnings: list[str]


class Draft(NamedTuple):
    """A voiceprint that is not yet stored, and the new `speech` in it."""

    person: Person
    backend: Backend
    derived: Derived
    speech: BandSpeech
    warnings: list[str]


def enroll(
    site: Site,
    name: str,
    clips: Iterable[Clip],
    *,
    guest: bool | None = None,
    replace: bool = False,
    force: bool = False,
    origin: Origin = FROM_FILES,
) -> Enrolled:
    """Enrol `name`, or add to their voiceprint; with `replace`, start it afresh.

    With `guest` left out, somebody new is a member and somebody known stays what they were.
    Unless `force`d, speech that is clearly not theirs, is clearly another's or is in two voices
    is refused, and so are digits that are mixed up.
    """
    return Application(site, name, clips, guest=guest, replace=replace, force=force).store(origin)


class Application:
    """Somebody's request to be enrolled. Nothing is changed until it is stored."""

    def __init__(
        self,
        site: Site,
        name: str,
        clips: Iterable[Clip],
        *,
        guest: bool | None = None,
        replace: bool = False,
        force: bool = False,
    ) -> None:
        self._site, self._name, self._offer = site, clean_name(name), gather(clips)
        self._guest, self._replace, self._force = guest, replace, force
        self._heard = functools.cache(self._hear)
        self._heard(site.backend())  # before the site is locked

    def draft(self) -> Draft:
        """What storing it would give, as the site is now."""
        site = self._site
        known = site.roster.find(self._name)
        adding = None if self._replace else known
        backend = site.backend(adding.model if adding else None)
        derived = self._heard(backend).derived
        if not adding:
            _require(derived.speech_seconds, LEAST_SPEECH_SECONDS)
        if not self._force:
            check_whose(backend, derived.voices, self._name, replace=self._replace)
        if adding:
            backend, speech = self._added_to(adding)
            derived = Derived.of(backend.model, speech)
        else:
            speech = backend.voices.speech(None, [self._heard(backend).speech])
        person = site.roster.find_listed(self._name)
        person = person or Person(id="", name=self._name, enrolled=date.today(), model=backend.key)
        person = msgspec.structs.replace(
            backend.voices.described(person, derived),
            id=adding.id if adding else secrets.token_hex(8),
            enrolled=known.enrolled if known else date.today(),
            guest=person.guest if self._guest is None else self._guest,
        )
        new, _, warnings = self._heard(backend)
        offered_seconds = fullest(new).seconds + (adding.speech_seconds if adding else 0)
        advice = self._advice(person, offered_seconds, fullest(speech).seconds)
        return Draft(person, backend, derived, new, warnings + advice)

    def store(self, origin: Origin, consented: date | None = None) -> Enrolled:
        site, store = self._site, self._site.store
        with store.transaction(write=True):
            person, backend, derived, speech, warnings = self.draft()
            person = msgspec.structs.replace(person, consented=consented or person.consented)
            if store.cache.drop_refinement():
                warnings.append(REFINEMENT_DROPPED)
            known = site.roster.find(self._name)
            if known and self._replace:
                site.roster.erase(known)
            site.roster.save(person)
            earlier = store.recordings.enrolled(person.id)
            like = Recording(
                enrolment=earlier[-1].enrolment + 1 if earlier else 1,
                origin=origin.kind,
                door=origin.door,
                time=time.time(),
            )
            if site.keeps_audio:
                kept = list(recorded.as_audio(like, self._offer.clips))
            else:
                kept = [recorded.as_features(like, backend.model, speech)]
            for recording, payload in kept:
                store.recordings.add(person.id, recording, payload)
            if sum(r.seconds for r in store.recordings.enrolled(person.id)) > MOST_KEPT_SECONDS:
                raise EnrolmentError(
                    f"{person.name} would have over {MOST_KEPT_SECONDS // 60} minutes of"
                    " recordings: run rtverify members drop on some, or start afresh with --replace"
                )
            backend.voices.save(person, derived)
            how = "new" if not known else "replaced" if self._replace else "added to"
            detail = f"{'guest' if person.guest else 'member'}, {how}" + ", forced" * self._force
            record_change(site.home, "enrolled", person=person.name, detail=detail)
        return Enrolled(person, warnings)

    def _hear(self, backend: Backend) -> _Heard:
        new, warnings = screened(backend.model, self._offer)
        _require(fullest(new).seconds, LEAST_ADDED_SECONDS)
        speech = backend.voices.speech(None, [new])
        derived = Derived.of(backend.model, speech)
        if not self._force:
            band = next(iter(derived.voices))
            model = backend.model.bands[band]
            talk_files = sum(clip.digit is None for clip in self._offer.clips)
            check_one_voice(model.engine, without_repeats(model, speech[band].segments), talk_files)
            if speech[band].has_digits:
                warnings += check_takes(speech[band].takes, model.parameters.prompt)
        return _Heard(new, derived, warnings)

    def _added_to(self, person: Person) -> tuple[Backend, BandSpeech]:
        """Somebody under an earlier model moves to the site's once it has all that they need."""
        for backend in (self._site.backend(), self._site.backend(person.model)):
            speech = backend.voices.speech(person, [self._heard(backend).speech])
            has_enough = fullest(speech).seconds >= LEAST_SPEECH_SECONDS
            has_digits = any(part.has_digits for part in speech.values())
            if backend.key == person.model or (has_enough and has_digits >= person.digits):
                break
        return backend, speech

    def _advice(self, person: Person, offered_seconds: float, sampled_seconds: float) -> list[str]:
        advice = []
        if sampled_seconds < offered_seconds - LEAST_SPEECH_SECONDS:
            advice.append(
                "A voiceprint holds about 3 minutes of speech, so an even sample is used."
            )
        if (repeated := sampled_seconds - person.speech_seconds) > LEAST_ADDED_SECONDS:
            advice.append(
                f"{repeated:.0f} s of the speech is the same audio again, and counts once."
            )
        if person.speech_seconds < GOOD_SPEECH_SECONDS:
            advice.append(
                f"That is only {person.speech_seconds:.0f} s of speech. Enrolling more will help."
            )
        if person.guest and self._guest is None:
            advice.append(f"{person.name} is still a guest. To admit them, enrol with --member.")
        return advice


def _require(seconds: float, least: float) -> None:
    if seconds < least:
        raise EnrolmentError(
            f"there is only {seconds:.1f} s of speech, and a voiceprint needs"
            f" {LEAST_SPEECH_SECONDS:.0f} s: record about 30 seconds of talking"
        )
