"""Samples as numbers: their scale, their level, and whether they clip."""

import math

import numpy as np
from numpy.typing import ArrayLike

from rtverify.errors import AudioError
from rtverify.numeric.arrays import Floats, single

CLIPPED_SHARE = 0.002
"""More than this share of samples stuck at the peak is heard as clipping."""


def from_int16(data: bytes | bytearray) -> Floats:
    return single(np.frombuffer(data, "<i2") * np.float32(2**-15))


def as_samples(samples: ArrayLike) -> Floats:
    """A caller's mono samples, which are floats from -1 to 1 or int16, as float32."""
    array = np.asarray(samples)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1 or (array.dtype.kind != "f" and array.dtype != np.int16):
        raise AudioError(
            f"expected one channel of floats or int16, got {array.dtype} of shape {array.shape}"
        )
    if array.dtype == np.int16:
        return single(array * np.float32(2**-15))
    require_numbers(array)
    return single(array)


def require_numbers(samples: np.ndarray) -> None:
    if not np.abs(samples).max(initial=0) < 1e10:
        raise AudioError("some of the samples are not numbers")


def level_db(samples: Floats) -> float:
    """Relative to full scale, without any DC offset, and no lower than -120."""
    return 20 * math.log10(max(float(samples.std()), 1e-6))


def clipped_share(samples: Floats) -> float:
    """The share of samples that are stuck, with the next one, at the recording's peak."""
    at_peak = np.abs(samples) >= max(0.999 * np.abs(samples).max(initial=0), 1e-3)
    return float(np.mean(at_peak[1:] & at_peak[:-1])) if len(samples) > 1 else 0.0
