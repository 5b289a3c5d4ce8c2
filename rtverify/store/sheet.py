"""Importing a spreadsheet of people, with their cards and limits. Voices come later."""

import csv
import io
import re
from collections.abc import Iterator
from datetime import date, datetime
from typing import NamedTuple

import msgspec

from rtverify.common.names import clean_name, name_key
from rtverify.errors import RtverifyError
from rtverify.store.access import Access, listed, typed_access
from rtverify.store.changes import logged_together
from rtverify.store.settings import Settings
from rtverify.store.store import Store

MAX_BYTES = 4 << 20
MAX_ROWS = 20_000
TITLE_ROWS = 20
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_HEADINGS = {
    "name": "(full|member|display)? ?name|member|person",
    "first": "(first|given) ?name|forename",
    "last": "(last|family) ?name|surname",
    "cards": "(cards?|badge|fob|rfid|tag)( ?(number|no|id|uid))?s?",
    "pins": "pins?( ?(code|number))?",
    "doors": "doors?",
    "hours": "hours",
    "expires": "expires|expiry( date)?|last day|valid until",
}


class Imported(msgspec.Struct):
    new: list[str]
    changed: list[str]
    notes: list[str]


class _Row(NamedTuple):
    number: int
    name: str
    access: Access


def import_people(store: Store, settings: Settings, data: bytes) -> Imported:
    """All or nothing. An empty cell changes nothing, and nobody is removed."""
    done = Imported([], [], [])
    rows = list(_rows(data, settings, done.notes))
    with store.transaction(write=True), logged_together(store.home):
        for row in rows:
            try:
                is_new = store.roster.find_listed(row.name) is None
                person = store.roster.listed_or_new(row.name)
                store.change_member(row.name, *row.access)
            except RtverifyError as error:
                raise RtverifyError(f"row {row.number}: {error}") from error
            (done.new if is_new else done.changed).append(person.name)
    return done


def _rows(data: bytes, settings: Settings, notes: list[str]) -> Iterator[_Row]:
    table, start, columns = _table(data)
    used = set(columns.values())
    if ignored := [text for at, text in enumerate(table[start]) if text and at not in used]:
        notes.append(f"These columns were ignored: {', '.join(ignored)}.")
    if "cards" in columns:
        notes.append("A spreadsheet may drop a card's leading zeros. Try one at the door.")
    seen: dict[str, int] = {}
    for number, cells in enumerate(table[start + 1 :], start + 2):
        if not any(cells):
            continue
        values = {key: cells[at] for key, at in columns.items() if at < len(cells) and cells[at]}
        try:
            if any(cells[len(table[start]) :]):
                raise RtverifyError("it has more cells than there are headings: quote any comma")
            name = clean_name(
                values.get("name") or f"{values.get('first', '')} {values.get('last', '')}"
            )
            if (first := seen.setdefault(name_key(name), number)) != number:
                raise RtverifyError(f"{name} is in row {first} too")
            yield _Row(number, name, _access(values, settings))
        except RtverifyError as error:
            raise RtverifyError(f"row {number}: {error}") from error
    if not seen:
        raise RtverifyError("there is nobody under its headings")


def _access(values: dict[str, str], settings: Settings) -> Access:
    for key in ("cards", "pins"):
        if re.fullmatch(r"\d+([.,]\d+)?[eE]\+\d+|\d+\.\d+|\d{1,3}(,\d{3})+", values.get(key, "")):
            raise RtverifyError("a spreadsheet has rewritten a number: make that column text")
    doors = listed(values["doors"]) if "doors" in values else None
    return typed_access(
        settings,
        expires=values.get("expires"),
        doors=[] if values.get("doors", "").lower() in ("all", "all doors") else doors,
        hours=[values["hours"]] if "hours" in values else (),
        cards=listed(values.get("cards", "")),
        pins=listed(values.get("pins", "")),
    )


def _table(data: bytes) -> tuple[list[list[str]], int, dict[str, int]]:
    """Its cells, the row of its headings, and the place of each column that is known."""
    if len(data) > MAX_BYTES:
        raise RtverifyError(f"it is larger than the limit of {MAX_BYTES >> 20} MiB")
    readings = [_workbook(data)] if data.startswith(_WORKBOOKS) else _separated(data)
    found = [
        (table, start, columns)
        for table in readings
        for start, cells in enumerate(table[:TITLE_ROWS])
        if "name" in (columns := _columns(cells)) or {"first", "last"} <= columns.keys()
    ]
    if not found:
        raise RtverifyError(
            "it needs a row of headings: name, and any of card, pin, doors, hours and expires"
        )
    table, start, columns = max(found, key=lambda each: (len(each[2]), len(each[0][each[1]])))
    if len(table) > MAX_ROWS:
        raise RtverifyError(f"it has more than the limit of {MAX_ROWS:,} rows")
    return table, start, columns


def _columns(cells: list[str]) -> dict[str, int]:
    columns: dict[str, int] = {}
    for at, cell in enumerate(cells):
        heading = " ".join(re.findall("[a-z]+", cell.lower()))
        for key, pattern in _HEADINGS.items():
            if re.fullmatch(pattern, heading) and columns.setdefault(key, at) != at:
                raise RtverifyError(f"two columns are headed like {cell!r}: keep one")
    return columns


def _separated(data: bytes) -> list[list[list[str]]]:
    """As each separator reads it."""
    try:
        text = data.decode("utf-8-sig")
        return [
            [
                [cell.strip() for cell in row]
                for row in csv.reader(
                    io.StringIO(text, None), delimiter=mark, skipinitialspace=True
                )
            ]
            for mark in ",;\t|"
        ]
    except UnicodeDecodeError as error:
        raise RtverifyError(
            "it is not UTF-8 text: save it as CSV UTF-8, or as a workbook"
        ) from error
    except csv.Error as error:
        raise RtverifyError(f"it is not a table ({error})") from error


def _workbook(data: bytes) -> list[list[str]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        sheet = CalamineWorkbook.from_filelike(io.BytesIO(data)).get_sheet_by_index(
            0, load_merged_cells=False
        )
        rows = sheet.to_python(skip_empty_area=False, nrows=MAX_ROWS + 1)
    except CalamineError as error:
        raise RtverifyError(f"it is not a workbook that can be read ({error})") from error
    return [list(map(_text, row)) for row in rows]


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell)) if cell < 1e15 else f"{cell:e}"  # beyond that, digits are lost
    if isinstance(cell, date):
        return (cell.date() if isinstance(cell, datetime) else cell).isoformat()
    return str(cell).strip()
