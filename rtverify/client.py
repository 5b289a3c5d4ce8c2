"""Making claims and hearing events. A stale, repeated or out-of-order event is never passed on."""

import math
import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

import msgspec
import zmq

from rtverify import protocol
from rtverify.errors import ClaimError, LaterReleaseError, RtverifyError
from rtverify.protocol import DecisionEvent, Event, Granted, ProgressEvent, PromptEvent
from rtverify.store.home import Home

SILENCE_SECONDS = 3 * protocol.HEARTBEAT_SECONDS
REPLY_SECONDS = 5.0
CLOCK_SKEW_SECONDS = 1.0

_KINDS = {topic: kind for kind, topic in protocol.TOPICS.items()}


class DaemonLost(RtverifyError):
    """The daemon does not answer, or its heartbeat has stopped. Keep the door shut."""


class Freshness:
    """Tells the events that may be acted on from those that may not."""

    def __init__(self) -> None:
        self._boot, self._seq, self._time = "", -1, -math.inf
        self._ended: deque[str] = deque(maxlen=1024)  # boots and attempts

    def admits(self, event: Event, now: float) -> bool:
        life = protocol.EVENT_LIFE_SECONDS
        if event.v != protocol.VERSION or not event.boot or event.boot in self._ended:
            return False
        if not event.time - life < now < min(event.expires, event.time + life):
            return False
        if event.boot != self._boot:
            if event.time < self._time <= now:
                return False
            self._ended.append(self._boot)
        elif event.seq <= self._seq:
            return False
        self._boot, self._seq, self._time = event.boot, event.seq, event.time
        if isinstance(event, DecisionEvent):
            if event.attempt in self._ended:
                return False
            self._ended.append(event.attempt)
        return True


class Client:
    """A connection to a daemon, by default that of the site in `RTVERIFY_HOME`.

    TCP endpoints need `key`, a file from `rtverify keys add`. Use a client from one thread.
    """

    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        *,
        events: str | None = None,
        requests: str | None = None,
        key: str | os.PathLike[str] | None = None,
    ) -> None:
        self._home = Home.find(home)
        self._events = events or self._home.endpoint("events")
        self._requests = requests
        self._key = _read_key(Path(key)) if key else None
        self._freshness = Freshness()
        self._heard_at = -math.inf
        self._subscriber = self._connect(zmq.SUB, self._events)
        self._subscriber.subscribe(b"")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._subscriber.close()

    @property
    def alive(self) -> bool:
        """Whether `receive` has had a fresh event within the last three heartbeats."""
        return time.monotonic() - self._heard_at < SILENCE_SECONDS

    def receive(self, seconds: float = SILENCE_SECONDS) -> Event | None:
        """The next fresh event, or None if there is none within `seconds`."""
        deadline = time.monotonic() + seconds
        while self._subscriber.poll(max(0, math.ceil(1000 * (deadline - time.monotonic())))):
            frames = self._subscriber.recv_multipart()
            try:
                topic, body = frames
                event = msgspec.json.decode(body, type=_KINDS[topic])
            except (ValueError, KeyError, RecursionError, msgspec.MsgspecError):
                continue
            if self._freshness.admits(event, time.time()):
                self._heard_at = time.monotonic()
                return event
        return None

    def events(self) -> Iterator[Event]:
        """Every fresh event, until the heartbeat stops: then `DaemonLost`."""
        while event := self.receive():
            yield event
        raise DaemonLost(
            f"no heartbeat from {self._events}: check that rtverify serve is running, that this"
            " user or key may reach it, and that the clocks agree"
        )

    def claim(
        self,
        speaker: str | None = None,
        door: str | None = None,
        *,
        card: str | None = None,
        prompts: int | None = None,
        speaks: bool = False,
        by: str | None = None,
    ) -> Granted:
        """Begin an attempt, or raise `ClaimError`. Show the speaker its `prompt`.

        With `prompts=2` it may ask again: give `decision` an `on_prompt` that shows the new one.
        If this client `speaks` each prompt aloud, call `listen` when it has.
        """
        while self.receive(0):
            pass
        if not self.alive:  # until an event comes, the subscription may not have joined
            next(self.events())
        expires = time.time() + REPLY_SECONDS
        return self._ask(protocol.Claim(speaker, door, expires, prompts, card, speaks, by))

    def listen(self, attempt: Granted) -> None:
        self._ask(protocol.Listen(attempt.attempt))

    def decision(
        self,
        attempt: Granted,
        on_progress: Callable[[ProgressEvent], None] = lambda _: None,
        on_prompt: Callable[[PromptEvent], None] = lambda _: None,
    ) -> DecisionEvent:
        """The decision of this very attempt, at its door, from the daemon that granted it."""
        began = time.time() + CLOCK_SKEW_SECONDS
        for event in self.events():
            if event.boot != attempt.boot:
                if event.time > began:
                    raise DaemonLost("the daemon restarted during the attempt")
            elif isinstance(event, ProgressEvent | PromptEvent | DecisionEvent):
                is_its = (event.attempt, event.door) == (attempt.attempt, attempt.door)
                if not is_its or attempt.speaker not in (event.speaker, ""):
                    continue
                if isinstance(event, DecisionEvent):
                    return event
                if isinstance(event, PromptEvent):
                    on_prompt(event)
                else:
                    on_progress(event)
            elif isinstance(event, protocol.StatusEvent):
                under_way = any(door.attempt == attempt.attempt for door in event.doors)
                if event.time > began and not under_way:
                    break
        raise DaemonLost("the decision was lost, or came too late to be trusted")

    def cancel(self, attempt: Granted) -> None:
        self._ask(protocol.Cancel(attempt.attempt))

    def _ask(self, request: protocol.Request) -> Granted:
        endpoint = self._requests or self._home.endpoint("requests")
        # A socket for each request: one that times out leaves nothing queued to arrive late.
        with self._connect(zmq.REQ, endpoint) as socket:
            socket.send(msgspec.json.encode(request))
            if not socket.poll(int(1000 * REPLY_SECONDS)):
                raise DaemonLost(f"no reply from {endpoint}")
            reply = socket.recv()
        try:
            if msgspec.json.decode(reply, type=dict[str, object]).get("ok"):
                return msgspec.json.decode(reply, type=Granted)
            refusal = msgspec.json.decode(reply, type=protocol.Refused)
        except msgspec.MsgspecError as error:
            raise DaemonLost(f"{endpoint} is not an rtverify daemon ({error})") from error
        raise ClaimError(refusal.error, refusal.message, refusal.retry_after)

    def _connect(self, kind: int, endpoint: str) -> "zmq.Socket[bytes]":
        remote = not endpoint.startswith("ipc://")
        if remote and self._key is None:
            raise RtverifyError(f"{endpoint} is not ipc://, so it needs a key: see rtverify keys")
        socket: zmq.Socket[bytes] = zmq.Context.instance().socket(kind)
        socket.linger = 0
        if remote and self._key:
            socket.curve_serverkey = self._key.server.encode()
            socket.curve_publickey = self._key.public.encode()
            socket.curve_secretkey = self._key.secret.encode()
            socket.heartbeat_ivl = int(1000 * SILENCE_SECONDS)  # finds a half-open connection
        try:
            socket.connect(endpoint)
        except zmq.ZMQError as error:
            socket.close()
            raise RtverifyError(f"cannot connect to {endpoint}: {error.strerror}") from error
        return socket


def _read_key(path: Path) -> protocol.KeyFile:
    try:
        fields = msgspec.json.decode(path.read_bytes(), type=dict[str, object])
        if isinstance(version := fields.get("version"), int) and version > 1:
            raise LaterReleaseError(path, version)
        return msgspec.convert(fields, protocol.KeyFile)
    except (ValueError, msgspec.MsgspecError) as error:
        raise RtverifyError(f"{path} is not a file from rtverify keys add ({error})") from error
