"""Telling the visitor the prompt and the result, and so when the door begins to listen."""

import time
from collections.abc import AsyncGenerator

from rtverify import protocol
from rtverify.audio.sources import Block, Gap, Stream
from rtverify.daemon.attempt import Attempt
from rtverify.talkback.announcer import Announcer, asking
from rtverify.verify.outcome import Reason

_UNSPOKEN_REASONS = {Reason.CANCELLED, Reason.SHUTDOWN, Reason.OUTPUT_FAILED}


class Prompter:
    """Each door has one. It has an `announcer` if it has an output."""

    def __init__(self, announcer: Announcer | None) -> None:
        self.announcer = announcer
        self._listen_at = 0.0

    def ask(self, attempt: Attempt, stream: Stream) -> AsyncGenerator[Block | Gap, None]:
        """What `stream` hears once the visitor has the present prompt. Close it when done."""
        if self.announcer and not attempt.client_speaks:
            verifier = attempt.verifier
            return self.announcer.ask(asking(verifier.prompt, again=verifier.answers > 1), stream)
        return self._after_the_client(stream)

    def await_client(self, attempt: Attempt) -> None:
        """Call this before the client can know of a prompt, so that its `listen` is not early."""
        self._listen_at = time.monotonic() + protocol.SPEAKING_SECONDS * attempt.client_speaks

    def listen(self) -> None:
        self._listen_at = 0.0

    def conclude(self, attempt: Attempt, reason: Reason) -> None:
        if self.announcer and not attempt.client_speaks and reason not in _UNSPOKEN_REASONS:
            self.announcer.tell("welcome" if reason is Reason.MATCH else "not-recognised")

    def refuse(self, code: str) -> None:
        if self.announcer and not self.announcer.is_speaking:
            self.announcer.tell(
                "please-wait" if code in protocol.PASSING_ERRORS else "not-recognised"
            )

    async def _after_the_client(self, stream: Stream) -> AsyncGenerator[Block | Gap, None]:
        stream.may_be_silent_until = self._listen_at
        async for heard in stream:
            if isinstance(heard, Gap) or time.monotonic() >= self._listen_at:
                stream.may_be_silent_until = 0.0
                yield heard
