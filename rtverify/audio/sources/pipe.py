"""Standard input, or a named pipe, as an input. The writer waits while a listener catches up."""

import array
import asyncio
import fcntl
import os
import stat
import termios
import time
from contextlib import suppress
from pathlib import Path

from rtverify.audio import RATE
from rtverify.audio.sources import POLL_SECONDS, SILENT_SECONDS, Source, Stream
from rtverify.audio.sources.pcm import PcmDecoder
from rtverify.audio.steps import STEP
from rtverify.errors import AudioError

READ_BYTES = 2 * STEP
FULL_BLOCKS = 10


class PipeSource(Source):
    """Ends when its writer closes it.

    A pipe does not say when its audio was spoken. So each read is dated as if it had been written
    in real time since the pipe was last seen empty, and audio that waited in it is known to be old.
    """

    def __init__(self, descriptor: int | None, channel: int | None = None) -> None:
        super().__init__()
        self.open = True
        self._descriptor, self._channel = descriptor, channel
        if descriptor is not None:
            os.set_blocking(descriptor, False)
        self._decoder = PcmDecoder(channel)
        self._clock = self._alive_at = time.monotonic()
        self._stalled = self._running = False
        self._writer_gone_at: float | None = None
        self._refusal: str | None = None
        self._attention = asyncio.Event()

    def listen(self) -> Stream:
        self._stream = None
        if self._running:  # a listener from the very start hears all that is in the pipe
            for _ in range(self._waiting_bytes() // READ_BYTES + 2):  # and its end, if it has one
                self._read()
        self._alive_at, self._stalled = time.monotonic(), False
        return super().listen()

    async def run(self) -> None:
        while not (self._writer_gone_at or self._refusal):
            await self._watch()
        if not self._refusal:
            self.fault = None
            self._hear(self._decoder.flush(), self._clock)
        self._end()

    async def _watch(self) -> None:
        """Read for a moment, or until the writer goes or the listener has fallen behind."""
        self._running = True
        if listener := self._listener:
            await listener.room(FULL_BLOCKS // 2)
        loop = asyncio.get_running_loop()
        if self._descriptor is not None:
            loop.add_reader(self._descriptor, self._read)
        timer = loop.call_later(POLL_SECONDS, self._attention.set)
        try:
            self._attention.clear()
            await self._attention.wait()
        finally:
            timer.cancel()
            if self._descriptor is not None:
                loop.remove_reader(self._descriptor)
        if not self._waiting_bytes() and not self._writer_gone_at:
            self._clock = time.monotonic()
            if self._may_be_silent:
                self._alive_at = self._clock
            if not self._stalled and self._clock - self._alive_at > SILENT_SECONDS:
                self._stalled = True
                self._fail(self.fault or "the pipe has stalled: no audio arrives")

    def _read(self) -> None:
        if self._descriptor is not None and not self._writer_gone_at:
            with suppress(BlockingIOError):
                if data := os.read(self._descriptor, READ_BYTES):
                    self._take(data)
                else:
                    self._writer_gone_at = time.monotonic()
        listener = self._listener
        if self._writer_gone_at or (listener and listener.unread >= FULL_BLOCKS):
            self._attention.set()

    def _take(self, data: bytes) -> None:
        now = self._alive_at = time.monotonic()
        if self._refusal:
            return
        try:
            samples = self._decoder(data)
        except AudioError as error:
            self._refusal = f"cannot use the pipe: {error}"
            self._fail(self._refusal)
            return
        self.fault, self._stalled = None, False
        heard_at = min(now, self._clock + len(samples) / RATE)
        self._clock = heard_at if len(data) == READ_BYTES else now
        self._hear(samples, heard_at)

    def _waiting_bytes(self) -> int:
        waiting = array.array("i", [0])
        if self._descriptor is not None:
            fcntl.ioctl(self._descriptor, termios.FIONREAD, waiting)
        return waiting[0]


class NamedPipeSource(PipeSource):
    """Never ends. It waits for each writer, and for the pipe itself if that is made again."""

    def __init__(self, path: Path, channel: int | None = None) -> None:
        super().__init__(None, channel)
        self._path = path
        self._reopen()

    async def run(self) -> None:
        while True:
            await self._watch()
            if self._writer_gone_at:
                self.fault = self._refusal or "the pipe has no writer"
                listener = self._listener
                if listener and listener.began < self._writer_gone_at:
                    listener.put_gap(self.fault)
                self._reopen()
            elif not self._is_at_path():
                self._fail("the pipe was replaced")
                self._reopen()

    def _is_at_path(self) -> bool:
        with suppress(OSError):
            if self._descriptor is not None:
                return os.path.samestat(os.fstat(self._descriptor), self._path.stat())
        return False

    def _reopen(self) -> None:
        """Before closing, so that the next writer never finds the pipe without a reader."""
        old, self._descriptor = self._descriptor, None
        try:
            if not stat.S_ISFIFO(self._path.stat().st_mode):
                raise OSError(0, "it is not a named pipe")
            self._descriptor = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError as error:
            self.fault = f"cannot read {self._path}: {error.strerror}"
        if old is not None:
            os.close(old)
        self.open = self._descriptor is not None
        self._decoder, self._writer_gone_at, self._refusal = PcmDecoder(self._channel), None, None
