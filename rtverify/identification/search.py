"""Which member is speaking, or nobody: posteriors, and the choice of least risk."""

import csv
import itertools
import math
import re
from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np

from rtverify.common.names import name_key
from rtverify.common.text import line_error, numbered_lines
from rtverify.errors import ClaimError, RtverifyError
from rtverify.numeric.arrays import Floats
from rtverify.site.site import Site
from rtverify.verify.looks import SequentialTest
from rtverify.verify.pipeline import Hearing

NOBODY = "nobody"
NOBODY_PRIOR = 0.5

Losses = Mapping[tuple[str, str], float]
"""By truth and choice. A pair that is left out loses 0 if they agree, and else 1."""


class Candidate(msgspec.Struct):
    """`speaker` is None for nobody. `risk` is the expected loss of choosing them.

    One who does not `pass` the false-accept rate for the whole search is never chosen.
    """

    speaker: str | None
    llr: float | None
    prior: float
    posterior: float
    risk: float
    passes: bool


class Identity(msgspec.Struct):
    speaker: str | None
    candidates: list[Candidate]


def identify(
    site: Site,
    samples: Floats,
    priors: Mapping[str, float] | None = None,
    losses: Losses | None = None,
) -> Identity:
    """Those with no prior share what is left, half of it going to nobody."""
    members = []
    for person in site.roster.people():
        try:
            members.append(site.roster.admit(person.name))
        except ClaimError:
            continue
    names = [None, *(member.name for member in members)]
    places = {NOBODY: 0} | {name_key(m.name): at for at, m in enumerate(members, 1)}
    places[f"({NOBODY})"] = 0  # in case a member has that name

    def place(name: str) -> int:
        if name_key(name) not in places:
            raise RtverifyError(f"{name!r} is neither {NOBODY!r} nor a member who may come in")
        return places[name_key(name)]

    prior = _priors({place(name): chance for name, chance in (priors or {}).items()}, len(names))
    hearing = Hearing.of(site.model.features, site.engine, samples)
    llrs: list[float | None] = [0.0]
    passes = [True]
    for member in members:
        voiceprint = site.voiceprint(member)
        test = SequentialTest(hearing, voiceprint, site.rule(voiceprint, len(members)), site.limits)
        passes.append(test.conclude().accepted)
        llrs.append(test.final_llr())
    with np.errstate(divide="ignore"):
        joint = np.log(np.maximum(prior, 1e-300)) + [
            -np.inf if llr is None else llr for llr in llrs
        ]
    posterior = np.exp(joint - np.logaddexp.reduce(joint))
    risk = 1 - posterior
    for (truth, choice), loss in (losses or {}).items():
        risk[place(choice)] += posterior[place(truth)] * (loss - (place(truth) != place(choice)))
    columns = zip(
        names, llrs, prior.tolist(), posterior.tolist(), risk.tolist(), passes, strict=True
    )
    candidates = sorted((Candidate(*row) for row in columns), key=lambda c: (c.risk, -c.posterior))
    return Identity(next(c.speaker for c in candidates if c.passes), candidates)


def _priors(given: dict[int, float], size: int) -> Floats:
    left, rest = 1 - sum(given.values()), [at for at in range(size) if at not in given]
    if (
        not all(0 <= chance <= 1 for chance in given.values())
        or left < -1e-6
        or (not rest and left > 1e-6)
    ):
        raise RtverifyError(
            f"priors are fractions that add up to 1, and these come to {1 - left:g}"
        )
    prior = np.zeros(size)
    prior[list(given)] = list(given.values())
    if 0 in rest and len(rest) > 1:
        prior[rest.pop(0)] = max(left, 0) * NOBODY_PRIOR
    prior[rest] = max(1 - prior.sum(), 0) / max(len(rest), 1)
    return prior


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
