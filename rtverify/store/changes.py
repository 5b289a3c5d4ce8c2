"""Recording in the audit log what an operator changes, and who they are."""

import logging
import os
import pwd
import time

from rtverify.errors import SiteError
from rtverify.store.audit import Audit, Entry
from rtverify.store.home import Home

log = logging.getLogger(__name__)


def record_change(
    home: Home, action: str, *, person: str = "", detail: str | None = None, shuts_out: bool = False
) -> None:
    """Call this inside the change's transaction, so that it fails if it cannot be logged.

    A change that only `shuts_out` goes ahead all the same: a broken log must not keep a door open.
    """
    entry = Entry(time.time(), "", None, person, "change", action, by=operator(), detail=detail)
    try:
        with Audit(home) as audit:
            audit.add(entry)
    except (SiteError, OSError) as error:
        if not shuts_out:
            raise
        log.warning("The change was not logged: %s", error)


def operator() -> str:
    """The account that this process runs as, and under sudo the account that asked."""
    try:
        account = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        account = f"uid {os.getuid()}"
    asker = os.environ.get("SUDO_USER")
    return f"{account} (sudo by {asker!a})" if asker and asker != account else account
