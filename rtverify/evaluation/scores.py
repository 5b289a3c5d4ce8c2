"""The lines that `score` writes, and reading them back as columns."""

import hashlib
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from rtverify.common.names import name_key
from rtverify.common.text import line_error, numbered_lines
from rtverify.errors import RtverifyError
from rtverify.evaluation.labels import TARGET, meaning
from rtverify.numeric.arrays import Flags, Floats, Ints

TRACES_KEPT = 40

Trace = list[tuple[float, float, float, float]]
"""Speech seconds, LLR, lower threshold and upper threshold, at each look up to the decision."""


class ScoreLine(msgspec.Struct, omit_defaults=True):
    """One trial's result."""

    speaker: str
    file: str
    label: str | None
    decision: Literal["accept", "reject"]
    reason: str | None
    llr: float | None
    decided_at: float | None
    final_llr: float | None
    speech_seconds: float | None = None
    prompted: bool | None = None
    answers: int | None = None
    error: str | None = None
    trace: Trace | None = None


class _Brief(msgspec.Struct, gc=False):
    """What evaluation needs of a line. Other systems' scores may leave out the rest."""

    speaker: str
    decision: Literal["accept", "reject"]
    file: str = ""
    label: str | int | bool | None = None
    llr: float | None = None
    decided_at: float | None = None
    final_llr: float | msgspec.UnsetType | None = msgspec.UNSET
    error: str | None = None
    trace: msgspec.Raw = msgspec.Raw(b"null")


@dataclass(frozen=True)
class Scores:
    """Labelled trials, an entry each. A trial without speech has an `llr` of minus infinity."""

    speakers: list[str]
    labels: list[str]
    speaker: Ints
    label: Ints
    identity: Ints
    accepted: Flags
    llr: Floats
    decided_at: Floats
    traces: dict[bool, list[Trace]]
    unlabelled: int
    failed: int

    @property
    def target(self) -> Flags:
        return np.array([label == TARGET for label in self.labels])[self.label]


def read_scores(path: Path, against: Iterable[str] = ()) -> Scores:
    """The labelled lines of `path`. `against`, if given, names the impostor labels to keep."""
    wanted = {meaning(label): label for label in against}
    if TARGET in wanted:
        raise RtverifyError(f"--against takes a label of impostors, and not {wanted[TARGET]!r}")
    decoder = msgspec.json.Decoder(_Brief)
    speakers: dict[str, int] = {}
    labels: dict[str, int] = {}
    whole, real = array("q"), array("d")
    traces: dict[bool, list[Trace]] = {True: [], False: []}
    seen = {True: 0, False: 0}
    random = np.random.default_rng(0)
    unlabelled = failed = 0
    for number, text in numbered_lines(path, 1 << 16):
        try:
            line = decoder.decode(text)
            written = "" if line.label is None else str(line.label)
            kind = meaning(written)
            unlabelled += not kind
            target = kind == TARGET
            if not kind or (wanted and not target and kind not in wanted):
                continue
            # Traces are sampled ever more thinly, so that they come from the whole list.
            seen[target] += 1
            if seen[target] % (1 + seen[target] // TRACES_KEPT) == 0 and (
                trace := msgspec.json.decode(line.trace, type=Trace | None)
            ):
                traces[target].append(trace)
        except (msgspec.MsgspecError, RecursionError) as error:
            raise line_error(path, number, f"not a line from rtverify score ({error})") from error
        except RtverifyError as error:
            raise line_error(path, number, str(error)) from error
        label = TARGET if target else written.strip().casefold()
        failed += line.error is not None
        llr = line.llr if line.final_llr is msgspec.UNSET else line.final_llr
        identity = hashlib.blake2b(f"{line.speaker.casefold()}\0{line.file}\0{kind}".encode())
        whole.extend(
            (
                speakers.setdefault(line.speaker, len(speakers)),
                labels.setdefault(label, len(labels)),
                int.from_bytes(identity.digest()[:7]),
                line.decision == "accept",
            )
        )
        real.extend((-np.inf if llr is None else llr, line.decided_at or np.nan))
    if not whole:
        raise RtverifyError(
            f"{path} has no labelled trials: give each trial a LABEL, such as target"
        )
    if missing := wanted.keys() - set(map(meaning, labels)):
        raise RtverifyError(f"{path} has no trials labelled {wanted[min(missing)]!r}")
    speaker, label_index, identities, accepted = np.array(whole).reshape(-1, 4).T
    llrs, decided_at = np.array(real).reshape(-1, 2).T
    _, first, person = np.unique(
        np.array([name_key(name) for name in speakers], object),
        return_index=True,
        return_inverse=True,
    )
    spellings = list(speakers)
    for target, kept in traces.items():
        traces[target] = [kept[i] for i in random.permutation(len(kept))[:TRACES_KEPT]]
    return Scores(
        [spellings[i] for i in first],
        list(labels),
        person[speaker],
        label_index,
        identities,
        accepted > 0,
        llrs,
        decided_at,
        traces,
        unlabelled,
        failed,
    )
