"""Live inputs. Each is an async source of timestamped blocks and gaps, at 16 kHz mono."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections import deque
from typing import ClassVar, NamedTuple, Self

from rtverify.audio import RATE
from rtverify.audio.levels import level_db
from rtverify.audio.steps import STEP, StepBuffer
from rtverify.numeric.arrays import Floats

SILENT_SECONDS = 1.6
"""An input that gives no samples, or only one value, has failed after this long."""

POLL_SECONDS = 0.25
MOST_UNREAD_BLOCKS = 60 * RATE // STEP


class Block(NamedTuple):
    """One step of audio, or less at the very end. `heard_at` is on the monotonic clock."""

    samples: Floats
    heard_at: float


class Gap(NamedTuple):
    """What comes next does not follow on from what came before."""

    cause: str


class Stream:
    """What a source hears from `began` on. It stops when the input ends, or when it is closed.

    Silence is no fault before `may_be_silent_until`: many intercoms mute themselves to speak.
    """

    def __init__(self) -> None:
        self.began = time.monotonic()
        self.ended = False
        self.may_be_silent_until = 0.0
        self._steps = StepBuffer()
        self._unread: deque[Block | Gap] = deque()
        self._changed = asyncio.Event()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Block | Gap:
        if self._unread:
            await asyncio.sleep(0)  # a fast pipe must not starve the other doors
        while not self._unread:
            if self.ended:
                raise StopAsyncIteration
            await self._change()
        self._changed.set()
        return self._unread.popleft()

    def close(self) -> None:
        """Stop at once, with what is unread dropped."""
        self._unread.clear()
        self.ended = True
        self._changed.set()

    @property
    def unread(self) -> int:
        return len(self._unread)

    @property
    def samples_wanted(self) -> int:
        """How many more would complete a block."""
        return STEP - len(self._steps.held)

    def put(self, samples: Floats, heard_at: float) -> None:
        """`heard_at` is when the last of `samples` was."""
        steps = self._steps(samples)
        for start in range(0, len(steps), STEP):
            later = len(steps) - start - STEP + len(self._steps.held)
            self._add(Block(steps[start : start + STEP], heard_at - later / RATE))
        if len(self._unread) > MOST_UNREAD_BLOCKS:
            self._unread.clear()
            self.put_gap("this machine is a minute behind the audio")

    def put_gap(self, cause: str) -> None:
        self._steps = StepBuffer()
        self._add(Gap(cause))

    def put_end(self, heard_at: float) -> None:
        if len(self._steps.held):
            self._add(Block(self._steps.held, heard_at))
        self.ended = True
        self._changed.set()

    async def room(self, blocks: int) -> None:
        """Wait until fewer than `blocks` are unread."""
        while len(self._unread) >= blocks and not self.ended:
            await self._change()

    def _add(self, heard: Block | Gap) -> None:
        self._unread.append(heard)
        self._changed.set()

    async def _change(self) -> None:
        self._changed.clear()
        await self._changed.wait()


class Source(ABC):
    """Keep `run` going in a task, and `listen` whenever audio is wanted. The rest is dropped.

    `fault` says what is wrong. A silent input has a fault and is still `open`, since a noise gate
    is silent until somebody speaks.
    """

    live: ClassVar[bool] = True
    """False for a recording, which waits to be listened to."""

    def __init__(self) -> None:
        self.fault: str | None = None
        self.open = False
        self.ended = False
        self._stream: Stream | None = None
        self._latest: Block | None = None

    @abstractmethod
    async def run(self) -> None:
        """Hold the input, and reopen it when it fails. Returns if it ends; cancel it to let go."""

    def listen(self) -> Stream:
        """Nothing in the stream is from before now. An earlier stream gets no more."""
        self._stream = Stream()
        if self.ended:
            self._stream.close()
        elif not self.open:
            self._stream.put_gap(self.fault or "the input is not open")
        return self._stream

    @property
    def level_db(self) -> float | None:
        return None if self._latest is None else round(level_db(self._latest.samples), 1)

    @property
    def _listener(self) -> Stream | None:
        return None if self._stream is None or self._stream.ended else self._stream

    @property
    def _may_be_silent(self) -> bool:
        listener = self._listener
        return listener is not None and time.monotonic() < listener.may_be_silent_until

    def _hear(self, samples: Floats, heard_at: float) -> None:
        if len(samples):
            self._latest = Block(samples, heard_at)
            if listener := self._listener:
                listener.put(samples, heard_at)

    def _fail(self, cause: str) -> None:
        self.fault = cause
        if listener := self._listener:
            listener.put_gap(cause)

    def _end(self) -> None:
        self.open, self.ended = False, True
        if listener := self._listener:
            listener.put_end(self._latest.heard_at if self._latest else 0.0)
