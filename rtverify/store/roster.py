"""Who is enrolled, and where and until when they may come in. Loads nothing numerical."""

import json
import secrets
from contextlib import suppress
from datetime import date
from typing import Any, Self

import msgspec

from rtverify.common.names import name_key
from rtverify.errors import ClaimError, SiteError
from rtverify.store.audit import Audit
from rtverify.store.changes import record_change
from rtverify.store.database import Database, Schema
from rtverify.store.home import Home
from rtverify.store.lockout import Lockouts

_FORMAT_1 = """
CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE people (
    id TEXT PRIMARY KEY, key TEXT UNIQUE NOT NULL, name TEXT NOT NULL,
    guest INTEGER NOT NULL, disabled INTEGER NOT NULL, expires TEXT, doors TEXT,
    enrolled TEXT NOT NULL, speech_seconds REAL NOT NULL, digits INTEGER NOT NULL);
CREATE TABLE arrays (
    person TEXT NOT NULL REFERENCES people ON DELETE CASCADE, kind TEXT NOT NULL,
    data BLOB NOT NULL, PRIMARY KEY (person, kind))
"""
SCHEMA = Schema((_FORMAT_1,))

REFINEMENT = "refinement"
"""The only kind of stored array that is made from more than one person's voice."""

TUNING = "tuning"
"""The fact that holds the calibration from `rtverify tune`."""

_COLUMNS = "id, name, guest, disabled, expires, doors, enrolled, speech_seconds, digits"


class Person(msgspec.Struct, frozen=True):
    """A member or a guest. `id` is new whenever their voiceprint starts afresh.

    `expires` is the last day on which they get in. `doors` is None for every door.
    """

    id: str
    name: str
    guest: bool
    disabled: bool
    expires: date | None
    doors: tuple[str, ...] | None
    enrolled: date
    speech_seconds: float
    digits: bool

    def has_access_beyond(self, other: "Person | None") -> bool:
        """Whether this person may come in at some door, or on some day, that `other` may not."""
        last_day = self.expires or date.max
        if self.guest or self.disabled or last_day < date.today():
            return False
        if other is None or other.id != self.id or other.guest or other.disabled:
            return True
        if (other.expires or date.max) < last_day:
            return True
        if other.doors is None:
            return False
        return self.doors is None or not set(self.doors) <= set(other.doors)


class Roster:
    """The site's people, in `voices.db`. Every call reads what is there now."""

    def __init__(self, home: Home) -> None:
        home.require()
        self.home = home
        self.database = Database(home.voices, SCHEMA)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()

    def fact(self, key: str) -> str | None:
        with self.database.transaction() as connection:
            row = connection.execute("SELECT value FROM facts WHERE key = ?", (key,)).fetchone()
        return str(row[0]) if row else None

    def set_fact(self, key: str, value: str | None) -> None:
        with self.database.transaction(write=True) as connection:
            connection.execute("DELETE FROM facts WHERE key = ?", (key,))
            if value is not None:
                connection.execute("INSERT INTO facts VALUES (?, ?)", (key, value))

    @property
    def revision(self) -> str | None:
        """Differs whenever anything that voiceprints are made from has changed."""
        return self.fact("revision")

    def revise(self) -> None:
        self.set_fact("revision", secrets.token_hex(8))

    def people(self) -> list[Person]:
        return self._select("ORDER BY key")

    def find(self, name: str) -> Person | None:
        key = name_key(name).encode(errors="replace").decode()
        return next(iter(self._select("WHERE key = ?", key)), None)

    def get(self, name: str) -> Person:
        person = self.find(name)
        if person is None:
            raise ClaimError("unknown_speaker", f"nobody named {name!r} is enrolled")
        return person

    def admit(self, name: str, door: str | None = None, today: date | None = None) -> Person:
        """The member called `name`, if they may try `door` today; else a `ClaimError`."""
        person = self.get(name)
        if person.guest:
            why = "is a guest, and guests are never admitted"
        elif person.disabled:
            why = "is disabled"
        elif person.expires and person.expires < (today or date.today()):
            why = f"expired on {person.expires}"
        elif (
            door and person.doors is not None and name_key(door) not in map(name_key, person.doors)
        ):
            why = f"may not use the door {door!r}"
        else:
            return person
        raise ClaimError("not_allowed", f"{person.name} {why}")

    def save(self, person: Person) -> None:
        values = msgspec.to_builtins(person)
        values["doors"] = None if person.doors is None else json.dumps(person.doors)
        with self.database.transaction(write=True) as connection:
            connection.execute(
                f"INSERT INTO people (key, {_COLUMNS}) VALUES (?{', ?' * len(values)})"
                f" ON CONFLICT (id) DO UPDATE SET ({_COLUMNS}) = (?{', ?' * (len(values) - 1)})",
                (name_key(person.name), *values.values(), *values.values()),
            )

    def change(self, name: str, **fields: Any) -> Person:
        """Set some of the limits on a person."""
        with self.database.transaction(write=True):
            before = self.get(name)
            person = msgspec.structs.replace(before, **fields)
            self.save(person)
            if set(fields) == {"disabled"}:
                action, detail = "disabled" if person.disabled else "enabled", None
            else:
                action, detail = "limits_set", msgspec.json.encode(fields).decode()
            shuts_out = not person.has_access_beyond(before)
            record_change(self.home, action, person=person.name, detail=detail, shuts_out=shuts_out)
        return person

    def remove(self, name: str) -> bool:
        """Erase a person and all that came from their voice. True if a refinement went too."""
        with self.database.transaction(write=True):
            person = self.get(name)
            refined = self.erase(person)
            record_change(self.home, "removed", person=person.name, shuts_out=True)
        with suppress(SiteError), Audit(self.home) as audit:  # else the daemon does it in a day
            Lockouts(audit).clear("speaker", person.name)
        return refined

    def erase(self, person: Person) -> bool:
        """The part of a removal that starting a voiceprint afresh shares."""
        with self.database.transaction(write=True) as connection:
            connection.execute("DELETE FROM people WHERE id = ?", (person.id,))
            return self.drop_refinement()

    def set_tuning(self, calibration: str | None) -> None:
        """None goes back to the model's own calibration."""
        with self.database.transaction(write=True):
            self.set_fact(TUNING, calibration)
            self.revise()
            record_change(self.home, "tuned" if calibration else "tuning_undone")

    def undo_refinement(self) -> bool:
        """True if there was one."""
        with self.database.transaction(write=True):
            if refined := self.drop_refinement():
                record_change(self.home, "refinement_undone")
        return refined

    def drop_refinement(self) -> bool:
        """Go back to the voiceprints as enrolled. True if they had been refined."""
        with self.database.transaction(write=True) as connection:
            gone = connection.execute("DELETE FROM arrays WHERE kind = ?", (REFINEMENT,))
            self.revise()
            return gone.rowcount > 0

    def read(self, person: Person, kind: str) -> bytes | None:
        with self.database.transaction() as connection:
            row = connection.execute(
                "SELECT data FROM arrays WHERE person = ? AND kind = ?", (person.id, kind)
            ).fetchone()
        return bytes(row[0]) if row else None

    def write(self, person: Person, kind: str, data: bytes) -> None:
        with self.database.transaction(write=True) as connection:
            connection.execute("REPLACE INTO arrays VALUES (?, ?, ?)", (person.id, kind, data))
            self.revise()

    def _select(self, clause: str, *values: str) -> list[Person]:
        with self.database.transaction() as connection:
            rows = connection.execute(f"SELECT {_COLUMNS} FROM people {clause}", values).fetchall()
        try:
            records = [dict(zip(Person.__struct_fields__, row, strict=True)) for row in rows]
            for record in records:
                record["doors"] = record["doors"] and json.loads(record["doors"])
            return msgspec.convert(records, list[Person], strict=False)
        except (ValueError, TypeError) as error:
            raise SiteError(f"{self.home.voices} is damaged ({error}): restore a backup") from error
