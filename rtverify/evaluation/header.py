"""A trial list's header: which column holds each of a trial's fields."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from rtverify.errors import RtverifyError
from rtverify.evaluation.labels import NONTARGET, OWN_VOICE_LABELS, TARGET, meaning

# Where several columns could hold a field, the earlier word here wins.
ENROLMENT_WORDS = ("enrol", "enroll", "enrolment", "enrollment", "modelid")
CLAIMED_WORDS = ("claimed", "claim", "speaker", "name", "member", *ENROLMENT_WORDS, "target")
FILE_WORDS = ("path", "file", "filename", "audio", "recording")
PATH_WORDS = (*FILE_WORDS, "test", "segmentid")
YES_OR_NO_WORDS = ("target", "istarget", "targettype", "genuine")
LABEL_WORDS = ("label", "truth", *YES_OR_NO_WORDS, "kind")
PROMPT_WORDS = ("prompt", "digits")


class Header(NamedTuple):
    """The headings as written, and the column of each field, counting from 0."""

    headings: Sequence[str]
    claimed: int
    path: int
    label: int | None
    prompt: int | None
    second_path: int | None = None
    second_prompt: int | None = None

    @property
    def columns(self) -> tuple[int | None, ...]:
        return (
            self.claimed,
            self.path,
            self.label,
            self.prompt,
            self.second_path,
            self.second_prompt,
        )

    def fields(self, row: Sequence[str]) -> list[str]:
        """The row's fields in the order of a list with no header, each empty if it has none."""
        fields = [row[at] if at is not None and at < len(row) else "" for at in self.columns]
        if self.label is not None and fields[2]:
            _check_yes_or_no(self.headings[self.label], fields[2])
        return fields

    def unread(self, row: Sequence[str]) -> list[str]:
        """What to call each column that `fields` leaves out, if the row has something in it."""
        headings = dict(enumerate(self.headings))
        return [
            f"column {at + 1} ({headings.get(at) or 'no heading'})"
            for at, cell in enumerate(row)
            if cell and at not in self.columns
        ]


def read_header(headings: Sequence[str]) -> Header | None:
    """None unless `headings` name at least who is claimed and the recording."""
    free = {at: _words(heading) for at, heading in enumerate(headings)}

    def take(wanted: Sequence[str]) -> int | None:
        for word in wanted:
            for at, words in free.items():
                if word in words:
                    del free[at]
                    return at
        return None

    path, claimed = take(PATH_WORDS), take(CLAIMED_WORDS)
    if path is None or claimed is None:
        return None
    header = Header(headings, claimed, path, take(LABEL_WORDS), take(PROMPT_WORDS))
    second_path, second_prompt = take(PATH_WORDS), take(PROMPT_WORDS)
    if second_path is None or second_prompt is None:
        return header
    return header._replace(second_path=second_path, second_prompt=second_prompt)


def _words(heading: str) -> set[str]:
    """The words that tell: "enrolment file" is the claim, and "file name" is the file."""
    words = set(re.findall("[a-z]+", heading.lower()))
    for telling in (ENROLMENT_WORDS, FILE_WORDS):
        if found := words.intersection(telling):
            return found
    return words


def _check_yes_or_no(heading: str, label: str) -> None:
    """A column headed `target` may hold names or ticks, which would all count as impostors."""
    if meaning(label) in (TARGET, NONTARGET, *OWN_VOICE_LABELS):
        return
    words = _words(heading)
    if words.intersection(YES_OR_NO_WORDS) and "label" not in words:
        raise RtverifyError(
            f"{label!r} under {heading!r} is ambiguous: write 1 or 0, or head the column label if"
            " it holds labels, or claimed if it holds names"
        )
