"""Stamping and sending events."""

import asyncio
import secrets
import time
from collections.abc import Callable
from typing import Any

import msgspec
import zmq

from rtverify import protocol
from rtverify.daemon.attempt import Attempt
from rtverify.daemon.sockets import Sockets
from rtverify.verify.outcome import Decision, Progress, Reason

_SUBSCRIBE = b"\x01"
_MORE = int(zmq.SNDMORE)


class Publisher:
    """`on_join` is called when somebody subscribes, so that they need not wait for a heartbeat."""

    def __init__(self, sockets: Sockets, endpoint: str | None, on_join: Callable[[], None]) -> None:
        self.boot = secrets.token_hex(8)
        self.has_subscriber = False
        self._sockets, self._on_join = sockets, on_join
        self._seq = 0
        self._encode = msgspec.json.Encoder().encode
        self._socket = sockets.context.socket(zmq.XPUB)
        self._socket.xpub_verbose = True
        self._socket.maxmsgsize = protocol.MAX_REQUEST_BYTES
        self._socket.sndhwm = 10_000
        self._socket.linger = 1000  # the last decisions outlive the daemon
        sockets.bind(self._socket, "events", endpoint)
        asyncio.get_running_loop().add_reader(self._socket.fileno(), self.greet)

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
            **_names(attempt),
        )
        self.publish(event, audio_age if event.accepted else 0.0)

    def publish(self, event: protocol.Event, age_seconds: float = 0.0) -> None:
        now = time.time()
        self._sockets.refresh()
        self._seq += 1
        event.boot, event.seq, event.time = self.boot, self._seq, now
        event.expires = now - age_seconds + protocol.EVENT_LIFE_SECONDS
        self._socket.send(protocol.TOPICS[type(event)], _MORE)
        self._socket.send(self._encode(event))

    def greet(self) -> None:
        """Also called each tick, since a send can swallow the descriptor's signal."""
        joined = False
        for _ in range(100):
            if not int(self._socket.get(zmq.EVENTS)) & zmq.POLLIN:
                break
            joined |= self._socket.recv().startswith(_SUBSCRIBE)
        if joined:
            self.has_subscriber = True
            self._on_join()

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._socket.fileno())
        self._socket.close()


def _names(attempt: Attempt) -> dict[str, Any]:
    return {"door": attempt.door, "attempt": attempt.id, "speaker": attempt.speaker}
