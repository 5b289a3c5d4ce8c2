"""What an `input` in the settings means."""

import os
import stat
import sys
from pathlib import Path

import numpy as np

from rtverify.audio.files import read_audio
from rtverify.audio.folders import SUFFIXES
from rtverify.audio.sources import Source
from rtverify.audio.sources.microphone import MicrophoneSource
from rtverify.audio.sources.pcm import PcmDecoder
from rtverify.audio.sources.pipe import NamedPipeSource, PipeSource
from rtverify.audio.sources.recording import RecordingSource
from rtverify.errors import AudioError

STANDARD_INPUT = "-"


def is_microphone(name: str) -> bool:
    path = Path(name)
    names_file = path.suffix.lower() in SUFFIXES or name.startswith(("/", "./", "../"))
    return name != STANDARD_INPUT and not names_file and not path.is_file() and not path.is_fifo()


def open_source(name: str, channel: int | None = None) -> Source:
    """`name` is `-`, a named pipe, a recording, or else a microphone's name.

    A path with nothing there, unless it ends as a recording does, is a pipe that is still to come.
    """
    if is_microphone(name):
        return MicrophoneSource(name, channel)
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
