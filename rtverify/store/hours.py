"""Weekly hours, such as `Mon-Fri 08:00-18:00`, in this machine's local time."""

import functools
import re
from collections.abc import Sequence
from datetime import datetime

from rtverify.errors import RtverifyError

DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
DAY_MINUTES = 24 * 60
WEEK_MINUTES = 7 * DAY_MINUTES
MOST_SPANS = 28

_TIME = r"(\d{1,2})(?:[:.]([0-5]\d))?"
_SPAN = re.compile(rf"(?P<days>[a-z][a-z, -]*?)? ?(?:{_TIME}-{_TIME})?")


def tidy(spans: Sequence[str]) -> tuple[str, ...]:
    """As they are stored and shown. Each text may hold several, between semicolons."""
    found = [span for text in spans for span in text.split(";") if span.strip()]
    if not 1 <= len(found) <= MOST_SPANS:
        raise RtverifyError(f"give 1 to {MOST_SPANS} spans of hours, such as 'Mon-Fri 08:00-18:00'")
    return tuple(_written(*_parse(span)) for span in found)


def covers(spans: Sequence[str] | None, when: datetime) -> bool:
    """None is every hour."""
    return bool(minutes(spans) >> (when.weekday() * DAY_MINUTES + when.hour * 60 + when.minute) & 1)


def minutes(spans: Sequence[str] | None) -> int:
    """A bit for each minute of the week, from Monday's first."""
    week, bits = (1 << WEEK_MINUTES) - 1, 0
    if spans is None:
        return week
    for days, start, end in map(_parse, spans):
        length = end - start if end > start else end + DAY_MINUTES - start
        for day in days:
            bits |= ((1 << length) - 1) << (day * DAY_MINUTES + start)
    return (bits | bits >> WEEK_MINUTES) & week  # Sunday night runs on into Monday


@functools.lru_cache(1024)
def _parse(span: str) -> tuple[tuple[int, ...], int, int]:
    """Its days, and its minutes on each. One that ends before it starts ends on the next day."""
    text = re.sub(r" ?(?:[-–]|\bto\b) ?", "-", " ".join(span.lower().split()))
    problem = RtverifyError(
        f"{span.strip()!r} is not like 'Mon-Fri 08:00-18:00', on a 24-hour clock"
    )
    if len(text) > 100 or not (parts := _SPAN.fullmatch(text)):
        raise problem
    start, end = 0, DAY_MINUTES
    if parts[2]:
        start, end = (60 * int(parts[at]) + int(parts[at + 1] or 0) for at in (2, 4))
        if start >= DAY_MINUTES or end > DAY_MINUTES or start == end:
            raise problem
        if end < start and not (parts[3] and parts[5] and len(parts[4]) == 2):
            raise RtverifyError(
                f"{span.strip()!r} would run through the night. Use a 24-hour clock, as in"
                " 09:00-17:00 or 22:00-06:00"
            )
    days: set[int] = set()
    for run in re.findall(r"[^, ]+", parts["days"] or "mon-sun"):
        ends = [_day(word) for word in run.split("-")]
        if None in ends or len(ends) > 2:
            raise problem
        first, last = ends[0] or 0, ends[-1] or 0
        days |= {(first + step) % 7 for step in range((last - first) % 7 + 1)}
    return tuple(sorted(days)), start, end


def _day(word: str) -> int | None:
    found = (at for at, day in enumerate(DAYS) if len(word) > 1 and day.lower().startswith(word))
    return next(found, None)


def _written(days: tuple[int, ...], start: int, end: int) -> str:
    firsts = [day for day in days if day - 1 not in days]
    lasts = [day for day in days if day + 1 not in days]
    runs = (
        DAYS[first][:3] if first == last else f"{DAYS[first][:3]}-{DAYS[last][:3]}"
        for first, last in zip(firsts, lasts, strict=True)
    )
    return f"{','.join(runs)} {start // 60:02}:{start % 60:02}-{end // 60:02}:{end % 60:02}"
