"""Locks that go with their holder: one daemon a site, and one guided enrolment at a time."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rtverify.errors import SiteError
from rtverify.store.home import FILE_MODE, Home

DAEMON = "daemon.lock"
"""Its holder's message is a JSON object of each door's input."""

ENROLLING = "enrolling.lock"
"""Its holder's message is the door whose microphone it has borrowed."""

MAKING = "making.lock"
"""Held while the site's files are made or restored, or it moves to another model."""

_BUSY = {
    DAEMON: "a daemon is already serving",
    ENROLLING: "somebody is already being enrolled at",
    MAKING: "another command is still changing",
}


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
                raise SiteError(f"{_BUSY[lock]} the site in {home.root}")
            time.sleep(0.02)
        os.ftruncate(descriptor, 0)
        os.write(descriptor, message.encode())
        yield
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
