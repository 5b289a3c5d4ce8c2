"""The samples of a WAV that arrives as a stream, in whatever PCM its header names."""

import io
from typing import cast

import av
import numpy as np

from rtverify.audio.levels import require_numbers
from rtverify.errors import AudioError
from rtverify.numeric.arrays import Floats, single


class WavCodec:
    """`header` is all that comes before the samples."""

    def __init__(self, header: bytes) -> None:
        try:
            with av.open(io.BytesIO(header), "r", format="wav") as wav:
                declared = wav.streams.audio[0].codec_context
                name, self.rate, layout = declared.name, declared.sample_rate, declared.layout
                self.frame_bytes = (declared.bit_rate or 0) // (8 * self.rate)
        except (av.FFmpegError, IndexError, AttributeError, ZeroDivisionError) as error:
            raise AudioError("its WAV header is damaged") from error
        if not name.startswith("pcm_") or not self.frame_bytes:
            raise AudioError(f"its WAV is in {name}, and not PCM")
        self.channels = layout.nb_channels
        self._codec = cast(av.AudioCodecContext, av.CodecContext.create(name, "r"))
        self._codec.sample_rate, self._codec.layout = self.rate, layout
        self._floats = av.AudioResampler(format="flt")

    def __call__(self, data: bytes) -> Floats:
        """Shape (n, channels), from a whole number of `frame_bytes`."""
        (frame,) = self._codec.decode(av.Packet(data))
        samples = np.hstack([part.to_ndarray() for part in self._floats.resample(frame)])
        require_numbers(samples)
        return single(samples.reshape(-1, self.channels))
