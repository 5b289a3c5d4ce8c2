"""A door: it holds an input, and takes one claim at a time."""

import asyncio

from rtverify import protocol
from rtverify.audio.sources import Source, Stream
from rtverify.daemon.attempt import Attempt
from rtverify.daemon.conductor import Conductor
from rtverify.daemon.ledger import Ledger
from rtverify.errors import ClaimError
from rtverify.verify.outcome import Reason


class Door:
    """Call `open` several times a second. `lent` is set while a guided enrolment has the input."""

    def __init__(
        self, name: str, source: Source, conductor: Conductor, ledger: Ledger, *, prompts: bool
    ) -> None:
        self.name, self.source, self.conductor, self.prompts = name, source, conductor, prompts
        self.attempt: Attempt | None = None
        self.lent = False
        self._ledger = ledger
        self._stream: Stream | None = None
        self._listening: asyncio.Task[None] | None = None
        self._holding: asyncio.Task[None] | None = None
        self._claimed = self._closing = False

    def open(self, *, lent: bool, subscribed: bool) -> None:
        """Hold the input, or let go of it. A recording waits until a client has `subscribed`."""
        self.lent = lent
        if self._holding and self._holding.done():
            self._holding.result()  # a fault of ours stops the daemon, and leaves no deaf door
        if lent:
            self.stop(Reason.CANCELLED)
            self._let_go()
        elif self._holding is None and not self.source.ended and (self.source.live or subscribed):
            self._holding = asyncio.create_task(self.source.run())

    async def close(self) -> None:
        self._closing = True
        self.stop(Reason.SHUTDOWN)
        if self._listening:
            await self._listening
        if holding := self._holding:
            self._let_go()
            await asyncio.wait([holding])

    async def claim(self, speaker: str, key: str | None = None, prompts: int = 1) -> Attempt:
        """Begin an attempt, or raise `ClaimError`.

        `key` names the client, if it has one, and `prompts` is how many it can show.
        """
        if self.lent or self._claimed:
            task = "an enrolment" if self.lent else "an attempt"
            raise ClaimError("busy", f"the door {self.name!r} is busy with {task}")
        if not self.source.open or self._closing:
            why = self.source.fault or "its input is not open"
            raise ClaimError("input_failed", f"the door {self.name!r} cannot hear: {why}")
        self._claimed = True
        try:
            self.attempt = attempt = await asyncio.to_thread(
                self._ledger.claim, self.name, speaker, prompts if self.prompts else 0, key
            )
        except BaseException:
            self._claimed = False
            raise
        self._stream = self.source.listen()
        self._listening = asyncio.create_task(self._conduct(attempt, self._stream))
        return attempt

    def stop(self, reason: Reason) -> None:
        """End the attempt, if there is one, with a reject."""
        if self.attempt:
            self.attempt.stopped = self.attempt.stopped or reason
        if self._stream:
            self._stream.close()

    @property
    def finished(self) -> bool:
        return self.source.ended and not self._claimed

    @property
    def fault(self) -> str | None:
        return self.source.fault or ("its input has ended" if self.finished else None)

    @property
    def state(self) -> protocol.DoorState:
        if self.lent:
            return "enrolling"
        if self.fault:
            return "fault"
        if self.attempt and self.attempt.announced:
            return "listening"
        return "idle" if self.source.open or self.source.ended else "starting"

    def status(self) -> protocol.DoorStatus:
        attempt = self.attempt
        shown = attempt.id if attempt and (attempt.announced or not attempt.standing) else None
        return protocol.DoorStatus(
            self.name, self.state, self.fault, shown, self.prompts, self.source.level_db
        )

    async def _conduct(self, attempt: Attempt, stream: Stream) -> None:
        try:
            await self.conductor.conduct(attempt, stream)
        finally:
            stream.close()
            self.attempt, self._claimed = None, False

    def _let_go(self) -> None:
        if self._holding:
            self._holding.cancel()
        self._holding = None
