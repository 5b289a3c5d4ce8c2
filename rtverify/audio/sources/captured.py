"""A microphone, on this machine or on the network, as an input."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress

from rtverify.audio import RATE
from rtverify.audio.capture import BLOCK_SECONDS
from rtverify.audio.child import Capture
from rtverify.audio.sources import POLL_SECONDS, SILENT_SECONDS, Source
from rtverify.errors import AudioError
from rtverify.numeric.arrays import Floats

FIRST_RETRY_SECONDS = 0.5
LONGEST_RETRY_SECONDS = 4.0
PACKET_DELAY_SECONDS = 0.001


class CapturedSource(Source):
    """Waits for its device when that goes away. `reopen` is given the last capture's `source`."""

    def __init__(self, reopen: Callable[[str], Capture]) -> None:
        super().__init__()
        self._reopen, self._identity = reopen, ""
        self._retry_seconds = FIRST_RETRY_SECONDS
        self._sounded_at = 0.0

    async def run(self) -> None:
        while True:
            try:
                await self._capture()
            except AudioError as error:
                self._fail(str(error))
            except OSError as error:
                self._fail(f"cannot start the capture process: {error}")
            await asyncio.sleep(self._retry_seconds)
            self._retry_seconds = min(2 * self._retry_seconds, LONGEST_RETRY_SECONDS)

    async def _capture(self) -> None:
        microphone = self._reopen(self._identity)
        try:
            while True:
                await self._wait_for(microphone)
                if len(samples := microphone.read()):
                    self._take(samples, microphone.heard_until)
        finally:
            microphone.close()
            self._identity, self._latest, self.open = microphone.source, None, False

    async def _wait_for(self, microphone: Capture) -> None:
        """Wake as seldom as can be: when a listener's next block is due, or else now and then."""
        listener = self._listener
        if not self.open:
            await _readable(microphone.fileno())
        elif listener is None:
            await asyncio.sleep(POLL_SECONDS)
        else:
            # The capture child sends its own, shorter blocks. Wait for the one that completes ours.
            packets = math.ceil(listener.samples_wanted / RATE / BLOCK_SECONDS)
            early = microphone.heard_until + packets * BLOCK_SECONDS - time.monotonic()
            if early > 0:
                await asyncio.sleep(early + PACKET_DELAY_SECONDS)
            else:
                await _readable(microphone.fileno())

    def _take(self, samples: Floats, heard_at: float) -> None:
        if not self.open:
            self.open, self.fault = True, None
            self._retry_seconds, self._sounded_at = FIRST_RETRY_SECONDS, heard_at
        if samples[0] != samples[-1] or (samples != samples[0]).any():
            self.fault, self._sounded_at = None, heard_at
        elif self._may_be_silent:
            self._sounded_at = heard_at
        listener = self._listener
        if listener:  # some of what has waited in the pipe is from before it began
            fresh = max(0, int((heard_at - listener.began) * RATE))
            samples = samples[max(0, len(samples) - fresh) :]
        self._hear(samples, heard_at)
        if self.fault is None and heard_at - self._sounded_at > SILENT_SECONDS:
            self.fault = "the microphone is muted: it gives only digital silence"
            if listener and self._sounded_at > listener.began:
                self._fail(self.fault)


async def _readable(descriptor: int) -> None:
    """Returns when `descriptor` can be read, or else after `POLL_SECONDS`."""
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, ready.set)
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(POLL_SECONDS):
                await ready.wait()
    finally:
        loop.remove_reader(descriptor)
