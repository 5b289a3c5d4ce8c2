"""A member's cards and limits as people type them: at the command line, in a form or in a sheet."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime
from typing import NamedTuple

from rtverify.errors import RtverifyError
from rtverify.store import hours as weekly
from rtverify.store.cards import Kind
from rtverify.store.settings import Settings


class Access(NamedTuple):
    """What is to change: fields of a `Person`, and the numbers of each kind."""

    limits: dict[str, object]
    numbers: dict[Kind, Sequence[str]]


def typed_access(
    settings: Settings,
    *,
    expires: str | None = None,
    doors: Sequence[str] | None = None,
    hours: Sequence[str] = (),
    cards: Sequence[str] = (),
    pins: Sequence[str] = (),
) -> Access:
    """Whatever is left out stays as it is. No `doors` at all means every door."""
    access = Access({}, {})
    if expires is not None:
        access.limits["expires"] = _last_day(expires.strip())
    if doors is not None:
        access.limits["doors"] = tuple(dict.fromkeys(map(settings.door, doors))) or None
    if hours:
        access.limits["hours"] = None if _is_just(hours, "always") else weekly.tidy(hours)
    given: dict[Kind, Sequence[str]] = {"card": cards, "pin": pins}
    for kind, numbers in given.items():
        if _is_just(numbers, "none"):
            access.numbers[kind] = []
        elif any(_is_just([number], "none") for number in numbers):
            raise RtverifyError(f"give either numbers or none, and not both, as the {kind}")
        elif numbers:
            access.numbers[kind] = numbers
    return access


def listed(text: str) -> list[str]:
    """The values in one cell or field."""
    return [value.strip() for value in re.split("[,;\n]", text) if value.strip()]


def _last_day(text: str) -> date | None:
    """Only forms in which the day cannot be taken for the month."""
    if text.lower() == "never":
        return None
    for form in ("%Y/%m/%d", "%d.%m.%Y", "%d %b %Y", "%d %B %Y"):
        with suppress(ValueError):
            return datetime.strptime(text, form).date()
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise RtverifyError(f"the last day is YYYY-MM-DD or never, not {text!r}") from None


def _is_just(values: Sequence[str], word: str) -> bool:
    return [value.strip().lower() for value in values] == [word]
