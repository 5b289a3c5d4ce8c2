"""Who may use the web pages: operators with passwords, and programs and kiosks with tokens."""

import secrets
from typing import Literal

import msgspec

from rtverify.common.names import clean_name, name_key
from rtverify.common.tokens import new_token, token_digest
from rtverify.errors import SiteError
from rtverify.store.changes import record_change
from rtverify.store.database import Database
from rtverify.store.home import Home

Role = Literal["operator", "api", "kiosk"]


class Login(msgspec.Struct, frozen=True):
    """`secret` is the hash of a password or a token. A session ends when `stamp` changes.

    `door` is the only one that a token is for, if it has one.
    """

    name: str
    role: Role
    secret: str
    stamp: str
    door: str | None

    @property
    def by(self) -> str:
        """As the log names it."""
        return f"{self.name} (web)" if self.role == "operator" else f"token {self.name}"


class Logins:
    def __init__(self, database: Database, home: Home) -> None:
        self._database, self._home = database, home

    def all(self) -> list[Login]:
        return self._select("ORDER BY key")

    def operator(self, name: str) -> Login | None:
        key = name_key(name).encode(errors="replace").decode()
        return next(iter(self._select("WHERE key = ? AND role = 'operator'", key)), None)

    def with_token(self, token: str, role: Role) -> Login | None:
        return next(
            iter(self._select("WHERE secret = ? AND role = ?", token_digest(token), role)), None
        )

    def set_operator(self, name: str, password_hash: str) -> None:
        """A new one, or a new password for one, which ends their sessions."""
        with self._database.transaction(write=True):
            if self.operator(name):
                self._delete(name)
            self._add(name, "operator", password_hash, None)

    def add_token(self, name: str, role: Role, door: str | None) -> str:
        """Returns the token, which the site does not keep."""
        self._add(name, role, token_digest(token := new_token()), door)
        return token

    def end_sessions(self, name: str) -> None:
        query = "UPDATE logins SET stamp = ? WHERE key = ?"
        self._database.write(query, secrets.token_hex(8), name_key(name))

    def remove(self, name: str) -> None:
        with self._database.transaction(write=True):
            if not self._delete(name := clean_name(name)):
                raise SiteError(f"there is no operator or token named {name!r}")
            record_change(self._home, "login_removed", detail=name, shuts_out=True)

    def _add(self, name: str, role: Role, secret: str, door: str | None) -> None:
        name = clean_name(name)
        with self._database.transaction(write=True):
            row = (name_key(name), name, role, secret, secrets.token_hex(8), door)
            if not self._database.write("INSERT OR IGNORE INTO logins VALUES (?,?,?,?,?,?)", *row):
                raise SiteError(f"an operator or a token is already named {name!r}")
            detail = f"{name}: {role}" + (f" at {door}" if door else "")
            record_change(self._home, "login_set", detail=detail)

    def _delete(self, name: str) -> int:
        return self._database.write("DELETE FROM logins WHERE key = ?", name_key(name))

    def _select(self, clause: str, *values: str) -> list[Login]:
        query = f"SELECT {', '.join(Login.__struct_fields__)} FROM logins {clause}"
        return self._database.read_as(Login, query, *values)
