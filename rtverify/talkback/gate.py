"""Holding back what a door hears until its own saying, and the beep after it, are over."""

import math

from rtverify.audio.sources import Block
from rtverify.audio.steps import STEP
from rtverify.errors import OutputError
from rtverify.numeric.arrays import Floats
from rtverify.talkback.echo import EchoFinder, is_beep

HELD_STEPS = 12
"""When a saying has not come back, it may yet. So much is held back to see, and no answer is over
sooner."""

LONGEST_DELAY_SECONDS = 10.0


class Gate:
    """Set `quiet_at` once it is known when the beep should be over, on the clock of `__call__`.

    `beep_heard_at` is when it was last heard, if it was.
    """

    def __init__(self, saying: Floats) -> None:
        self.quiet_at = math.inf
        self.beep_heard_at: float | None = None
        self._finder, self._opened_at = EchoFinder(saying), math.inf
        self._held: list[Block] = []

    @property
    def is_open(self) -> bool:
        return self._opened_at < math.inf

    def __call__(self, block: Block, now: float) -> list[Block]:
        """The blocks that are now known to be the visitor's."""
        if now > self.quiet_at + LONGEST_DELAY_SECONDS:
            if not self.is_open:
                raise OutputError("the door goes on hearing its own sound")
            return [block]
        began = self._finder.heard
        self._finder.hear(block.samples)
        ends_at = self._finder.ends_at
        if self.is_open:
            # Even if it was found before: that may have been an earlier prompt, still playing.
            if ends_at is not None and ends_at > self._opened_at + STEP:
                self.beep_heard_at = now + self._finder.seconds_left
                raise OutputError("its voice came back only after the door had begun to listen")
            return [block]
        if (ends_at is not None and began < ends_at) or is_beep(block.samples):
            self.beep_heard_at, self._held = now, []
        elif ends_at is not None or now >= self.quiet_at:
            self._held.append(block)
            if ends_at is not None or len(self._held) >= HELD_STEPS:
                self._opened_at = self._finder.heard - STEP * len(self._held)
                return self.flush()
        return []

    def flush(self) -> list[Block]:
        held, self._held = self._held, []
        return held
