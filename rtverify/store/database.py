"""A versioned SQLite file that several processes share, and that forgets what is deleted."""

import itertools
import json
import os
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from rtverify.common.storage import replacing
from rtverify.errors import DamageError, LaterReleaseError, SiteError
from rtverify.store.home import FILE_MODE

WAIT_SECONDS = 20.0

Row = tuple[Any, ...]
S = TypeVar("S", bound=msgspec.Struct)


class Schema(NamedTuple):
    """`steps[n]` is the SQL that takes format n to n + 1, so a new file runs them all.

    With `write_ahead`, a commit needs one flush to the disk in place of three.
    """

    steps: Sequence[str]
    write_ahead: bool = False

    @property
    def version(self) -> int:
        return len(self.steps)

    def migrate(self, connection: sqlite3.Connection) -> None:
        """In one transaction, so that a crash leaves the old format or the new."""
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            for step in self.steps[_version(connection) :]:
                for statement in step.split(";"):
                    connection.execute(statement)
            connection.execute(f"PRAGMA user_version={self.version}")


class Stamp(NamedTuple):
    """Differs whenever a file has been written or replaced, even by a copy that keeps its times."""

    inode: int
    changed_ns: int
    size: int


class Database:
    """One connection, which threads take in turn. Every SQLite fault becomes a `SiteError`.

    Each transaction is on the file that is at `path` then, in a forked child too. The rollback
    journal is deleted at each commit and freed pages are zeroed, so a deleted row is left nowhere.
    """

    def __init__(self, path: Path, schema: Schema, wait_seconds: float = WAIT_SECONDS) -> None:
        self.path = path
        self._schema, self._wait_seconds = schema, wait_seconds
        self._lock = threading.RLock()
        self._inherited: list[sqlite3.Connection] = []
        self._closed = False
        self._connect()

    @staticmethod
    def create(path: Path, schema: Schema, first_rows: Mapping[str, Row] | None = None) -> None:
        """Make the database at `path` unless it is there. `first_rows` are statements' values."""
        if path.exists():
            return
        try:
            with (
                replacing(path, FILE_MODE, keep=True) as draft,
                closing(sqlite3.connect(draft, isolation_level=None)) as new,
            ):
                new.execute("PRAGMA synchronous=OFF")
                schema.migrate(new)
                for statement, values in (first_rows or {}).items():
                    new.execute(statement, values)
                if schema.write_ahead:
                    new.execute("PRAGMA journal_mode=WAL")
        except sqlite3.Error as error:
            raise SiteError(f"cannot write in {path.parent}: {error}") from error

    def close(self) -> None:
        self._closed = True
        self._connection.close()

    def stamp(self) -> Stamp:
        try:
            status = self.path.stat()
        except OSError as error:
            raise SiteError(f"cannot use {self.path}: {error.strerror}") from error
        return Stamp(status.st_ino, status.st_ctime_ns, status.st_size)

    @contextmanager
    def transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        """All or nothing. An inner transaction is part of the outer one."""
        with self._lock, self._explained():
            if self._connection.in_transaction:
                yield self._connection
                return
            self._follow_file()
            self._connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                yield self._connection
                self._connection.commit()
            finally:
                self._connection.rollback()

    def read(self, query: str, *values: object) -> list[Row]:
        with self.transaction() as connection:
            return connection.execute(query, values).fetchall()

    def read_as(
        self, kind: type[S], query: str, *values: object, json_columns: Sequence[str] = ()
    ) -> list[S]:
        """A record for each row. `query` selects the fields of `kind` in order."""
        fields = kind.__struct_fields__
        rows = [dict(zip(fields, row, strict=True)) for row in self.read(query, *values)]
        try:
            for row, column in itertools.product(rows, json_columns):
                row[column] = row[column] and json.loads(row[column])
            return [msgspec.convert(row, kind, strict=False) for row in rows]
        except (ValueError, TypeError) as error:
            raise DamageError(f"{self.path} is damaged ({error}): restore a backup") from error

    def write(self, statement: str, *values: object) -> int:
        """Returns how many rows it changed."""
        with self.transaction(write=True) as connection:
            return connection.execute(statement, values).rowcount

    def flush(self) -> None:
        """Empty the write-ahead log, if there is one, so that deleted rows leave it too."""
        with self._lock, self._explained():
            self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def check(self) -> None:
        """Read every page, and refuse the file if one is damaged."""
        with self.transaction() as connection:
            (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
            if verdict != "ok":
                raise sqlite3.DatabaseError(" ".join(verdict.split()))

    def _follow_file(self) -> None:
        """SQLite would go on reading a file that was replaced, or its own cache of one."""
        if os.getpid() != self._process:
            self._inherited.append(self._connection)  # closing it would disturb the parent's
            self._connect()
        elif self._schema.write_ahead:
            if self.stamp().inode != self._stamp.inode:  # the log beside it is the old file's
                raise SiteError(f"{self.path} was replaced: restart the daemon")
        elif self.stamp() != self._stamp and not self._closed:
            stale = self._connection
            self._connect()
            stale.close()

    def _connect(self) -> None:
        stamp = self.stamp()
        with self._explained():
            connection = sqlite3.connect(
                f"{self.path.as_uri()}?mode=rw",
                uri=True,
                timeout=self._wait_seconds,
                isolation_level=None,
                check_same_thread=False,
            )
            try:
                self._prepare(connection)
            except BaseException:
                connection.close()
                raise
        self._connection, self._stamp, self._process = connection, stamp, os.getpid()

    def _prepare(self, connection: sqlite3.Connection) -> None:
        connection.executescript("PRAGMA secure_delete=ON; PRAGMA synchronous=EXTRA")
        found = _version(connection)
        if found > self._schema.version:
            raise LaterReleaseError(self.path, found)
        if found < 1:
            raise sqlite3.DatabaseError("it has no format version")
        if found < self._schema.version:
            self._schema.migrate(connection)
        connection.execute("PRAGMA foreign_keys=ON")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise SiteError(f"cannot use {self.path}: {error}") from error
        except sqlite3.DatabaseError as error:
            raise DamageError(f"{self.path} is damaged ({error}): restore a backup") from error


def _version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])
