"""Recording in the audit log what an operator changes, and who they are."""

import logging
import os
import pwd
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rtverify.errors import SiteError
from rtverify.store.audit import Audit, Entry
from rtverify.store.home import Home

_actor: ContextVar[str | None] = ContextVar("actor", default=None)
_batch: ContextVar[list[Entry] | None] = ContextVar("batch", default=None)

log = logging.getLogger(__name__)


def record_change(
    home: Home, action: str, *, person: str = "", detail: str | None = None, shuts_out: bool = False
) -> None:
    """Call this inside the change's transaction, so that it fails if it cannot be logged.

    A change that only `shuts_out` goes ahead all the same: a broken log must not keep a door open.
    """
    by = _actor.get() or operator()
    entry = Entry(time.time(), "", None, person, "change", action, by=by, detail=detail)
    if (batch := _batch.get()) is not None:
        batch.append(entry)
        return
    try:
        with Audit(home) as audit:
            audit.add(entry)
    except (SiteError, OSError) as error:
        if not shuts_out:
            raise
        log.warning("The change was not logged: %s", error)


@contextmanager
def acting_as(name: str) -> Iterator[None]:
    """Changes in this block, and in the tasks and threads that it starts, are logged as theirs."""
    token = _actor.set(name)
    try:
        yield
    finally:
        _actor.reset(token)


@contextmanager
def logged_together(home: Home) -> Iterator[None]:
    """The changes in this block are logged at its end, and not at all if it fails."""
    token = _batch.set(entries := list[Entry]())
    try:
        yield
    finally:
        _batch.reset(token)
    with Audit(home) as audit, audit.database.transaction(write=True):
        for entry in entries:
            audit.add(entry)


def operator() -> str:
    """The account that this process runs as, and under sudo the account that asked."""
    try:
        account = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        account = f"uid {os.getuid()}"
    asker = os.environ.get("SUDO_USER")
    return f"{account} (sudo by {asker!a})" if asker and asker != account else account
