"""The log of decisions and changes, in `audit.db`."""

from collections.abc import Iterator, Sequence
from typing import Self, TypedDict, Unpack

import msgspec

from rtverify.common.names import name_key
from rtverify.store.database import WAIT_SECONDS, Database, Schema
from rtverify.store.home import Home
from rtverify.store.retention import DAY, TrustedClock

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
_SEARCHED = "speaker_key || lower(printf(' %s %s %s', reason, by, detail))"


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


class Admissions(msgspec.Struct):
    door: str
    week: int
    accepts: int
    attempts: int


class Filters(TypedDict, total=False):
    """`text` may be anywhere in the name, the reason, the detail or who it was by."""

    speaker: str | None
    door: str | None
    decision: str | None
    since: float | None
    until: float | None
    text: str | None


def _where(filters: Filters) -> tuple[str, list[object]]:
    speaker, door, text = (filters.get(key) for key in ("speaker", "door", "text"))
    tests = {
        "speaker_key = ?": name_key(str(speaker)) if speaker else None,
        "door_key = ?": name_key(str(door)) if door else None,
        "decision = ?": filters.get("decision"),
        "time >= ?": filters.get("since"),
        "time < ?": filters.get("until"),
        f"instr({_SEARCHED}, ?)": name_key(str(text)) if text else None,
    }
    used = {test: value for test, value in tests.items() if value is not None}
    return " AND ".join(used) or "1", list(used.values())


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

    def entries(self, *, last: int | None = None, **filters: Unpack[Filters]) -> Iterator[Entry]:
        """The entries that pass every filter given, oldest first."""
        where, values = _where(filters)
        after = 0
        if last is not None:
            query = f"SELECT id FROM log WHERE {where} ORDER BY id DESC LIMIT 1 OFFSET ?"
            ((after,),) = self.database.read(query, *values, last) or [(0,)]
        # A page at a time, so that a slow reader holds no transaction open.
        while page := self._page(f"id > ? AND {where} ORDER BY id", after, *values, count=_PAGE):
            after = max(page)
            yield from page.values()

    def latest(
        self, count: int, before: int | None = None, **filters: Unpack[Filters]
    ) -> dict[int, Entry]:
        """By id, newest first, from `before` that id."""
        where, values = _where(filters)
        clause = f"id < ? AND {where} ORDER BY id DESC"
        return self._page(clause, 1 << 62 if before is None else before, *values, count=count)

    def admissions(self, since: float, left_out: Sequence[str]) -> list[Admissions]:
        """For each door and each week from `since`, less those that ended for some reasons."""
        return self.database.read_as(
            Admissions,
            "SELECT max(door), CAST((time - ?) / ? AS INTEGER) AS week, sum(decision = 'accept'),"
            " count(*) FROM log WHERE time >= ? AND attempt NOT NULL"
            f" AND reason NOT IN ({', '.join('?' * len(left_out))}) GROUP BY door_key, week",
            *(since, 7 * DAY, since, *left_out),
        )

    def _page(self, clause: str, *values: object, count: int) -> dict[int, Entry]:
        query, page = f"SELECT id, {_COLUMNS} FROM log WHERE {clause} LIMIT {count}", {}
        for id_, *fields in self.database.read(query, *values):
            page[id_] = entry = Entry(*fields)
            entry.prompted = None if entry.prompted is None else bool(entry.prompted)
        return page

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
