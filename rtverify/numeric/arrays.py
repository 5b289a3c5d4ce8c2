"""Array types, and the one way in which arrays are stored: NumPy's zip, with nothing pickled."""

import io
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rtverify.errors import ModelError

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Arrays = dict[str, NDArray[Any]]

MAX_UNPACKED_BYTES = 1 << 30


def single(array: NDArray[Any]) -> Floats:
    """`array` as the kernels take it: contiguous float32."""
    return np.ascontiguousarray(array, np.float32)


def unit(vectors: Floats) -> Floats:
    """Each row scaled to length 1."""
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    return single(vectors / np.maximum(lengths, 1e-12)[..., None])


def pack(arrays: Mapping[str, NDArray[Any]], *, compress: bool = False) -> bytes:
    buffer = io.BytesIO()
    save = np.savez_compressed if compress else np.savez
    save(buffer, allow_pickle=False, **arrays)
    return buffer.getvalue()


def unpack(data: bytes, what: str) -> Arrays:
    """The arrays in `data`, whose checksums must hold and whose numbers must be finite."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise ValueError("it unpacks to more than 1 GiB")
            arrays = {
                name.removesuffix(".npy"): np.lib.format.read_array(io.BytesIO(archive.read(name)))
                for name in archive.namelist()
            }
        for name, array in arrays.items():
            if array.dtype.kind not in "fiub" or not np.isfinite(array).all():
                raise ValueError(f"{name} is not all numbers")
    except Exception as error:  # zipfile, zlib and NumPy's header parser each raise their own kinds
        raise ModelError(f"{what} is damaged, or is not rtverify's ({error})") from error
    return arrays
