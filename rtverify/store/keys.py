"""`keys.db`: the CURVE keys of the daemon and of its clients over TCP, and the web's logins."""

import json
from pathlib import Path
from typing import Self

import msgspec
import zmq

from rtverify.common.names import clean_name, name_key
from rtverify.common.storage import replacing
from rtverify.errors import SiteError
from rtverify.protocol import KeyFile
from rtverify.store.changes import record_change
from rtverify.store.database import Database, Schema
from rtverify.store.home import Home
from rtverify.store.logins import Logins

_FORMAT_1 = """
CREATE TABLE server (public TEXT NOT NULL, secret TEXT NOT NULL);
CREATE TABLE clients (
    key TEXT PRIMARY KEY, name TEXT NOT NULL, public TEXT NOT NULL, listen_only INTEGER NOT NULL,
    doors TEXT NOT NULL)
"""
_FORMAT_2 = """
CREATE TABLE logins (
    key TEXT PRIMARY KEY, name TEXT NOT NULL, role TEXT NOT NULL, secret TEXT NOT NULL,
    stamp TEXT NOT NULL, door TEXT)
"""
SCHEMA = Schema((_FORMAT_1, _FORMAT_2))


class ClientKey(msgspec.Struct, frozen=True):
    """`doors` are those that it hears and may claim at, or None for all."""

    name: str
    public: str
    listen_only: bool
    doors: tuple[str, ...] | None

    def hears(self, door: str) -> bool:
        return self.doors is None or name_key(door) in map(name_key, self.doors)

    def may_use(self, door: str) -> bool:
        return self.hears(door) and not self.listen_only


class Keys:
    def __init__(self, home: Home) -> None:
        home.require()
        self._home = home
        Database.create(home.keys, SCHEMA)
        self.database = Database(home.keys, SCHEMA, wait_seconds=1.0)
        self.logins = Logins(self.database, home)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()

    def server(self) -> tuple[str, str]:
        """The daemon's public and secret key, made when first asked for."""
        with self.database.transaction(write=True) as connection:
            pair = connection.execute("SELECT public, secret FROM server").fetchone()
            if pair is None:
                pair = [key.decode() for key in zmq.curve_keypair()]
                connection.execute("INSERT INTO server VALUES (?, ?)", pair)
        return pair[0], pair[1]

    def clients(self) -> dict[str, ClientKey]:
        """By public key."""
        with self.database.transaction() as connection:
            query = "SELECT name, public, listen_only, doors FROM clients ORDER BY key"
            return {
                public: ClientKey(name, public, bool(listen_only), tuple(json.loads(doors)) or None)
                for name, public, listen_only, doors in connection.execute(query)
            }

    def add(self, name: str, file: Path, *, listen_only: bool, doors: list[str]) -> None:
        """List a new key, and write it to `file`. The site does not keep its secret half."""
        name = clean_name(name)
        public, secret = (key.decode() for key in zmq.curve_keypair())
        if file.exists():
            raise SiteError(f"{file} is already there: choose another file")
        with self.database.transaction(write=True) as connection:
            row = (name_key(name), name, public, listen_only, json.dumps(doors))
            if not connection.execute(
                "INSERT OR IGNORE INTO clients VALUES (?, ?, ?, ?, ?)", row
            ).rowcount:
                raise SiteError(f"there is already a key named {name!r}: revoke it first")
            with replacing(file, 0o600) as draft:
                draft.write_bytes(msgspec.json.encode(KeyFile(1, self.server()[0], public, secret)))
                rights = "listen only" if listen_only else ", ".join(doors) or "all doors"
                record_change(self._home, "key_added", detail=f"{name}: {rights}")

    def revoke(self, name: str) -> None:
        with self.database.transaction(write=True) as connection:
            key = name_key(clean_name(name))
            if not connection.execute("DELETE FROM clients WHERE key = ?", (key,)).rowcount:
                raise SiteError(f"there is no key named {name!r}")
            record_change(self._home, "key_revoked", detail=clean_name(name), shuts_out=True)
