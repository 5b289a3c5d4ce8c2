"""Live audio as 16 kHz mono with no hidden gaps, read from a child process that can be killed."""

import fcntl
import math
import os
import select
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Self

import numpy as np

from rtverify.audio import RATE, capture
from rtverify.audio.channels import Mono
from rtverify.audio.levels import from_int16
from rtverify.errors import AudioError
from rtverify.numeric.arrays import Floats

STALL_SECONDS = 1.0
LATE_SECONDS = 0.6
"""Audio that arrives this long after it was spoken has waited in a frozen buffer."""

CLOCK_DRIFT = 0.01


class Capture:
    """One unbroken stream. Any fault raises `AudioError`, after which it is of no more use.

    `name` is for messages, and `source` is what the child says that it has opened. `channel` counts
    from 1. Without it, the one that has the speech is followed.
    """

    def __init__(
        self, command: Sequence[str], name: str, channel: int | None, open_seconds: float
    ) -> None:
        self.name, self.source, self._channel = name, "", channel
        self.rate = 0
        pipe = subprocess.PIPE
        self._child = subprocess.Popen(
            command, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
        )
        assert self._child.stdout and self._child.stderr
        self._packets, self._messages = self._child.stdout.fileno(), self._child.stderr.fileno()
        os.set_blocking(self._packets, False)
        os.set_blocking(self._messages, False)
        with suppress(OSError):  # over the user's quota, the usual 64 KiB must do
            fcntl.fcntl(self._packets, fcntl.F_SETPIPE_SZ, 1 << 18)
        self._buffer = b""
        self._deadline = time.monotonic() + open_seconds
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

    def record(self, seconds: float) -> Floats:
        blocks = [self.wait()]
        while sum(map(len, blocks)) < seconds * RATE:
            blocks.append(self.wait())
        return np.concatenate(blocks)

    def read(self) -> Floats:
        """The samples that have arrived, which may be none."""
        with suppress(BlockingIOError):
            if not (data := os.read(self._packets, 1 << 18)):
                raise AudioError(self._last_message() or "the capture process died")
            self._buffer += data
        now, blocks, at = time.monotonic(), [], 0
        while len(self._buffer) - at >= capture.HEADER.size:
            read_at, self.rate, channels, size = capture.HEADER.unpack_from(self._buffer, at)
            start = at + capture.HEADER.size
            if start + size > len(self._buffer):
                break
            at = start + size
            seconds = size / (2 * channels * self.rate)
            # The block that came soonest after its place in the stream shows when that began.
            self._seconds += seconds
            self._began = min(self._began + CLOCK_DRIFT * seconds, read_at - self._seconds)
            if self._is_live(read_at, seconds, now):
                blocks.append(self._buffer[start:at])
        self._buffer = self._buffer[at:]
        if blocks:
            self._mono = self._mono or Mono(self.rate, channels, self._channel)
            return self._mono(from_int16(b"".join(blocks)).reshape(-1, channels))
        if now > self._deadline:
            raise AudioError(f"{self.name} is frozen: no live audio arrives")
        return np.empty(0, np.float32)

    def _is_live(self, read_at: float, seconds: float, now: float) -> bool:
        """Whether to use the latest block, which is `seconds` long."""
        self._require_punctual(read_at, now)
        return True

    def _require_punctual(self, read_at: float, now: float, grace_seconds: float = 0.0) -> None:
        is_late = read_at - self.heard_until > LATE_SECONDS + grace_seconds
        if is_late or now - read_at > STALL_SECONDS:
            raise AudioError(f"there was a gap in the audio of {self.name}")
        self._deadline = read_at + STALL_SECONDS + grace_seconds

    def _last_message(self) -> str:
        try:
            lines = os.read(self._messages, 1 << 16).decode(errors="replace").splitlines()
        except BlockingIOError:
            return ""
        for line in lines:
            if line.startswith(capture.SOURCE_PREFIX):
                self.source = line.removeprefix(capture.SOURCE_PREFIX)
        return lines[-1] if lines and not lines[-1].startswith(capture.SOURCE_PREFIX) else ""
