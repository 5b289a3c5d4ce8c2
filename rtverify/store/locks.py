"""Locks that go with their holder: one daemon a site, and one guided enrolment at each door."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from rtverify.common.names import file_key
from rtverify.errors import SiteError
from rtverify.store.home import FILE_MODE, Home

DAEMON = "daemon.lock"
"""Its holder's message is a JSON object of the doors' inputs that are not as in the settings."""

MAKING = "making.lock"
"""Held while the site's files are made or restored, or it moves to another model."""

WEB = "web.lock"
"""Its holder's message is the address of its pages."""

_ENROLLING = "enrolling-"
_BUSY = {
    DAEMON: "a daemon is already serving",
    WEB: "rtverify web is already serving",
    MAKING: "another command is still changing",
}


def borrowing(home: Home, door: str) -> AbstractContextManager[None]:
    """While this is held, the daemon leaves the door's input and output alone."""
    return holding(home, f"{_ENROLLING}{file_key(door)}.lock", door)


def doors_lent(home: Home) -> set[str]:
    names = (name for name in os.listdir(home.root) if name.startswith(_ENROLLING))  # noqa: PTH208
    return {door for name in names if (door := holder(home, name))}


@contextmanager
def holding(home: Home, lock: str, message: str = "", patience: float = 0.2) -> Iterator[None]:
    """Hold `lock`, which takes write access to the site."""
    descriptor = os.open(home.root / lock, os.O_RDWR | os.O_CREAT, FILE_MODE)
    try:
        if os.fstat(descriptor).st_uid == os.geteuid():
            os.fchmod(descriptor, FILE_MODE)
        deadline = time.monotonic() + patience  # `holder` takes the lock for an instant
        while not _try(descriptor, fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                busy = _BUSY.get(lock, f"somebody is already being enrolled at {message!r} of")
                raise SiteError(f"{busy} the site in {home.root}")
            time.sleep(0.02)
        os.ftruncate(descriptor, 0)
        os.write(descriptor, message.encode())
        try:
            yield
        finally:
            os.ftruncate(descriptor, 0)  # an input's address may have a password in it
    finally:
        os.close(descriptor)


def holder(home: Home, lock: str) -> str | None:
    """The message of whoever holds `lock`, or None if nobody does."""
    try:
        descriptor = os.open(os.path.join(home.root, lock), os.O_RDONLY)  # noqa: PTH118 (polled)
    except FileNotFoundError:
        return None
    try:
        return None if _try(descriptor, fcntl.LOCK_SH) else os.read(descriptor, 1 << 20).decode()
    finally:
        os.close(descriptor)


def _try(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
