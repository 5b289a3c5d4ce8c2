"""A tap becomes a claim, and a fresh accept of that very claim opens the lock."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from rtverify import protocol
from rtverify.client import Client
from rtverify.common.names import name_key
from rtverify.controller.locks import Lock
from rtverify.controller.readers import Readers, Tap
from rtverify.errors import ClaimError, RtverifyError

POLL_SECONDS = 0.25
QUICK_POLL_SECONDS = 0.05
SETTLING_SECONDS = 0.5
"""A reader that types a card twice, or ends it with two keys, has done so within this time."""

log = logging.getLogger(__name__)


class Controller:
    """`show` gets only the prompt and the result. A reason would coach an impostor.

    Claims that are made at its door under one of the web's `tokens` count as its own.
    """

    def __init__(
        self,
        client: Client,
        door: str | None,
        lock: Lock,
        show: Callable[[str], None],
        tokens: Sequence[str] = (),
    ) -> None:
        self._client, self._door, self._lock, self._show = client, door, lock, show
        self._trusted = {name_key(f"token {name}") for name in tokens}
        self._status: protocol.DoorStatus | None = None
        self._admitted: str | None = None
        self._deaf_until = -math.inf
        self._was_alive: bool | None = None

    def run(self, readers: Readers) -> None:
        """Until the readers end, and any pulse is over. However it ends, the door is locked."""
        try:
            self._follow_daemon(protocol.HEARTBEAT_SECONDS)
            while not readers.ended:
                tap = readers.next(QUICK_POLL_SECONDS if self._trusted else POLL_SECONDS)
                self._follow_daemon()
                if tap and self._is_wanted(tap):
                    self._visit(tap.number)
                    self._deaf_until = max(time.monotonic(), tap.at + SETTLING_SECONDS)
            while self._lock.is_pulsing:
                self._follow_daemon(POLL_SECONDS)
        finally:
            self._lock.lock()

    def _is_wanted(self, tap: Tap) -> bool:
        """Somebody who taps again, while they are being heard or let in, starts nothing."""
        if tap.at < self._deaf_until or (self._lock.is_pulsing and tap.number == self._admitted):
            return False
        return bool(tap.number or (self._status and self._status.anyone))

    def _visit(self, number: str) -> None:
        try:
            decision = self._decide(number)
            if decision.accepted:
                self._lock.unlock(decision.expires)
                self._admitted = number
        except ClaimError as refusal:
            log.info("refused: %s", refusal)
            self._show(
                "Please wait" if refusal.code in protocol.PASSING_ERRORS else "Not recognised"
            )
        except RtverifyError as error:
            log.error("%s", error)
            self._lock.lock()
            self._show("Please wait")
        else:
            log.info("%s %r (%s)", decision.decision, decision.speaker, decision.reason)
            self._show("Welcome" if decision.accepted else "Not recognised")

    def _decide(self, number: str) -> protocol.DecisionEvent:
        door = self._status.door if self._status else self._door
        attempt = self._client.claim(door=door, card=number or None, prompts=2)
        try:
            self._show(f"Say {' '.join(attempt.prompt)}" if attempt.prompt else "Speak now")
            return self._client.decision(
                attempt, on_prompt=lambda event: self._show(f"Again: {' '.join(event.prompt)}")
            )
        except SystemExit:
            self._lock.lock()
            with suppress(RtverifyError):
                self._client.cancel(attempt)
            raise

    def _follow_daemon(self, seconds: float = 0.0) -> None:
        """Read the events that have come, and lock if the heartbeat has stopped."""
        while event := self._client.receive(seconds):
            seconds = 0.0
            if isinstance(event, protocol.StatusEvent):
                self._status = self._own(event.doors)
            elif isinstance(event, protocol.DecisionEvent):
                self._unlock_if_trusted(event)
        alive = self._client.alive
        if not alive and self._lock.is_pulsing:
            self._lock.lock()
        if alive != self._was_alive:
            log.warning("ready" if alive else "there is no heartbeat: waiting for the daemon")
        self._was_alive = alive

    def _unlock_if_trusted(self, decision: protocol.DecisionEvent) -> None:
        is_here = self._status is not None and decision.door == self._status.door
        if decision.accepted and is_here and name_key(decision.by or "") in self._trusted:
            try:
                self._lock.unlock(decision.expires)
            except RtverifyError as error:
                log.error("%s", error)

    def _own(self, doors: list[protocol.DoorStatus]) -> protocol.DoorStatus:
        own = [d for d in doors if not self._door or name_key(d.door) == name_key(self._door)]
        if len(own) != 1:
            problem = f"there is no door named {self._door!r}" if self._door else "say which --door"
            served = ", ".join(door.door for door in doors) or "none that this key may hear"
            raise RtverifyError(f"{problem}: the daemon serves {served}")
        return own[0]
