"""Samples that this process is handed, as by a browser, as an input."""

import asyncio
import time

from rtverify.audio.channels import Mono
from rtverify.audio.levels import from_int16
from rtverify.audio.sources import Source

FULL_BLOCKS = 100


class PushedSource(Source):
    """It does not know when they were spoken, so it is for enrolment and never for a door."""

    def __init__(self, rate: int) -> None:
        super().__init__()
        self.open, self.seconds = True, 0.0
        self._rate, self._mono = rate, Mono(rate, 1)

    async def run(self) -> None:
        await asyncio.Future()

    async def push(self, data: bytes) -> None:
        """Mono int16. It waits while a listener catches up."""
        samples = from_int16(data)
        self.seconds += len(samples) / self._rate
        self._hear(self._mono(samples[:, None]), time.monotonic())
        if listener := self._listener:
            await listener.room(FULL_BLOCKS)
