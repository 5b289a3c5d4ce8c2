"""The clips from which a door's sayings are put together."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from rtverify.audio import FRAME_RATE, RATE
from rtverify.audio.files import read_audio
from rtverify.audio.folders import SUFFIXES
from rtverify.errors import AudioError
from rtverify.numeric.arrays import Floats, single

SHIPPED = Path(__file__).parents[1] / "data" / "clips"

AT_THE_DOOR = (*"0123456789", "say", "speak", "again", "welcome", "not-recognised", "please-wait")
IN_AN_ENROLMENT = ("talk", "enough", "digits", "enrolled", "not-enrolled")

LONGEST_SECONDS = 15
PEAK = 0.5
PAUSE_SECONDS = 0.15
_QUIET = 0.01  # of a clip's loudest frame


class Clips:
    """Those called `names` in `folder`, by default the English ones that are shipped."""

    def __init__(self, folder: str | None, names: Iterable[str]) -> None:
        place = Path(folder).expanduser() if folder else SHIPPED
        try:
            files = [path for path in place.iterdir() if path.suffix.lower() in SUFFIXES]
        except OSError as error:
            raise AudioError(f"cannot read the clips in {place}: {error.strerror}") from error
        found = {name: [path for path in files if _name(path) == name] for name in names}
        if missing := [name for name, paths in found.items() if not paths]:
            raise AudioError(f"{place} lacks these clips: {', '.join(missing)}")
        if doubled := [name for name, paths in found.items() if len(paths) > 1]:
            raise AudioError(f"{place} has more than one file for: {', '.join(doubled)}")
        self._samples = {name: _read(paths[0]) for name, paths in found.items()}

    def joined(self, names: Sequence[str]) -> Floats:
        """With a pause before each, since a loudspeaker takes a moment to wake, and at the end."""
        pause = np.zeros(round(PAUSE_SECONDS * RATE), np.float32)
        parts = [part for name in names for part in (pause, self._samples[name])]
        return np.concatenate([*parts, pause])


def _name(path: Path) -> str:
    return re.sub(r"[\s_]+", "-", path.stem.strip().lower()).replace("recognized", "recognised")


def _read(path: Path) -> Floats:
    """Without the quiet at its ends, and as loud as the others."""
    samples, frame = read_audio(path), RATE // FRAME_RATE
    levels = samples[: len(samples) // frame * frame].reshape(-1, frame).std(axis=1)
    if not levels.any():
        raise AudioError(f"the clip {path} is silent")
    first, last = np.flatnonzero(levels > _QUIET * levels.max())[[0, -1]]
    samples = samples[first * frame : (last + 1) * frame]
    if len(samples) > LONGEST_SECONDS * RATE:
        raise AudioError(f"the clip {path} is longer than the limit of {LONGEST_SECONDS} s")
    return single(samples * (PEAK / np.abs(samples).max()))
