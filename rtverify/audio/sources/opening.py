"""What an `input` in the settings means."""

import asyncio
import os
import stat
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import numpy as np

from rtverify.audio.files import read_audio
from rtverify.audio.folders import SUFFIXES
from rtverify.audio.microphone import Microphone
from rtverify.audio.network import NetworkStream
from rtverify.audio.sources import Source
from rtverify.audio.sources.captured import CapturedSource
from rtverify.audio.sources.pcm import PcmDecoder
from rtverify.audio.sources.pipe import NamedPipeSource, PipeSource
from rtverify.audio.sources.recording import RecordingSource
from rtverify.common.addresses import KIOSK_PREFIX, STREAM_SCHEMES, Trust, checked, is_address
from rtverify.errors import AudioError

STANDARD_INPUT = "-"

RELEASE_SECONDS = 3.0
"""How long the daemon may take to let go of a microphone."""


def is_stream(name: str) -> bool:
    return is_address(name) or name.startswith(KIOSK_PREFIX)


def is_microphone(name: str) -> bool:
    if is_stream(name):
        return False
    path = Path(name)
    names_file = path.suffix.lower() in SUFFIXES or name.startswith(("/", "./", "../"))
    return name != STANDARD_INPUT and not names_file and not path.is_file() and not path.is_fifo()


def open_source(name: str, channel: int | None, trust: Trust) -> Source:
    """`name` is `-`, a stream's address, a named pipe, a recording, or else a microphone's name.

    A path with nothing there, unless it ends as a recording does, is a pipe that is still to come.
    """
    if is_stream(name):
        address = checked(name, STREAM_SCHEMES) if is_address(name) else name
        return CapturedSource(lambda _: NetworkStream(address, channel, trust))
    if is_microphone(name):
        return CapturedSource(lambda source: Microphone(name, source, channel))
    if name == STANDARD_INPUT:
        return _standard_input(channel)
    path = Path(name)
    if path.is_fifo() or not (path.exists() or path.suffix.lower() in SUFFIXES):
        return NamedPipeSource(path, channel)
    return RecordingSource(read_audio(path, channel=channel))


def _standard_input(channel: int | None) -> Source:
    mode = os.fstat(0).st_mode
    if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode):
        return PipeSource(0, channel)
    if not stat.S_ISREG(mode):
        raise AudioError("--input - needs a pipe, as from arecord -f S16_LE -r 16000")
    decoder = PcmDecoder(channel)
    try:
        return RecordingSource(np.concatenate([decoder(sys.stdin.buffer.read()), decoder.flush()]))
    except AudioError as error:
        raise AudioError(f"cannot use standard input: {error}") from error


@asynccontextmanager
async def held(source: Source) -> AsyncIterator[None]:
    """Run `source` for a while, from when it is open."""
    holding, deadline = asyncio.create_task(source.run()), time.monotonic() + RELEASE_SECONDS
    try:
        while not source.open:
            if source.ended or (source.fault and time.monotonic() > deadline):
                raise AudioError(source.fault or "the input has ended")
            await asyncio.sleep(0.02)
        yield
    finally:
        holding.cancel()
        await asyncio.wait([holding])
