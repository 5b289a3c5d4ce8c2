"""The child process that reads a stream from the network, which can hang, and so must be killable.

Its orders come as a line of JSON on stdin, where no process list shows them. What it writes is as
for `capture`.
"""

import errno
import io
import itertools
import json
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from typing import NoReturn

import av
from av.container import InputContainer

from rtverify.audio.capture import HEADER, SOURCE_PREFIX, end
from rtverify.common.addresses import HTTP_SCHEMES, Trust, shown
from rtverify.errors import AudioError, RtverifyError

TIMEOUT_SECONDS = 5.0
SKIP_SECONDS = 0.2
"""Cameras stamp their packets loosely. A jump of more than this is audio that was lost."""

_CONTAINERS = "wav,aac,loas,ogg,mp3,flv,mpegts,matroska,mov"
_SIGNATURES = (b"RIFF", b"OggS", b"FLV\x01", b"ID3", b"\x1aE\xdf\xa3", b"\xff\xf1", b"\xff\xf9")
_MPEGTS_PACKET = 188
_RAW_TYPES = {
    **dict.fromkeys(("audio/basic", "audio/pcmu", "audio/g.711mu", "audio/x-mulaw"), "mulaw"),
    **dict.fromkeys(("audio/pcma", "audio/g.711a", "audio/x-alaw", "audio/x-alaw-basic"), "alaw"),
    "audio/g722": "g722",
}


class _Body(io.RawIOBase):
    """A response's body as a file, for FFmpeg."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._held = chunks, b""

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        self._held = self._held or next(self._chunks, b"")
        data, self._held = self._held[:size], self._held[size:]
        return data


def _raw_format(media_type: str, start: bytes) -> str | None:
    """Which samples a body holds, if it has no container. Nothing but its type says so."""
    is_mpegts = start[::_MPEGTS_PACKET].startswith(b"GG")
    if start.startswith(_SIGNATURES) or start[4:8] == b"ftyp" or is_mpegts:
        return None
    return "mulaw" if media_type in ("", "application/octet-stream") else _RAW_TYPES.get(media_type)


def _open_http(stack: ExitStack, address: str, trust: Trust) -> InputContainer:
    from rtverify.common.http import Device

    response = stack.enter_context(Device(TIMEOUT_SECONDS, trust).calling("GET", address))
    chunks, start = response.iter_raw(), b""
    while len(start) <= _MPEGTS_PACKET and (chunk := next(chunks, b"")):
        start += chunk
    raw = _raw_format(response.headers.get("content-type", "").partition(";")[0].lower(), start)
    # A playlist could lead elsewhere.
    options = {"protocol_whitelist": "none", "format_whitelist": raw or _CONTAINERS}
    options |= {"analyzeduration": "1000000", "max_probe_packets": "1", "max_size": "1024"}
    if raw in ("mulaw", "alaw"):
        options["sample_rate"] = "8000"
    body = _Body(itertools.chain([start], chunks))
    return av.open(body, "r", format=raw, container_options=options)


def _open_rtsp(address: str, trust: Trust) -> InputContainer:
    """Over TCP, which loses nothing unseen. The video is not even asked for."""
    options = {"rtsp_transport": "tcp", "allowed_media_types": "audio", "analyzeduration": "1"}
    options["tls_verify"] = str(int(trust.verify_tls))
    if trust.ca_file:
        options["ca_file"] = trust.ca_file
    return av.open(address, "r", format="rtsp", container_options=options, timeout=TIMEOUT_SECONDS)


def _decode(container: InputContainer) -> NoReturn:
    if not container.streams.audio:
        raise AudioError("it has no sound: turn on the camera's microphone")
    audio = container.streams.audio[0]
    print(SOURCE_PREFIX + audio.codec_context.codec.canonical_name, file=sys.stderr, flush=True)
    to_int16, layout, due = av.AudioResampler(format="s16"), None, None
    for frame in container.decode(audio):
        rate, channels = frame.sample_rate, frame.layout.nb_channels
        if (layout := layout or (rate, channels)) != (rate, channels):
            raise AudioError("its format changed")
        if due is not None and frame.time is not None and abs(frame.time - due) > SKIP_SECONDS:
            raise AudioError("it skipped some audio")
        due = None if frame.time is None else frame.time + frame.samples / rate
        for part in to_int16.resample(frame):
            data = memoryview(part.planes[0])[: 2 * channels * part.samples]
            os.writev(1, (HEADER.pack(time.monotonic(), rate, channels, len(data)), data))
    raise AudioError("it ended")


def _advice(error: av.FFmpegError, address: str) -> str:
    """FFmpeg's whole message has the address in it."""
    if isinstance(error, av.error.HTTPUnauthorizedError):
        return "it refused the name or the password"
    if isinstance(error, av.error.ExitError):
        return "no audio arrives"
    if address.startswith("rtsps:") and isinstance(error, OSError) and error.errno == errno.EIO:
        return "TLS failed: if its certificate is its own, set ca_file, or verify_tls = false"
    return str(error.strerror)


def main() -> None:
    address, *trust = json.loads(sys.stdin.buffer.readline())
    threading.Thread(target=lambda: (os.read(0, 1), end("closed")), daemon=True).start()
    with ExitStack() as stack:
        try:
            if address.startswith(HTTP_SCHEMES):
                _decode(_open_http(stack, address, Trust(*trust)))
            _decode(_open_rtsp(address, Trust(*trust)))
        except av.FFmpegError as error:
            end(f"cannot hear {shown(address)}: {_advice(error, address)}")
        except AudioError as error:
            end(f"cannot hear {shown(address)}: {error}")
        except RtverifyError as error:
            end(str(error))
        except Exception as error:
            end(f"cannot hear {shown(address)}: it broke off ({type(error).__name__})")


if __name__ == "__main__":
    main()
