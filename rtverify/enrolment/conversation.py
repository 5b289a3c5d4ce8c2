"""Asking things of somebody at an input: on a screen, and aloud if the door has an output."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from typing import Protocol

from rtverify.audio.sources import Block, Gap, Source
from rtverify.audio.steps import STEP
from rtverify.errors import AudioError
from rtverify.numeric.arrays import Floats
from rtverify.talkback.announcer import Announcer

REMINDER_SECONDS = 20
PATIENCE_SECONDS = 300


class Screen(Protocol):
    def ask(self, text: str, digits: str = "") -> None: ...
    def tell(self, text: str) -> None: ...
    def meter(self, level_db: float, done: float) -> None:
        """`done` is the share of the enrolment that is behind."""


class Conversation:
    def __init__(self, source: Source, screen: Screen, announcer: Announcer | None) -> None:
        self.screen, self._source, self._announcer = screen, source, announcer
        self._stream = source.listen()
        self._answer: AsyncGenerator[Block | Gap, None] | None = None
        self._unsaid: list[str] = []
        self._asked: list[str] = []

    @property
    def is_aloud(self) -> bool:
        return self._announcer is not None

    def tell(self, text: str, *clips: str) -> None:
        """The `clips` are said before the next question."""
        self.screen.tell(text)
        self._unsaid += clips

    async def ask(self, text: str, clips: Sequence[str], digits: str = "") -> None:
        self.screen.ask(text, digits)
        self._asked, self._unsaid = [*self._unsaid, *clips], []
        await self.ask_again()

    async def ask_again(self) -> None:
        """Aloud. A screen still shows the question."""
        await self._end_answer()
        if self._announcer:
            self._answer = self._announcer.ask(self._asked, self._stream)

    async def hear(self) -> Floats:
        """The next step. A gap matters only if the input has failed: a noise gate is silent too."""
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                async for heard in self._answer or self._stream:
                    if isinstance(heard, Block) and len(heard.samples) == STEP:
                        return heard.samples
                    if not self._source.open:
                        break
        except TimeoutError:
            raise AudioError(f"no audio came for {PATIENCE_SECONDS} s") from None
        raise AudioError(self._source.fault or "the input ended before the enrolment did")

    async def close(self) -> None:
        await self._end_answer()
        self._stream.close()

    async def _end_answer(self) -> None:
        if self._answer:
            await self._answer.aclose()
