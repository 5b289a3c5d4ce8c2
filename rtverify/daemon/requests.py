"""Answering requests. Whatever else arrives gets a quick refusal."""

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence

import msgspec
import zmq

from rtverify import protocol
from rtverify.common.names import clean_name
from rtverify.daemon.attempt import Attempt, Claimant
from rtverify.daemon.door import Door
from rtverify.daemon.ledger import Ledger
from rtverify.daemon.publisher import Publisher
from rtverify.daemon.sockets import Sockets, sender_key
from rtverify.errors import ClaimError, RtverifyError
from rtverify.protocol import Granted, Refused
from rtverify.verify.outcome import Reason

REFUSALS_A_SECOND = 50
"""A connection that has had this many refusals within a second is not heard until the next."""

_DECODER = msgspec.json.Decoder(protocol.Request)

log = logging.getLogger(__name__)


def parse(frames: Sequence[bytes | memoryview]) -> protocol.Request:
    if len(frames) != 1 or len(frames[0]) > protocol.MAX_REQUEST_BYTES:
        raise ClaimError(
            "bad_request",
            f"a request is one frame of at most {protocol.MAX_REQUEST_BYTES} bytes",
        )
    try:
        request: protocol.Request = _DECODER.decode(frames[0])
        if isinstance(request, protocol.Claim) and request.speaker is not None:
            request.speaker = clean_name(request.speaker)
            if request.card is not None:
                raise ValueError("it has both a speaker and a card")
    except (msgspec.MsgspecError, ValueError, RecursionError, RtverifyError) as error:
        raise ClaimError("bad_request", f"not a request: {error}") from error
    return request


class Requests:
    def __init__(
        self, sockets: Sockets, ledger: Ledger, doors: Mapping[str, Door], publisher: Publisher
    ) -> None:
        self._sockets, self._ledger, self._doors = sockets, ledger, doors
        self._publisher = publisher
        self._settings = ledger.site.settings
        self._second = 0
        self._refusals: dict[bytes, int] = {}
        self._socket = sockets.async_socket(zmq.ROUTER)
        self._socket.linger = 0
        self._socket.maxmsgsize = sockets.context.maxmsgsize
        self._socket.rcvhwm = 8
        sockets.bind(self._socket, "requests", self._settings.requests)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as replies:
            while True:
                frames = await self._socket.recv_multipart(copy=False)
                replies.create_task(self._reply(frames))
                await asyncio.sleep(0)  # a flood must not starve the doors

    async def _reply(self, frames: list[zmq.Frame]) -> None:
        # The envelope is the peer's identity and, from a REQ socket, all up to an empty frame.
        body = next((i + 1 for i, frame in enumerate(frames[:4]) if not len(frame)), 1)
        peer = frames[0].bytes
        reply: Granted | Refused
        try:
            reply = await self._answer(peer, frames[body:])
        except ClaimError as error:
            reply = Refused(error=error.code, message=error.message, retry_after=error.retry_after)
        except (RtverifyError, OSError) as error:
            log.error("a claim failed: %s", error)
            reply = Refused(error="site_failed", message=str(error))
        except Exception:
            log.exception("a request failed")
            reply = Refused(error="site_failed", message="the daemon met a fault: see its messages")
        if not reply.ok:
            self._refusals[peer] = self._refusals.get(peer, 0) + 1
        await self._socket.send_multipart([*frames[:body], msgspec.json.encode(reply)])

    async def _answer(self, peer: bytes, frames: list[zmq.Frame]) -> Granted:
        if (second := int(time.monotonic())) != self._second:
            self._second, self._refusals = second, {}
        if self._refusals.get(peer, 0) >= REFUSALS_A_SECOND:
            raise ClaimError("too_many_requests", "too many requests: slow down", 1.0)
        request = parse([frame.buffer for frame in frames[:2]])
        if isinstance(request, protocol.Claim):
            return self._granted(await self._claim(request, frames[0]))
        for door in self._doors.values():
            if (attempt := door.attempt) and attempt.id == request.attempt:
                await self._authorise(frames[0], door, attempt.claimed)
                if isinstance(request, protocol.Cancel):
                    door.stop(Reason.CANCELLED)
                else:
                    door.prompter.listen()
                return self._granted(attempt)
        raise ClaimError("unknown_attempt", "no such attempt is under way")

    async def _claim(self, claim: protocol.Claim, frame: zmq.Frame) -> Attempt:
        if claim.expires is not None and claim.expires < time.time():
            raise ClaimError("bad_request", "the claim expired before it arrived")
        try:
            door = self._doors[self._settings.door(claim.door)]
        except RtverifyError as error:
            if sender_key(frame) is None:
                raise ClaimError("unknown_door", str(error)) from error
            raise ClaimError("unknown_door", "name one of this key's doors") from error
        try:
            key = await self._authorise(frame, door, claim.speaker or "")
            claimant = Claimant(claim.speaker, claim.card, key or claim.by)
            return await door.claim(claimant, claim.prompts, speaks=claim.speaks)
        except ClaimError as refusal:
            self._publisher.refusal(door.name, refusal.speaker or claim.speaker or "", refusal)
            raise

    async def _authorise(self, frame: zmq.Frame, door: Door, speaker: str) -> str | None:
        """The sender's key, as the log names it. It waits for nothing unless it refuses."""
        if (public := sender_key(frame)) is None:
            return None  # over ipc, where the file's permissions have decided
        key = self._sockets.key(public)
        if key and key.may_use(door.name):
            return f"key {key.name}"
        name = f"key {key.name}" if key else f"key {public} (revoked)"
        await asyncio.to_thread(self._ledger.refuse, door.name, speaker, "forbidden", name)
        raise ClaimError("forbidden", f"this key may not make claims at {door.name!r}")

    def _granted(self, attempt: Attempt) -> Granted:
        return Granted(
            attempt=attempt.id,
            prompt=attempt.prompt,
            door=attempt.door,
            speaker=attempt.claimed,
            boot=self._publisher.boot,
        )
