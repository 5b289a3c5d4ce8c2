"""Keeping audio compactly and exactly: 16-bit FLAC at full scale, and the gain that undoes that."""

import io
import math
from typing import NamedTuple

import numpy as np

from rtverify.audio import RATE
from rtverify.audio.files import read_stream
from rtverify.numeric.arrays import Floats, Ints, single


class Flac(NamedTuple):
    data: bytes
    gain: float


def as_kept(samples: Floats) -> Floats:
    """`samples` as `decode` will give them back. Those of a 16-bit recording are unchanged."""
    pcm, gain = _to_int16(samples)
    return single(pcm * (gain * 2**-15))


def encode(samples: Floats) -> Flac:
    import av

    pcm, gain = _to_int16(samples)
    frame = av.AudioFrame.from_ndarray(pcm[None].astype(np.int16), "s16", "mono")
    frame.sample_rate, frame.pts = RATE, 0
    buffer = io.BytesIO()
    with av.open(buffer, "w", "flac", options={"metadata_header_padding": "0"}) as container:
        track = container.add_stream("flac", RATE, layout="mono", format="s16")
        container.mux([*track.encode(frame), *track.encode(None)])
    return Flac(buffer.getvalue(), gain)


def decode(flac: Flac) -> Floats:
    return single(read_stream(io.BytesIO(flac.data)) * flac.gain)


def _to_int16(samples: Floats) -> tuple[Ints, float]:
    """The gain is a power of two, so scaling loses nothing, and FLAC skips the unused bits."""
    peak = max(float(samples.max(initial=0)) * 32768 / 32767, -float(samples.min(initial=0)), 1e-9)
    gain = 2.0 ** math.ceil(math.log2(peak) - 1e-9)
    return np.clip(np.round(samples * (32768 / gain)), -32768, 32767).astype(np.int16), gain
