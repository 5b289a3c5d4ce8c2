"""A door's voice: it says one thing at a time."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator, Sequence

import numpy as np

from rtverify.audio import RATE
from rtverify.audio.sources import Block, Gap, Stream
from rtverify.errors import OutputError
from rtverify.numeric.arrays import Floats
from rtverify.store.door_settings import DoorSettings
from rtverify.talkback.clips import AT_THE_DOOR, Clips
from rtverify.talkback.echo import beep
from rtverify.talkback.gate import Gate
from rtverify.talkback.output import Output


def asking(prompt: str | None, *, again: bool = False) -> list[str]:
    """The clips that ask for an answer."""
    return ["again" if again else "say", *prompt] if prompt else ["speak"]


class _Saying:
    """`due_at` is when it would be over if it were played the moment that it was sent."""

    def __init__(self, samples: Floats) -> None:
        self.samples, self.due_at = samples, math.inf
        self.fault: str | None = None


class Announcer:
    """`fault` is that of the last saying. `echo_seconds` is how late the last beep came back."""

    def __init__(self, output: Output, clips: Clips) -> None:
        self.fault: str | None = None
        self.echo_seconds: float | None = None
        self._output, self._clips = output, clips
        self._turn = asyncio.Lock()
        self._playing: set[asyncio.Task[None]] = set()

    @classmethod
    def of(cls, door: DoorSettings, more_clips: Sequence[str] = ()) -> "Announcer | None":
        """None if the door has no output."""
        if door.output is None:
            return None
        return cls(Output(door.output, door.trust), Clips(door.clips, (*AT_THE_DOOR, *more_clips)))

    @property
    def is_speaking(self) -> bool:
        return bool(self._playing)

    def tell(self, name: str) -> asyncio.Task[None]:
        """Say something that wants no answer, without waiting."""
        return self._begin(_Saying(self._clips.joined([name])))

    async def ask(self, names: Sequence[str], stream: Stream) -> AsyncGenerator[Block | Gap, None]:
        """Say these clips and beep, and give what `stream` hears after that. Close it when done.

        Raises `OutputError` if the visitor may not have been asked, or the door has heard itself.
        """
        spoken = self._clips.joined(names)
        gate, saying = Gate(spoken), _Saying(np.append(spoken, beep()))
        expected_delay = self.echo_seconds or 0.0

        def on_played(_: object) -> None:
            if gate.is_open or playing.cancelled():
                return
            if saying.fault:
                stream.put_gap(saying.fault)
            gate.quiet_at = max(time.monotonic(), saying.due_at + expected_delay)
            stream.may_be_silent_until = gate.quiet_at

        stream.may_be_silent_until = math.inf
        playing = self._begin(saying)
        playing.add_done_callback(on_played)
        try:
            async for heard in stream:
                if isinstance(heard, Gap):
                    if heard.cause == saying.fault:
                        raise OutputError(heard.cause)
                    yield heard
                    continue
                for block in gate(heard, time.monotonic()):
                    stream.may_be_silent_until = 0.0
                    yield block
            for block in gate.flush():
                yield block
        finally:
            playing.remove_done_callback(on_played)
            playing.cancel()
            if gate.beep_heard_at and gate.is_open:
                self.echo_seconds = round(max(0.0, gate.beep_heard_at - saying.due_at), 2)
            elif gate.is_open:
                self.echo_seconds = None

    async def close(self) -> None:
        for playing in self._playing:
            playing.cancel()
        await asyncio.gather(*self._playing, return_exceptions=True)

    def _begin(self, saying: _Saying) -> asyncio.Task[None]:
        self._playing.add(playing := asyncio.create_task(self._play(saying)))
        playing.add_done_callback(self._playing.discard)
        return playing

    async def _play(self, saying: _Saying) -> None:
        async with self._turn:
            saying.due_at = time.monotonic() + len(saying.samples) / RATE
            try:
                await self._output.play(saying.samples)
            except (OutputError, OSError) as error:
                self.fault = saying.fault = f"the door cannot speak: {error}"
                return
            self.fault = None
            await asyncio.sleep(saying.due_at - time.monotonic())
