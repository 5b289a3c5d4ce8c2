"""A recording as an input."""

import asyncio
import time

from rtverify.audio import RATE
from rtverify.audio.sources import Source, Stream
from rtverify.audio.steps import STEP
from rtverify.numeric.arrays import Floats


class RecordingSource(Source):
    """Plays once, in real time, from when it is first listened to."""

    live = False

    def __init__(self, samples: Floats) -> None:
        super().__init__()
        self.open = True
        self._unplayed = samples
        self._wanted = asyncio.Event()

    def listen(self) -> Stream:
        self._wanted.set()
        return super().listen()

    async def run(self) -> None:
        await self._wanted.wait()
        due = time.monotonic()
        while len(step := self._unplayed[:STEP]):
            due += len(step) / RATE
            await asyncio.sleep(due - time.monotonic())
            self._unplayed = self._unplayed[STEP:]
            self._hear(step, due)
        self._end()


class UnreadableSource(Source):
    """Stands for an input that could not be opened, so that other doors can go on without it."""

    def __init__(self, cause: str) -> None:
        super().__init__()
        self._fail(cause)
        self._end()

    async def run(self) -> None:
        pass
