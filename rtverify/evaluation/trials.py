"""Trial lists: `CLAIMED PATH [LABEL [PROMPT [PATH PROMPT]]]`, and VoxCeleb's."""

import csv
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from rtverify.audio.corpus import kaldi_paths
from rtverify.audio.folders import SUFFIXES
from rtverify.common.text import line_error, numbered_lines
from rtverify.errors import RtverifyError
from rtverify.evaluation.header import Header, read_header
from rtverify.evaluation.labels import NONTARGET, TARGET, meaning
from rtverify.verify.challenge import PROMPT_LENGTH, parse_prompt

MAX_TRIALS = 10_000_000
MAX_TITLE_LINES = 3
SEPARATORS = "\t,; "
_SHAPE = (
    "expected CLAIMED PATH [LABEL [PROMPT [PATH PROMPT]]];"
    " put quotes round a name or path with spaces"
)


class SecondAnswer(NamedTuple):
    path: str
    prompt: str


class Trial(NamedTuple):
    """`speaker`, `file` and `label` are as written. `path` is where the recording is.

    `enrolment` is set when what is claimed is named as a recording is.
    """

    speaker: str
    file: str
    label: str | None
    prompt: str | None
    path: str
    enrolment: str | None = None
    second: SecondAnswer | None = None


class _Recordings:
    """Where the recordings that a list names are: in a folder, or by id in a Kaldi directory."""

    def __init__(self, folder: Path, utterances: Mapping[str, Path]) -> None:
        self._folder, self._utterances = f"{folder.absolute()}{os.sep}", utterances

    def locate(self, file: str) -> str:
        if file in self._utterances:
            return str(self._utterances[file])
        return os.path.normpath(file if file.startswith(os.sep) else self._folder + file)

    def is_recording(self, file: str) -> bool:
        suffix = file[file.rfind(".") :].lower()
        return suffix in SUFFIXES or file in self._utterances

    def exists(self, file: str) -> bool:
        return os.path.isfile(self.locate(file))  # noqa: PTH113 (Path raises on a long name)


def read_list(path: Path, data: Path | None, notify: Callable[[str], None]) -> Iterator[Trial]:
    """`data` is the folder that paths are relative to, or a Kaldi data directory."""
    kaldi = kaldi_paths(data) if data and (data / "wav.scp").exists() else None
    return read_trials(path, data, kaldi, notify)


def read_trials(
    path: Path,
    root: Path | None = None,
    utterances: Mapping[str, Path] | None = None,
    notify: Callable[[str], None] = lambda _: None,
) -> Iterator[Trial]:
    """The trials in the list at `path`.

    Paths are relative to `root`, by default the list's folder. `utterances` gives the recording
    for each id of a Kaldi data directory. `notify` is told of each line or column that is left out.
    """
    recordings = _Recordings(root or path.parent, utterances or {})
    separator, header, titles, count = "", None, [], 0
    unread: dict[str, None] = {}
    for number, line in numbered_lines(path):
        if line.startswith("#") or not line.strip(SEPARATORS + '"'):
            continue
        try:
            if not separator:
                separator, header = _header(line, recordings)
                if separator:
                    continue
                separator = _separator(line, recordings.exists) or _separator(
                    line, recordings.is_recording
                )
            if not separator:
                titles.append(number)
                if len(titles) > MAX_TITLE_LINES:
                    break
                continue
            fields = _split(line, separator)
            if header:
                if separator == " " and len(fields) > len(header.headings):
                    raise RtverifyError(_SHAPE)
                unread |= dict.fromkeys(header.unread(fields))
                fields = header.fields(fields)
            trial = _label_first(fields, recordings) or _claim_first(fields, separator, recordings)
        except (RtverifyError, csv.Error, ValueError) as error:
            raise line_error(path, number, str(error)) from error
        count += 1
        if count > MAX_TRIALS:
            raise line_error(path, number, f"a list has at most {MAX_TRIALS:,} trials: split it")
        yield trial
    if not count:
        raise (
            line_error(path, titles[0], _SHAPE)
            if titles
            else RtverifyError(f"{path} has no trials")
        )
    for number in titles:
        notify(f"{path}, line {number}: names no recording, so it is taken as a title")
    if unread:
        notify(
            f"{path}: not read: {', '.join(unread)}. Labels are read from one column headed label,"
            " and prompts from one headed prompt."
        )


def _label_first(fields: list[str], recordings: _Recordings) -> Trial | None:
    """VoxCeleb's `LABEL RECORDING PATH`, if the fields have that form."""
    if len(fields) != 3 or not all(map(recordings.is_recording, fields[1:])):
        return None
    label, claimed, file = fields
    kind = meaning(label)
    if kind not in (TARGET, NONTARGET):
        return None
    label = kind if label in ("0", "1") else label
    return Trial(claimed, file, label, None, recordings.locate(file), recordings.locate(claimed))


def _claim_first(fields: list[str], separator: str, recordings: _Recordings) -> Trial:
    """`CLAIMED PATH [LABEL [PROMPT [PATH PROMPT]]]`, where CLAIMED is a name or a recording."""
    if not 2 <= len(fields) <= 6 or not all(fields[:2]):
        raise RtverifyError(_SHAPE)
    claimed, file, label, prompt, second_file, second_prompt = fields + [""] * (6 - len(fields))
    if recordings.is_recording(label) and not recordings.is_recording(file):
        raise RtverifyError(_SHAPE)
    second = None
    if second_file or second_prompt:
        is_recording = recordings.is_recording(second_file) or recordings.exists(second_file)
        if not (prompt and is_recording and second_prompt):
            raise RtverifyError(_SHAPE)
        second = SecondAnswer(recordings.locate(second_file), _digits(second_prompt, separator))
    meaning(label)  # refuses an ambiguous one before anything is scored
    digits = _digits(prompt, separator) if prompt else None
    enrolment = recordings.locate(claimed) if recordings.is_recording(claimed) else None
    return Trial(claimed, file, label or None, digits, recordings.locate(file), enrolment, second)


def _digits(prompt: str, separator: str) -> str:
    digits = parse_prompt(prompt.removesuffix(".0"))  # as pandas writes numbers that have gaps
    if len(digits) == PROMPT_LENGTH - 1 and separator != " ":
        raise RtverifyError(
            f"the prompt {digits} is a digit short: has a spreadsheet dropped a leading 0?"
        )
    return digits


def _split(line: str, separator: str) -> list[str]:
    if line.count('"') % 2:
        raise RtverifyError("a quote is not closed on the line that opens it")
    if separator in " \t" and '"' not in line and ("\t" in line) != (separator == "\t"):
        return line.split()
    if separator == " ":
        line = line.replace("\t", " ")
    fields = [
        f.strip() for f in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    ]
    while fields and not fields[-1]:
        fields.pop()
    return fields


def _header(line: str, recordings: _Recordings) -> tuple[str, Header | None]:
    """If `line` names the columns: its separator, and the header."""
    if _separator(line, recordings.exists) or _separator(line, recordings.is_recording):
        return "", None
    for separator in (s for s in SEPARATORS if s in line):
        is_sentence = separator == " " and "." in line
        if not is_sentence and (header := read_header(_split(line, separator))):
            return separator, header
    return "", None


def _separator(line: str, is_file: Callable[[str], bool]) -> str:
    """The separator that makes `line` name a recording after its first field, if one does."""
    for separator in (s for s in SEPARATORS if s in line):
        if any(map(is_file, _split(line, separator)[1:])):
            return separator
    return ""
