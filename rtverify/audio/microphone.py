"""A microphone as 16 kHz mono with no hidden gaps, read from a capture child."""

import fcntl
import json
import math
import os
import select
import signal
import subprocess
import sys
import time
from contextlib import suppress
from typing import Self

import numpy as np

from rtverify.audio import capture
from rtverify.audio.channels import Mono
from rtverify.audio.levels import from_int16
from rtverify.errors import AudioError
from rtverify.numeric.arrays import Floats

OPEN_SECONDS = 6.0
STALL_SECONDS = 1.0
LATE_SECONDS = 0.6
"""Audio that arrives this long after it was spoken has waited in a frozen buffer."""

CLOCK_DRIFT = 0.01
_CHILD = (sys.executable, "-P", "-m", capture.__name__)


def microphone_names() -> list[str]:
    try:
        child = subprocess.run(
            _CHILD, capture_output=True, text=True, timeout=OPEN_SECONDS, start_new_session=True
        )
    except subprocess.TimeoutExpired as error:
        raise AudioError("the sound system is frozen") from error
    if child.returncode:
        raise AudioError(child.stderr.strip().rpartition("\n")[2])
    return list(json.loads(child.stdout))


class Microphone:
    """One unbroken stream. Any fault raises `AudioError`, after which it is of no more use.

    `source` is what an earlier stream's `source` was: a stream from any other is refused.
    `channel` counts from 1. Without it, the one that has the speech is followed.
    """

    def __init__(self, device: str, source: str = "", channel: int | None = None) -> None:
        self.source, self._channel = source, channel
        command, pipe = [*_CHILD, device, source, str(channel or "")], subprocess.PIPE
        self._child = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
        )
        assert self._child.stdout and self._child.stderr
        self._packets, self._messages = self._child.stdout.fileno(), self._child.stderr.fileno()
        os.set_blocking(self._packets, False)
        os.set_blocking(self._messages, False)
        with suppress(OSError):  # over the user's quota, the usual 64 KiB must do
            fcntl.fcntl(self._packets, fcntl.F_SETPIPE_SZ, 1 << 18)
        self._buffer = b""
        self._deadline = time.monotonic() + OPEN_SECONDS
        self._seconds, self._began = 0.0, math.inf
        self._mono: Mono | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def fileno(self) -> int:
        return self._packets

    @property
    def heard_until(self) -> float:
        """When the last sample read was spoken, on the monotonic clock."""
        return self._began + self._seconds

    def close(self) -> None:
        self._last_message()
        with self._child, suppress(ProcessLookupError):
            os.killpg(self._child.pid, signal.SIGKILL)

    def wait(self) -> Floats:
        """The next samples, however few."""
        while not len(samples := self.read()):
            select.select([self], [], [], 0.1)
        return samples

    def read(self) -> Floats:
        """The samples that have arrived, which may be none."""
        with suppress(BlockingIOError):
            if not (data := os.read(self._packets, 1 << 18)):
                raise AudioError(self._last_message() or "the capture process died")
            self._buffer += data
        now, blocks, at = time.monotonic(), [], 0
        while len(self._buffer) - at >= capture.HEADER.size:
            read_at, rate, channels, size = capture.HEADER.unpack_from(self._buffer, at)
            start = at + capture.HEADER.size
            if start + size > len(self._buffer):
                break
            at = start + size
            blocks.append(self._buffer[start:at])
            self._time(read_at, size / (2 * channels * rate), now)
        self._buffer = self._buffer[at:]
        if blocks:
            self._mono = self._mono or Mono(rate, channels, self._channel)
            return self._mono(from_int16(b"".join(blocks)).reshape(-1, channels))
        if now > self._deadline:
            raise AudioError("the microphone is frozen: no audio arrives")
        return np.empty(0, np.float32)

    def _time(self, read_at: float, seconds: float, now: float) -> None:
        # The block that came soonest after its place in the stream shows when the stream began.
        self._seconds += seconds
        self._began = min(self._began + CLOCK_DRIFT * seconds, read_at - self._seconds)
        if read_at - self.heard_until > LATE_SECONDS or now - read_at > STALL_SECONDS:
            raise AudioError("there was a gap in the microphone's audio")
        self._deadline = read_at + STALL_SECONDS

    def _last_message(self) -> str:
        try:
            lines = os.read(self._messages, 1 << 16).decode(errors="replace").splitlines()
        except BlockingIOError:
            return ""
        for line in lines:
            if line.startswith(capture.SOURCE_PREFIX):
                self.source = line.removeprefix(capture.SOURCE_PREFIX)
        return lines[-1] if lines and not lines[-1].startswith(capture.SOURCE_PREFIX) else ""
