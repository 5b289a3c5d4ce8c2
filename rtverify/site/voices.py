"""What a site keeps of each person's voice. It keeps features, and never samples."""

import itertools
from collections.abc import Sequence

import numpy as np

from rtverify.errors import DamageError, ModelError
from rtverify.numeric.arrays import Arrays, Floats, pack, single, unpack
from rtverify.store.roster import REFINEMENT, Person, Roster
from rtverify.verify.checks.templates import Digits
from rtverify.verify.gallery import Refinement
from rtverify.verify.voice import Segment, Voice

Groups = Sequence[Sequence[Floats]]


class Voices:
    """Arrays by person, in the roster's database."""

    def __init__(self, roster: Roster) -> None:
        self._roster = roster

    def model(self, person: Person) -> Floats:
        return self._read(person, "model")["model"]

    def voice(self, person: Person) -> Voice:
        arrays = self._read(person, "samples")
        return Voice(self.model(person), single(arrays["samples"]), arrays["own"], arrays["digits"])

    def segments(self, person: Person) -> list[Segment]:
        arrays = self._read(person, "speech")
        return list(map(Segment, _groups(arrays), arrays["digits"].tolist()))

    def save_voice(self, person: Person, segments: Sequence[Segment], voice: Voice) -> None:
        copies, digits = zip(*segments, strict=True)
        self._write(person, "speech", _flattened(copies) | {"digits": np.array(digits)})
        self._write(person, "model", {"model": voice.model})
        samples = voice.samples.astype(np.float16)
        self._write(
            person, "samples", {"samples": samples, "own": voice.own, "digits": voice.digits}
        )

    def digits(self, person: Person) -> Digits:
        return Digits.from_arrays(self._read(person, "digits"))

    def takes(self, person: Person) -> list[list[Floats]]:
        """Each digit's takes, of shape (copies, frames, features)."""
        return [
            [take.swapaxes(0, 1) for take in digit]
            for digit in _groups(self._read(person, "takes"))
        ]

    def save_digits(self, person: Person, takes: Groups, digits: Digits) -> None:
        self._write(
            person,
            "takes",
            _flattened([[take.swapaxes(0, 1) for take in digit] for digit in takes]),
        )
        self._write(person, "digits", digits.arrays())

    def refinement(self, person: Person) -> Refinement | None:
        if self._roster.read(person, REFINEMENT) is None:
            return None
        arrays = self._read(person, REFINEMENT)
        return Refinement(
            arrays["target"],
            arrays["anti"],
            *(float(arrays[name]) for name in Refinement._fields[2:]),
        )

    def save_refinement(self, person: Person, refined: Refinement) -> None:
        self._write(
            person,
            REFINEMENT,
            {name: np.asarray(value) for name, value in refined._asdict().items()},
        )

    def damage(self) -> dict[str, str]:
        """By name, what is wrong with each person whose stored arrays do not all read."""
        found = {}
        for person in self._roster.people():
            try:
                self.voice(person)
                self.segments(person)
                self.refinement(person)
                if person.digits:
                    self.takes(person)
                    self.digits(person)
            except DamageError as error:
                found[person.name] = str(error)
        return found

    def _read(self, person: Person, kind: str) -> Arrays:
        try:
            return unpack(self._roster.read(person, kind) or b"", kind)
        except ModelError as error:
            raise DamageError(
                f"{person.name}'s voiceprint in {self._roster.home.voices} is damaged:"
                " restore a backup, or enrol them again with --replace"
            ) from error

    def _write(self, person: Person, kind: str, arrays: Arrays) -> None:
        self._roster.write(person, kind, pack(arrays))


def _flattened(groups: Groups) -> Arrays:
    parts = [part for group in groups for part in group]
    return {
        "frames": np.concatenate(parts).astype(np.float16),
        "lengths": np.array([len(part) for part in parts]),
        "sizes": np.array([len(group) for group in groups]),
    }


def _groups(arrays: Arrays) -> list[list[Floats]]:
    parts = iter(np.split(single(arrays["frames"]), np.cumsum(arrays["lengths"])))
    return [list(itertools.islice(parts, size)) for size in arrays["sizes"]]
