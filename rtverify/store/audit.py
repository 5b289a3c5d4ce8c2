"""The log of decisions and changes, in `audit.db`."""

from collections.abc import Iterator
from typing import Self

import msgspec

from rtverify.common.names import name_key
from rtverify.store.database import WAIT_SECONDS, Database, Schema
from rtverify.store.home import Home
from rtverify.store.retention import TrustedClock

_FORMAT_1 = """
CREATE TABLE log (
    id INTEGER PRIMARY KEY, door_key TEXT NOT NULL, speaker_key TEXT NOT NULL,
    time REAL NOT NULL, door TEXT NOT NULL, attempt TEXT, speaker TEXT NOT NULL,
    decision TEXT NOT NULL, reason TEXT NOT NULL, prompted INTEGER, llr REAL, decided_at REAL);
CREATE TABLE waits (
    kind TEXT NOT NULL, key TEXT NOT NULL, name TEXT NOT NULL, failures INTEGER NOT NULL,
    last REAL NOT NULL, PRIMARY KEY (kind, key)) WITHOUT ROWID
"""
_FORMAT_2 = """
ALTER TABLE log ADD COLUMN by TEXT;
ALTER TABLE log ADD COLUMN detail TEXT;
ALTER TABLE waits ADD COLUMN locked INTEGER NOT NULL DEFAULT 0;
CREATE TABLE clock (believed REAL NOT NULL, earliest REAL, watched REAL NOT NULL);
INSERT INTO clock SELECT min(now, coalesce((SELECT max(time) FROM log), now)), NULL, 0
    FROM (SELECT CAST(strftime('%s', 'now') AS REAL) AS now)
"""
SCHEMA = Schema((_FORMAT_1, _FORMAT_2), write_ahead=True)
_PAGE = 2000


class Entry(msgspec.Struct):
    """`decision` is `accept` or `reject`; `refused`, for a claim with no attempt; or `change`.

    A change's `reason` is what was done. `by` is the operator, or the key that made a claim.
    """

    time: float
    door: str
    attempt: str | None
    speaker: str
    decision: str
    reason: str
    prompted: bool | None = None
    llr: float | None = None
    decided_at: float | None = None
    by: str | None = None
    detail: str | None = None


_COLUMNS = ", ".join(Entry.__struct_fields__)


class Audit:
    def __init__(self, home: Home, wait_seconds: float = WAIT_SECONDS) -> None:
        home.require()
        self.home = home
        Database.create(home.audit, SCHEMA)
        self.database = Database(home.audit, SCHEMA, wait_seconds)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()

    def add(self, entry: Entry) -> None:
        values = (name_key(entry.door), name_key(entry.speaker), *msgspec.structs.astuple(entry))
        with self.database.transaction(write=True) as connection:
            connection.execute(
                f"INSERT INTO log (door_key, speaker_key, {_COLUMNS})"
                f" VALUES ({', '.join('?' * len(values))})",
                values,
            )

    def reject_after_all(self, attempt: str, reason: str) -> None:
        with self.database.transaction(write=True) as connection:
            connection.execute(
                "UPDATE log SET decision = 'reject', reason = ?"
                " WHERE id = (SELECT id FROM log WHERE attempt = ? ORDER BY id DESC LIMIT 1)",
                (reason, attempt),
            )

    def entries(
        self,
        *,
        speaker: str | None = None,
        door: str | None = None,
        decision: str | None = None,
        since: float | None = None,
        until: float | None = None,
        last: int | None = None,
    ) -> Iterator[Entry]:
        """The entries that pass every filter given, oldest first."""
        filters = {
            "speaker_key = ?": speaker and name_key(speaker),
            "door_key = ?": door and name_key(door),
            "decision = ?": decision,
            "time >= ?": since,
            "time < ?": until,
        }
        values = [value for value in filters.values() if value is not None]
        where = " AND ".join(["id > ?", *(k for k, value in filters.items() if value is not None)])
        after = 0
        if last is not None:
            with self.database.transaction() as connection:
                query = f"SELECT id FROM log WHERE {where} ORDER BY id DESC LIMIT 1 OFFSET ?"
                (after,) = connection.execute(query, (0, *values, last)).fetchone() or (0,)
        while True:  # a page at a time, so that a slow reader holds no transaction open
            with self.database.transaction() as connection:
                query = f"SELECT id, {_COLUMNS} FROM log WHERE {where} ORDER BY id LIMIT {_PAGE}"
                rows = connection.execute(query, (after, *values)).fetchall()
            if not rows:
                return
            after = rows[-1][0]
            for _, *fields in rows:
                entry = Entry(*fields)
                entry.prompted = None if entry.prompted is None else bool(entry.prompted)
                yield entry

    def trusted_time(self, now: float, ran_seconds: float) -> float:
        """The time by which to age entries: `now`, unless the clock has jumped ahead.

        `ran_seconds` have passed on the monotonic clock since the last call.
        """
        with self.database.transaction(write=True) as connection:
            stored = connection.execute("SELECT believed, earliest, watched FROM clock").fetchone()
            clock = TrustedClock(*stored).advanced(now, ran_seconds)
            connection.execute("UPDATE clock SET (believed, earliest, watched) = (?, ?, ?)", clock)
        return min(now, clock.believed)

    def forget_before(self, time: float) -> None:
        with self.database.transaction(write=True) as connection:
            connection.execute("DELETE FROM log WHERE time < ?", (time,))
        self.database.flush()
