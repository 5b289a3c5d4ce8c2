"""Reading a table of what each wrong choice costs."""

import csv
import itertools
import math
import re
from collections.abc import Mapping
from pathlib import Path

from rtverify.common.text import line_error, numbered_lines
from rtverify.errors import RtverifyError

Losses = Mapping[tuple[str, str], float]
"""By truth and choice. A pair that is left out loses 0 if they agree, and else 1."""


def read_losses(path: Path) -> Losses:
    """A table with a column for each choice and a row for each truth, both headed by name."""
    losses: dict[tuple[str, str], float] = {}
    choices, separator = None, ","
    for number, line in numbered_lines(path):
        if choices is None:
            separator = max(",;\t", key=line.count)
        try:
            row = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            truth, *cells = (cell.strip() for cell in row)
            if not any(cells):
                continue
            if choices is None:
                choices = cells
                continue
            for choice, cell in itertools.zip_longest(choices, cells):
                if cell and not choice:
                    raise RtverifyError(f"{cell!r} is in a column that has no heading")
                if cell:
                    losses[truth, choice] = _loss(cell, separator)
        except (RtverifyError, csv.Error) as error:
            raise line_error(path, number, str(error)) from error
    if not losses:
        raise RtverifyError(
            f"{path} needs a heading of choices, then a row of losses for each truth"
        )
    return losses


def _loss(cell: str, separator: str) -> float:
    """Spreadsheets that write decimal commas save with semicolons, and write 1000 as 1.000."""
    thousands = "." if separator == ";" else ","
    whole, _, fraction = cell.partition(thousands)
    if re.fullmatch(r"[1-9]\d{0,2}", whole) and re.fullmatch(r"\d{3}", fraction):
        raise RtverifyError(
            f"the loss {cell!r} is ambiguous: write {whole}{fraction}, or {cell}0 for a fraction"
        )
    try:
        loss = float(cell.replace(",", "."))
    except ValueError:
        loss = math.nan
    if not 0 <= loss < math.inf:
        raise RtverifyError(
            f"a loss is a number from 0 up, such as 2.5 or 1250 with no separator, not {cell!r}"
        )
    return loss
