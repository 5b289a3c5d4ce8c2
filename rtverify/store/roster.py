"""Who is enrolled, and where and until when they may come in."""

import json
from contextlib import suppress
from datetime import date, datetime
from typing import Any

import msgspec

from rtverify.common.names import clean_name, name_key
from rtverify.errors import ClaimError, DamageError, RtverifyError, SiteError
from rtverify.store import hours as weekly
from rtverify.store.audit import Audit
from rtverify.store.cache import Cache
from rtverify.store.changes import record_change
from rtverify.store.database import Database
from rtverify.store.facts import Facts
from rtverify.store.home import Home
from rtverify.store.lockout import Lockouts


class Person(msgspec.Struct, frozen=True, kw_only=True):
    """A member or a guest. `id` is new whenever their voiceprint starts afresh.

    A newcomer is listed, with their limits and cards, but has no voiceprint yet and so no `id`.

    `expires` is the last day on which they get in. `doors` is None for every door, and `hours`
    for every hour. `model` is the key of the model that verifies them, which is the site's unless
    they could not be moved to it.
    """

    id: str
    name: str
    guest: bool = False
    disabled: bool = False
    expires: date | None = None
    doors: tuple[str, ...] | None = None
    hours: tuple[str, ...] | None = None
    enrolled: date
    speech_seconds: float = 0.0
    digits: bool = False
    model: str
    consented: date | None = None

    @property
    def access(self) -> str:
        """Where and when they get in, for an operator."""
        if self.guest or self.disabled:
            return "never" if self.guest else "disabled"
        if self.expires and self.expires < date.today():
            return f"expired on {self.expires}"
        doors = "all doors" if self.doors is None else ", ".join(self.doors)
        hours = f" ({'; '.join(self.hours)})" if self.hours else ""
        return doors + hours + (f" until {self.expires}" if self.expires else "")

    def refusal(self, door: str | None = None, today: date | None = None) -> str | None:
        """Why they may not try `door`, or any door, today."""
        if not self.id:
            return "has not enrolled yet"
        if self.guest:
            return "is a guest, and guests are never admitted"
        if self.disabled:
            return "is disabled"
        if self.expires and self.expires < (today or date.today()):
            return f"expired on {self.expires}"
        if door and self.doors is not None and name_key(door) not in map(name_key, self.doors):
            return f"may not use the door {door!r}"
        return None

    def refusal_at(self, door: str | None, when: datetime) -> str | None:
        """As `refusal`, for somebody who is at the door. A recording is judged at any hour."""
        if (why := self.refusal(door, when.date())) or weekly.covers(self.hours, when):
            return why
        return f"may come only at these hours: {'; '.join(self.hours or ())}"

    def has_access_beyond(self, other: "Person | None") -> bool:
        """Whether this person may come in at some door, or at some time, that `other` may not."""
        if self.refusal():
            return False
        if other is None or other.id != self.id or other.refusal():
            return True
        if (other.expires or date.max) < (self.expires or date.max):
            return True
        if weekly.minutes(self.hours) & ~weekly.minutes(other.hours):
            return True
        if other.doors is None:
            return False
        return self.doors is None or not set(self.doors) <= set(other.doors)


_COLUMNS = ", ".join(Person.__struct_fields__)
_JSON_COLUMNS = ("doors", "hours")


class Roster:
    def __init__(self, database: Database, cache: Cache, home: Home) -> None:
        self._database, self._cache, self._home = database, cache, home

    def people(self) -> list[Person]:
        return self._select("ORDER BY key")

    def find(self, name: str) -> Person | None:
        return next(iter(self._select("WHERE key = ?", _key(name))), None)

    def with_id(self, id_: str) -> Person | None:
        return next(iter(self._select("WHERE id = ?", id_)), None)

    def get(self, name: str) -> Person:
        person = self.find(name)
        if person is None:
            raise ClaimError("unknown_speaker", f"nobody named {name!r} is enrolled")
        return person

    def newcomers(self) -> list[Person]:
        rows = self._database.read(
            "SELECT newcomer FROM names WHERE newcomer NOT NULL ORDER BY key"
        )
        return [self._newcomer(text) for (text,) in rows]

    def find_listed(self, name: str) -> Person | None:
        """Somebody who is enrolled, or a newcomer."""
        query = "SELECT newcomer FROM names WHERE key = ? AND newcomer NOT NULL"
        rows = self._database.read(query, _key(name))
        return self._newcomer(rows[0][0]) if rows else self.find(name)

    def listed(self, name: str) -> Person:
        return self.find_listed(name) or self.get(name)

    def listed_or_new(self, name: str) -> Person:
        with self._database.transaction(write=True):
            if (person := self.find_listed(name)) is None:
                person = Person(id="", name=clean_name(name), enrolled=date.today(), model="")
                self.save(person)
                record_change(self._home, "listed", person=person.name)
        return person

    def admit(self, name: str, door: str | None = None, today: date | None = None) -> Person:
        """The member called `name`, if they may try `door` today; else a `ClaimError`."""
        person = self.get(name)
        if why := person.refusal(door, today):
            raise ClaimError("not_allowed", f"{person.name} {why}")
        return person

    def admit_now(self, name: str, door: str | None) -> Person:
        """As `admit`, and within their hours."""
        person = self.listed(name)
        if why := person.refusal_at(door, datetime.now()):
            raise ClaimError("not_allowed", f"{person.name} {why}")
        return person

    def save(self, person: Person) -> None:
        newcomer = None if person.id else msgspec.json.encode(person).decode()
        with self._database.transaction(write=True):
            self._database.write(
                "INSERT INTO names VALUES (?, ?, ?) ON CONFLICT (key) DO UPDATE"
                " SET name = excluded.name, newcomer = excluded.newcomer",
                *(name_key(person.name), person.name, newcomer),
            )
            if person.id:
                self._save_enrolled(person)

    def _save_enrolled(self, person: Person) -> None:
        values = msgspec.to_builtins(person)
        for column in _JSON_COLUMNS:
            values[column] = None if values[column] is None else json.dumps(values[column])
        places = ", ".join("?" * len(values))
        self._database.write(
            f"INSERT INTO people (key, {_COLUMNS}) VALUES (?, {places})"
            f" ON CONFLICT (id) DO UPDATE SET ({_COLUMNS}) = ({places})",
            *(name_key(person.name), *values.values(), *values.values()),
        )

    def change(self, name: str, **fields: Any) -> Person:
        """Set some of the limits on a person."""
        with self._database.transaction(write=True):
            before = self.listed(name)
            after = msgspec.structs.replace(before, **fields)
            self.save(after)
            if set(fields) == {"disabled"}:
                action, detail = "disabled" if after.disabled else "enabled", None
            else:
                action, detail = "limits_set", msgspec.json.encode(fields).decode()
            shuts_out = bool(after.id) and not after.has_access_beyond(before)
            record_change(self._home, action, person=after.name, detail=detail, shuts_out=shuts_out)
        return after

    def rename(self, name: str, new_name: str) -> Person:
        """Their failures go with them. The log keeps the old name on its old entries."""
        with self._database.transaction(write=True):
            person, new_name = self.listed(name), clean_name(new_name)
            if self.find_listed(new_name) not in (None, person):
                raise RtverifyError(f"somebody is already named {new_name!r}")
            for table in ("names", "people"):
                query = f"UPDATE {table} SET key = ? WHERE key = ?"
                self._database.write(query, name_key(new_name), name_key(person.name))
            self.save(renamed := msgspec.structs.replace(person, name=new_name))
            Facts(self._database).revise()  # a large site's gallery is chosen by name
            record_change(self._home, "renamed", person=new_name, detail=f"from {person.name}")
            with Audit(self._home) as audit:
                Lockouts(audit).rename(person.name, new_name)
        return renamed

    def remove(self, name: str) -> bool:
        """Erase a person and all that came from their voice. True if a refinement went too."""
        with self._database.transaction(write=True):
            person = self.listed(name)
            refined = bool(person.id) and self.erase(person)
            self._database.write("DELETE FROM names WHERE key = ?", name_key(person.name))
            record_change(self._home, "removed", person=person.name, shuts_out=True)
        with suppress(SiteError), Audit(self._home) as audit:  # else the daemon does it in a day
            Lockouts(audit).clear("speaker", person.name)
        return refined

    def erase(self, person: Person) -> bool:
        """The part of a removal that starting a voiceprint afresh shares."""
        with self._database.transaction(write=True):
            refined = self._cache.forget(person.id)
            self._database.write("DELETE FROM people WHERE id = ?", person.id)
        return refined

    def _newcomer(self, text: str) -> Person:
        try:
            return msgspec.json.decode(text, type=Person)
        except msgspec.MsgspecError as error:
            raise DamageError(
                f"{self._database.path} is damaged ({error}): restore a backup"
            ) from error

    def _select(self, clause: str, *values: str) -> list[Person]:
        query = f"SELECT {_COLUMNS} FROM people {clause}"
        return self._database.read_as(Person, query, *values, json_columns=_JSON_COLUMNS)


def _key(name: str) -> str:
    return name_key(name).encode(errors="replace").decode()
