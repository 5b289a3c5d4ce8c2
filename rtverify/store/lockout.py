"""Lockout: the waits that follow runs of failures, for a name and for a door."""

from typing import Literal, NamedTuple

import msgspec

from rtverify.common.names import name_key
from rtverify.errors import RtverifyError
from rtverify.store.audit import Audit
from rtverify.store.changes import record_change

Kind = Literal["speaker", "door"]
FIRST_WAIT_SECONDS = 30.0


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
    "speaker": LockoutPolicy(5, 900.0, 86_400.0),
    "door": LockoutPolicy(15, 300.0, 600.0),
}


class Run(msgspec.Struct):
    """Failures with no accept between them, and the wait that is left."""

    kind: Kind
    name: str
    failures: int
    wait_seconds: float


class Lockouts:
    """An attempt is counted as a failure when it begins, so abandoning it gains nothing."""

    def __init__(self, audit: Audit) -> None:
        self._database, self._home = audit.database, audit.home

    def run(self, kind: Kind, name: str, now: float) -> Run:
        query = "SELECT failures, last FROM waits WHERE kind = ? AND key = ?"
        rows = self._database.read(query, kind, name_key(name))
        failures, last = rows[0] if rows else (0, now)
        if last > now:  # the clock was set back
            self._store(kind, name, failures, last := now)
        policy = POLICIES[kind]
        if now - last > policy.memory_seconds:
            failures = 0
        return Run(kind, name, failures, max(0.0, last + policy.wait_seconds(failures) - now))

    def runs(self, now: float) -> list[Run]:
        with self._database.transaction() as connection:
            names = connection.execute("SELECT kind, name FROM waits").fetchall()
        return [run for kind, name in names if (run := self.run(kind, name, now)).failures]

    def count(self, kind: Kind, name: str, now: float, failures: int = 1) -> None:
        """Add to the run, and time its wait from `now`."""
        with self._database.transaction(write=True):
            self._store(kind, name, self.run(kind, name, now).failures + failures, now)

    def clear(self, kind: Kind, name: str) -> None:
        with self._database.transaction(write=True) as connection:
            connection.execute(
                "DELETE FROM waits WHERE kind = ? AND key = ?", (kind, name_key(name))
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
                lapsed = now - policy.memory_seconds
                connection.execute("DELETE FROM waits WHERE kind = ? AND last < ?", (kind, lapsed))

    def _store(self, kind: Kind, name: str, failures: int, last: float) -> None:
        with self._database.transaction(write=True) as connection:
            row = (kind, name_key(name), name, failures, last)
            connection.execute("REPLACE INTO waits VALUES (?, ?, ?, ?, ?)", row)
