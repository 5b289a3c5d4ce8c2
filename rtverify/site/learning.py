"""Keeping the answers of sure accepts, so that a door learns its members; and undoing that."""

import collections
import time
from datetime import date, datetime

from rtverify.common.names import name_key
from rtverify.site import recorded
from rtverify.site.site import Site
from rtverify.store.changes import record_change
from rtverify.store.recordings import Recording
from rtverify.store.roster import Person
from rtverify.verify.verifier import Verifier

MOST_AT_A_DOOR = 8
MOST_IN_ALL = 32
"""How many of one person's answers are kept."""


def learn(site: Site, verifier: Verifier, door: str | None = None) -> bool:
    """Learn from a finished attempt at `door`, if it was a sure accept and the site learns.

    Returns whether it did. The site is locked only to store the result.
    """
    clips = verifier.sure_answers() if site.learns else []
    if not clips:
        return False
    store, door = site.store, site.settings.door(door)
    with store.transaction():
        if (person := store.roster.with_id(verifier.person)) is None:
            return False
        backend, before = site.backend(person.model), store.recordings.of(person.id)
        templates = backend.voices.all_templates(person)
        stored = backend.voices.doors.stored_answers(person.id, door)
    like = Recording(enrolment=0, origin="door", door=door, time=time.time(), learnt=True)
    new = list(recorded.as_audio(like, clips))
    dropped = _making_way([recording for recording, _ in stored], MOST_AT_A_DOOR - len(new))
    kept = [answer for answer in stored if answer[0] not in dropped]
    voices = backend.voices.doors.derive([*kept, *new], templates)
    elsewhere = [r for r in before if r.learnt and name_key(r.door or "") != name_key(door)]
    displaced = _making_way(elsewhere, MOST_IN_ALL - len(kept) - len(new))
    with store.transaction(write=True):
        if (store.roster.with_id(person.id), store.recordings.of(person.id)) != (person, before):
            return False  # an operator has changed something meanwhile
        for recording in (*dropped, *displaced):
            store.recordings.drop(person.id, recording)
        for recording, payload in new:
            store.recordings.add(person.id, recording, payload)
        backend.voices.doors.save(person.id, door, voices)
        backend.voices.doors.make_again(person.id, _doors(displaced), templates)
    for band in voices:
        backend.voices.doors.gallery(door, band)  # so that the next claim need not load it
    return True


def unlearn(site: Site, person: Person, since: datetime | None) -> int:
    """Erase what was learnt of `person` from `since` on, or ever. Returns how many answers went."""
    store = site.store
    with store.transaction(write=True):
        recordings = store.recordings.learnt(person.id, since)
        if recordings:
            for recording in recordings:
                store.recordings.drop(person.id, recording)
            voices = site.backend(person.model).voices
            voices.doors.erase(person.id, _doors(recordings))
            voices.doors.make_again(person.id, _doors(recordings), voices.all_templates(person))
            detail = f"{len(recordings)} answers" + (f", since {since}" if since else "")
            record_change(site.home, "unlearnt", person=person.name, detail=detail, shuts_out=True)
    return len(recordings)


def _making_way(recordings: list[Recording], room: int) -> list[Recording]:
    """Those to drop: the oldest of the fullest days, so that no one day displaces the rest."""
    kept, dropped = sorted(recordings, key=lambda recording: recording.id), []
    while len(kept) > room:
        days = [date.fromtimestamp(recording.time) for recording in kept]
        fullest, _ = collections.Counter(days).most_common(1)[0]
        dropped.append(kept.pop(days.index(fullest)))
    return dropped


def _doors(recordings: list[Recording]) -> set[str]:
    return {recording.door for recording in recordings if recording.door}
