"""Lockout: the waits that follow runs of failures at a name or a door, and a name's lock."""

import shlex
from typing import Literal, NamedTuple

import msgspec

from rtverify.common.names import name_key
from rtverify.errors import RtverifyError
from rtverify.store.audit import Audit
from rtverify.store.changes import record_change

Kind = Literal["speaker", "door", "anyone", "cards"]
"""`anyone` counts a door's claims with no name, and `cards` the unknown cards and PINs at it."""

FIRST_WAIT_SECONDS = 30.0
FIDO_PERIOD_SECONDS = 13 * 86_400.0
"""A name's failures are remembered for as long as FIDO counts a thief's tries."""


class LockoutPolicy(NamedTuple):
    failures: int
    longest_seconds: float
    memory_seconds: float

    def wait_seconds(self, failures: int) -> float:
        if failures < self.failures:
            return 0.0
        return min(
            self.longest_seconds, FIRST_WAIT_SECONDS * 2.0 ** min(failures - self.failures, 30)
        )


POLICIES: dict[Kind, LockoutPolicy] = {
    "speaker": LockoutPolicy(5, 900.0, FIDO_PERIOD_SECONDS),
    "door": LockoutPolicy(15, 300.0, 600.0),
    "anyone": LockoutPolicy(5, 900.0, FIDO_PERIOD_SECONDS),
    "cards": LockoutPolicy(5, 300.0, 600.0),
}


class Run(msgspec.Struct):
    """Failures with no accept between them, and the wait that is left.

    No time ends a run that is `locked`: it waits for an operator.
    """

    kind: Kind
    name: str
    failures: int
    wait_seconds: float
    locked: bool


class Lockouts:
    """An attempt is counted as a failure when it begins, so abandoning it gains nothing."""

    def __init__(self, audit: Audit) -> None:
        self._database, self._home = audit.database, audit.home

    def run(self, kind: Kind, name: str, now: float) -> Run:
        query = "SELECT failures, last, locked FROM waits WHERE kind = ? AND key = ?"
        rows = self._database.read(query, kind, name_key(name))
        failures, last, locked = rows[0] if rows else (0, now, False)
        if last > now:  # the clock was set back
            self._store(kind, name, failures, last := now)
        policy = POLICIES[kind]
        if now - last > policy.memory_seconds and not locked:
            failures = 0
        wait_seconds = max(0.0, last + policy.wait_seconds(failures) - now)
        return Run(kind, name, failures, wait_seconds, bool(locked))

    def runs(self, now: float) -> list[Run]:
        with self._database.transaction() as connection:
            names = connection.execute("SELECT kind, name FROM waits").fetchall()
        return [run for kind, name in names if (run := self.run(kind, name, now)).failures]

    def count(self, kind: Kind, name: str, now: float, failures: int = 1) -> None:
        """Add to the run, and time its wait from `now`."""
        with self._database.transaction(write=True):
            self._store(kind, name, self.run(kind, name, now).failures + failures, now)

    def lock(self, kind: Kind, name: str) -> None:
        """Lock a name that has failures."""
        with self._database.transaction(write=True) as connection:
            connection.execute(
                "UPDATE waits SET locked = 1 WHERE kind = ? AND key = ?", (kind, name_key(name))
            )

    def locked_names(self, kind: Kind | None = None) -> list[str]:
        query = "SELECT name FROM waits WHERE locked AND kind = coalesce(?, kind)"
        return [name for (name,) in self._database.read(query, kind)]

    def clear(self, kind: Kind, name: str) -> None:
        with self._database.transaction(write=True) as connection:
            connection.execute(
                "DELETE FROM waits WHERE kind = ? AND key = ?", (kind, name_key(name))
            )

    def rename(self, name: str, new_name: str) -> None:
        self._database.write(
            "UPDATE OR REPLACE waits SET key = ?, name = ? WHERE kind = 'speaker' AND key = ?",
            *(name_key(new_name), new_name, name_key(name)),
        )

    def pardon(self, name: str | None, now: float) -> list[Run]:
        """As an operator asks: clear the runs of the member or door called `name`, or of all."""
        runs = [r for r in self.runs(now) if name is None or name_key(r.name) == name_key(name)]
        if name is not None and not runs:
            raise RtverifyError(f"no member or door named {name!r} has any failures")
        for run in runs:
            person, door = (run.name, None) if run.kind == "speaker" else ("", run.name)
            record_change(self._home, "wait_cleared", person=person, detail=door)
            self.clear(run.kind, run.name)
        return runs

    def forget_lapsed(self, now: float) -> None:
        """Erase the runs that no longer count."""
        with self._database.transaction(write=True) as connection:
            for kind, policy in POLICIES.items():
                connection.execute(
                    "DELETE FROM waits WHERE kind = ? AND last < ? AND NOT locked",
                    (kind, now - policy.memory_seconds),
                )

    def _store(self, kind: Kind, name: str, failures: int, last: float) -> None:
        with self._database.transaction(write=True) as connection:
            connection.execute(
                "INSERT INTO waits (kind, key, name, failures, last) VALUES (?, ?, ?, ?, ?)"
                " ON CONFLICT (kind, key) DO UPDATE"
                " SET name = excluded.name, failures = excluded.failures, last = excluded.last",
                (kind, name_key(name), name, failures, last),
            )


def how_to_unlock(name: str) -> str:
    return (
        f"{name} is locked after too many failures, as when a card is stolen. Once you know why,"
        f" run rtverify waits clear {shlex.quote(name)}"
    )
