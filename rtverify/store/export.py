"""The audit log for people and for spreadsheets."""

import csv
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TextIO

import msgspec

from rtverify.store.audit import Entry
from rtverify.verify.outcome import describe


def sentence(entry: Entry) -> str:
    if entry.decision == "change":
        what = ": ".join(filter(None, (entry.speaker, entry.reason, entry.detail)))
    elif entry.decided_at is None:
        what = f"{entry.door}  {entry.speaker}: {entry.decision} ({entry.reason})"
    else:
        decision = describe(entry.reason, entry.llr, entry.decided_at)
        what = f"{entry.door}  {entry.speaker}: {decision}"
    if entry.detail and entry.decision != "change":
        what += f", {entry.detail}"
    return f"{_local_time(entry)}  {what}" + (f", by {entry.by}" if entry.by else "")


def write_csv(entries: Iterable[Entry], file: TextIO, *, headings: bool = True) -> None:
    rows = ((_local_time(entry), *msgspec.structs.astuple(entry)[1:]) for entry in entries)
    write_table(Entry.__struct_fields__ if headings else (), rows, file)


def write_table(headings: Sequence[str], rows: Iterable[Sequence[object]], file: TextIO) -> None:
    table = csv.writer(file)
    table.writerows([headings] if headings else [])
    table.writerows(map(_cell, row) for row in rows)


def _local_time(entry: Entry) -> str:
    return datetime.fromtimestamp(entry.time).astimezone().isoformat(" ", "seconds")


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
