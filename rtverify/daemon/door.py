"""A door: it holds an input, and takes one claim at a time."""

import asyncio

from rtverify import protocol
from rtverify.audio.sources import Source, Stream
from rtverify.daemon.attempt import Attempt, Claimant
from rtverify.daemon.claims import Claims
from rtverify.daemon.conductor import Conductor
from rtverify.errors import ClaimError
from rtverify.store.settings import Settings
from rtverify.verify.outcome import Reason


class Door:
    """Call `open` several times a second. `lent` is set while a guided enrolment has the input."""

    def __init__(
        self, name: str, source: Source, conductor: Conductor, claims: Claims, settings: Settings
    ) -> None:
        self.name, self.source, self.conductor = name, source, conductor
        self.prompter = conductor.prompter
        self.attempt: Attempt | None = None
        self.lent = False
        self._claims, self._prompts = claims, settings.prompts_at(name)
        self._anyone = settings.doors[name].anyone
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
        if announcer := self.prompter.announcer:
            await announcer.close()
        if holding := self._holding:
            self._let_go()
            await asyncio.wait([holding])

    async def claim(self, claimant: Claimant, prompts: int | None, *, speaks: bool) -> Attempt:
        """Begin an attempt, or raise `ClaimError`. `prompts` and `speaks` are the client's."""
        if self.lent or self._claimed:
            task = "an enrolment" if self.lent else "an attempt"
            raise ClaimError("busy", f"the door {self.name!r} is busy with {task}")
        prompts = prompts or (2 if self.prompter.announcer and not speaks else 1)
        self._claimed = True
        try:
            self.attempt = attempt = await self._begin(claimant, prompts if self._prompts else 0)
        except BaseException as error:
            self._claimed = False
            if isinstance(error, ClaimError) and not speaks:
                self.prompter.refuse(error.code)
            raise
        attempt.client_speaks = speaks
        self.prompter.await_client(attempt)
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
        if fault := self.source.fault or ("its input has ended" if self.finished else None):
            return fault
        return self.prompter.announcer.fault if self.prompter.announcer else None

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
        announcer = self.prompter.announcer
        return protocol.DoorStatus(
            door=self.name,
            state=self.state,
            fault=self.fault,
            attempt=shown,
            prompts=self._prompts,
            level_db=self.source.level_db,
            anyone=self._anyone,
            echo_seconds=announcer.echo_seconds if announcer else None,
        )

    async def _begin(self, claimant: Claimant, prompts: int) -> Attempt:
        if not self.source.open or self._closing:
            why = self.source.fault or "its input is not open"
            raise ClaimError("input_failed", f"the door {self.name!r} cannot hear: {why}")
        return await asyncio.to_thread(self._claims.begin, claimant, prompts)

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
