"""Stamping and sending events."""

import secrets
import time
from collections.abc import Callable
from typing import Any

import msgspec

from rtverify import protocol
from rtverify.daemon.attempt import Attempt
from rtverify.daemon.outlet import Outlet
from rtverify.daemon.remote import RemoteSubscribers
from rtverify.daemon.repeats import Repeats
from rtverify.daemon.sockets import Sockets, is_tcp
from rtverify.errors import ClaimError
from rtverify.verify.outcome import Decision, Progress, Reason


class Publisher:
    """`on_join` is called when somebody subscribes, so that they need not wait for a heartbeat."""

    def __init__(self, sockets: Sockets, on_join: Callable[[], None]) -> None:
        self.boot = secrets.token_hex(8)
        self.has_subscriber = False
        self._sockets, self._on_join = sockets, on_join
        self._seq, self._refusals = 0, Repeats()
        self._encode = msgspec.json.Encoder().encode
        self._local = Outlet(sockets.context, self._joined)
        self._remote = RemoteSubscribers(sockets, self._joined)

    async def bind(self, endpoint: str | None) -> None:
        """The site's own socket, and `endpoint` too."""
        self._sockets.bind(self._local.socket, "events", None if is_tcp(endpoint) else endpoint)
        if endpoint and is_tcp(endpoint):
            await self._remote.bind(endpoint)

    def attempt(self, attempt: Attempt) -> None:
        self.publish(protocol.AttemptEvent(prompt=attempt.prompt, **_names(attempt)))

    def prompt(self, attempt: Attempt, prompt: str) -> None:
        self.publish(protocol.PromptEvent(prompt=prompt, **_names(attempt)))

    def progress(self, attempt: Attempt, progress: Progress) -> None:
        self.publish(protocol.ProgressEvent(**_names(attempt), **msgspec.structs.asdict(progress)))

    def decision(
        self, attempt: Attempt, decision: Decision, reason: Reason, audio_age: float
    ) -> None:
        """An accept's life counts from when its deciding audio was heard, `audio_age` s ago."""
        event = protocol.DecisionEvent(
            decision=reason.verdict,
            reason=reason,
            prompted=decision.prompted,
            llr=decision.llr,
            decided_at=decision.decided_at,
            locked=attempt.locked,
            answers=decision.answers,
            retry_after=attempt.retry_after,
            by=attempt.by,
            **_names(attempt, reason),
        )
        self.publish(event, audio_age if event.accepted else 0.0)

    def refusal(self, door: str, speaker: str, refusal: ClaimError) -> None:
        if self._refusals.is_new((door, refusal.code)):
            self.publish(
                protocol.RefusalEvent(
                    door=door, speaker=speaker, error=refusal.code, retry_after=refusal.retry_after
                )
            )

    def publish(self, event: protocol.Event, age_seconds: float = 0.0) -> None:
        now = time.time()
        self._seq += 1
        event.boot, event.seq, event.time = self.boot, self._seq, now
        event.expires = now - age_seconds + protocol.EVENT_LIFE_SECONDS
        self._local.send(protocol.TOPICS[type(event)], self._encode(event))
        self._remote.send(event)

    def greet(self) -> None:
        self._local.greet()
        self._remote.greet()

    async def close(self) -> None:
        self._local.close()
        await self._remote.close()

    def _joined(self) -> None:
        self.has_subscriber = True
        self._on_join()


def _names(attempt: Attempt, reason: Reason | None = None) -> dict[str, Any]:
    return {"door": attempt.door, "attempt": attempt.id, "speaker": attempt.speaker(reason)}
