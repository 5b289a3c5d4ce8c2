"""A site's copies of its models, each found by its SHA-256.

The one in use is `model.npz`, with `network.onnx`. Any other has the start of its hash in its name,
so the database can change from one to another in a single commit.
"""

import hashlib
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from rtverify.common.storage import replacing
from rtverify.errors import ModelError
from rtverify.store.home import FILE_MODE

_DIGITS = 16


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def read(usual: Path, wanted: str) -> bytes:
    """The file whose digest is `wanted`, of the kind that is usually at `usual`."""
    for path in (_spare(usual, wanted), usual):  # in the order that `arrange` moves it
        with suppress(FileNotFoundError):
            if digest(data := path.read_bytes()) == wanted:
                return data
    raise ModelError(f"{usual} is missing, damaged, or not this site's model: restore a backup")


def add(usual: Path, data: bytes) -> str:
    """Keep `data` beside `usual`, and return its digest."""
    with replacing(_spare(usual, digest(data)), FILE_MODE) as draft:
        draft.write_bytes(data)
    return digest(data)


def spares(usual: Path) -> list[Path]:
    return sorted(path for path in usual.parent.iterdir() if is_spare(usual, path.name))


def is_spare(usual: Path, name: str) -> bool:
    return bool(re.fullmatch(rf"{usual.stem}-[0-9a-f]{{{_DIGITS}}}\{usual.suffix}", name))


def arrange(usual: Path, in_use: str | None, also_needed: Collection[str] = ()) -> None:
    """After a commit: give the file `in_use` the usual name, and delete those not needed."""
    if in_use is None:
        usual.unlink(missing_ok=True)
    elif _spare(usual, in_use).exists():
        _spare(usual, in_use).replace(usual)
    for path in set(spares(usual)) - {_spare(usual, needed) for needed in also_needed}:
        path.unlink()


def _spare(usual: Path, digest: str) -> Path:
    return usual.with_stem(f"{usual.stem}-{digest[:_DIGITS]}")
