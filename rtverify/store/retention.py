"""How old the audit log's entries are, by a clock that may be wrong for a while."""

from datetime import datetime
from typing import NamedTuple

DAY = 86_400.0
DOUBT_SECONDS = 7 * DAY
"""A clock that has jumped ahead is believed once it has stayed there for this much running time."""


class TrustedClock(NamedTuple):
    """`believed` is a Unix time that has surely passed. It never goes back.

    `earliest` is the system clock's lowest reading in the last `watched` seconds of running.
    """

    believed: float
    earliest: float | None
    watched: float

    def advanced(self, now: float, ran_seconds: float) -> "TrustedClock":
        """After `ran_seconds` more on the monotonic clock, with the system clock at `now`."""
        believed = max(self.believed, min(now, self.believed + ran_seconds))
        earliest = now if self.earliest is None else min(now, self.earliest)
        watched = self.watched + ran_seconds
        if watched >= DOUBT_SECONDS:
            return TrustedClock(max(believed, earliest), None, 0.0)
        return TrustedClock(believed, earliest, watched)


def unix_time(when: datetime) -> float:
    """Of a local time that an operator typed, however long ago."""
    return max(when, datetime(1971, 1, 1)).timestamp()
