"""The bytes of a pipe as sound: a WAV stream if they begin as one, and else raw samples."""

from collections.abc import Callable

import numpy as np

from rtverify.audio import RATE
from rtverify.audio.channels import Mono
from rtverify.audio.levels import from_int16
from rtverify.errors import AudioError
from rtverify.numeric.arrays import Floats

LONGEST_HEADER_BYTES = 1 << 20
_WAV = (b"RIFF", b"RF64")
_OTHER_FILES = (b"RIFX", b"riff", b"FORM", b".snd", b"fLaC", b"OggS", b"ID3\x03", b"ID3\x04")
_ADVICE = "a pipe carries PCM WAV, or raw signed 16-bit mono at 16 kHz"


class PcmDecoder:
    """One writer's bytes, in pieces of any size. A WAV's declared length is ignored."""

    def __init__(self, channel: int | None = None) -> None:
        self._channel = channel
        self._held = b""
        self._mono: Mono | None = None
        self._decode: Callable[[bytes], Floats] = lambda data: from_int16(data)[:, None]
        self._frame_bytes = 2

    def __call__(self, data: bytes) -> Floats:
        """The next samples at 16 kHz, which may be none."""
        self._held += data
        self._mono = self._mono or self._begin()
        whole = len(self._held) - len(self._held) % self._frame_bytes
        if self._mono is None or not whole:
            return np.empty(0, np.float32)
        data, self._held = self._held[:whole], self._held[whole:]
        return self._mono(self._decode(data))

    def flush(self) -> Floats:
        return self._mono.flush() if self._mono else np.empty(0, np.float32)

    def _begin(self) -> Mono | None:
        """Read the header, if there is one and it has all come."""
        if len(self._held) < 4:
            return None
        if self._held.startswith(_OTHER_FILES):
            raise AudioError(f"it carries another kind of audio file, and {_ADVICE}")
        if not self._held.startswith(_WAV):
            return Mono(RATE, 1, self._channel)
        size = _header_size(self._held)
        if size is None:
            return None
        from rtverify.audio.sources.wav import WavCodec  # FFmpeg is large, and raw pipes need none

        codec = WavCodec(self._held[:size])
        self._held, self._decode, self._frame_bytes = self._held[size:], codec, codec.frame_bytes
        return Mono(codec.rate, codec.channels, self._channel)


def _header_size(start: bytes) -> int | None:
    """Where the samples of a WAV begin, if `start` reaches that far."""
    at = 12
    while at + 8 <= len(start):
        if start[at : at + 4] == b"data":
            return at + 8
        size = int.from_bytes(start[at + 4 : at + 8], "little")
        at += 8 + size + size % 2
        if at > LONGEST_HEADER_BYTES:
            raise AudioError("its WAV header is damaged")
    return None
