"""Links by which people enrol themselves, and what they sent, until an operator has approved it."""

import time
from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec

from rtverify.common.names import name_key
from rtverify.common.tokens import new_token, token_digest
from rtverify.errors import RtverifyError
from rtverify.store.changes import record_change
from rtverify.store.database import Database
from rtverify.store.home import Home
from rtverify.store.retention import DAY
from rtverify.store.roster import Person, Roster

Purpose = Literal["new", "add", "replace"]
DEFAULT_DAYS, MOST_DAYS = 3, 30
WAITING_DAYS = 30
"""What nobody approves in this time is erased."""


class Invitation(msgspec.Struct, frozen=True):
    """It holds only while `name` has the `voiceprint` that they had then, or for `new`, none.

    Once it is used, it has the time at which it was `sent`, and the result of their `trial`.
    """

    name: str
    purpose: Purpose
    voiceprint: str
    expires: float
    sent: float | None
    trial: str | None


class Sent(NamedTuple):
    """One recording, as FLAC."""

    digit: int | None
    gain: float
    audio: bytes


class Invitations:
    """A person has at most one. Only a digest of its token is kept."""

    def __init__(self, database: Database, roster: Roster, home: Home) -> None:
        self._database, self._roster, self._home = database, roster, home

    def make(self, name: str, purpose: Purpose = "new", days: float = DEFAULT_DAYS) -> str:
        """Returns the token. Any earlier link of theirs stops working."""
        token = new_token()
        with self._database.transaction(write=True):
            person = self._roster.listed_or_new(name)
            if bool(person.id) != (purpose != "new"):
                raise RtverifyError(
                    f"{person.name} is already enrolled: say whether to add to their voice (--add),"
                    " or to replace it (--replace)"
                    if person.id
                    else f"{person.name} has no voice yet to {purpose}: invite them as new"
                )
            if (earlier := self.of(person.name)) and earlier.sent:
                raise RtverifyError(f"{person.name} awaits approval: approve or decline that first")
            self.drop(person.name)
            self._database.write(
                "INSERT INTO invitations VALUES (?, ?, ?, ?, ?, NULL, NULL)",
                *(name_key(person.name), token_digest(token), purpose, person.id),
                time.time() + days * DAY,
            )
            record_change(self._home, "invited", person=person.name, detail=purpose)
        return token

    def with_token(self, token: str) -> Invitation | None:
        """None unless it can still be used."""
        found = self._select("WHERE digest = ? AND sent IS NULL", token_digest(token))
        return found[0] if found and self.holds(found[0]) else None

    def holds(self, invitation: Invitation) -> bool:
        person = self._roster.find(invitation.name)
        return (person.id if person else "") == invitation.voiceprint

    def of(self, name: str) -> Invitation | None:
        return next(iter(self._select("WHERE person = ?", name_key(name))), None)

    def waiting(self) -> list[Invitation]:
        return self._select("WHERE sent NOT NULL")

    def send(self, token: str, recordings: Sequence[Sent], trial: str | None, terms: str) -> Person:
        """Use up an invitation. `terms` says what they consented to."""
        with self._database.transaction(write=True):
            if (invitation := self.with_token(token)) is None:
                raise RtverifyError("this invitation has been used, or has expired")
            key, now = name_key(invitation.name), time.time()
            self._database.write(
                "UPDATE invitations SET sent = ?, trial = ?, expires = ? WHERE person = ?",
                *(now, trial, now + WAITING_DAYS * DAY, key),
            )
            for recording in recordings:
                self._database.write("INSERT INTO sent VALUES (?, ?, ?, ?)", key, *recording)
            record_change(self._home, "consented", person=invitation.name, detail=terms)
            return self._roster.listed(invitation.name)

    def recordings(self, name: str) -> list[Sent]:
        query = "SELECT digit, gain, audio FROM sent WHERE person = ? ORDER BY rowid"
        return [Sent(*row) for row in self._database.read(query, name_key(name))]

    def decline(self, name: str) -> None:
        """End their link, or erase what they sent by it."""
        with self._database.transaction(write=True):
            if (invitation := self.of(name)) is None:
                raise RtverifyError(f"{name!r} has no invitation")
            self.drop(name)
            record_change(self._home, "declined", person=invitation.name, shuts_out=True)

    def drop(self, name: str) -> None:
        self._database.write("DELETE FROM invitations WHERE person = ?", name_key(name))

    def forget_expired(self, now: float) -> None:
        if self._database.read("SELECT 1 FROM invitations WHERE expires < ?", now):
            self._database.write("DELETE FROM invitations WHERE expires < ?", now)

    def _select(self, clause: str, *values: object) -> list[Invitation]:
        return self._database.read_as(
            Invitation,
            "SELECT name, purpose, voiceprint, expires, sent, trial FROM invitations"
            f" JOIN names ON names.key = person {clause} AND expires > ? ORDER BY key",
            *values,
            time.time(),
        )
