"""Finding the recordings among whatever else a folder holds."""

import os
from collections.abc import Iterator
from pathlib import Path

SUFFIXES = frozenset(
    f".{suffix}"
    for suffix in (
        *("wav", "wave", "w64", "rf64", "flac", "aif", "aiff", "aifc", "au", "caf", "sph"),
        *("mp3", "ogg", "oga", "opus", "m4a", "mp4", "aac", "3gp", "amr", "wma"),
        *("webm", "weba", "mka", "m4b", "3ga", "awb", "spx", "mp2", "ac3", "wv"),
    )
)


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def recordings_in(folder: Path) -> Iterator[Path]:
    """Every recording in `folder` and below it, in order of name. Links are followed once."""
    seen = set()
    for root, folders, files in os.walk(folder, followlinks=True, onerror=_raise):
        seen.add(Path(root).resolve())
        folders[:] = sorted(
            name
            for name in folders
            if not is_hidden(name) and Path(root, name).resolve() not in seen
        )
        for name in sorted(files):
            if not is_hidden(name) and Path(name).suffix.lower() in SUFFIXES:
                yield Path(root, name)


def _raise(error: OSError) -> None:
    raise error
