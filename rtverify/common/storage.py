"""Writing a file so that it is either whole or absent, whenever the power fails."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: Path, mode: int = 0o644, *, keep: bool = False) -> Iterator[Path]:
    """Yield an empty file to fill, which takes the place of `path` if nothing goes wrong.

    With `keep`, a file that is at `path` by then stays, and the new one is dropped.
    """
    try:
        descriptor, name = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    draft = Path(name)
    try:
        os.fchmod(descriptor, mode)
        yield draft
        os.fsync(descriptor)
        if keep:
            with suppress(FileExistsError):
                os.link(draft, path)
        else:
            draft.replace(path)
    finally:
        os.close(descriptor)
        draft.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
