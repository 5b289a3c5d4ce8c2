"""A member's page: enrolling by invitation, from the microphone of their own phone."""

import asyncio
import logging
from typing import Literal

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from rtverify.audio.sources.pushed import PushedSource
from rtverify.enrolment import approval
from rtverify.enrolment.rehearsal import rehearse
from rtverify.errors import EnrolmentError, RtverifyError
from rtverify.store.changes import acting_as
from rtverify.store.invitations import Invitation
from rtverify.web.house import House, notice, page
from rtverify.web.sockets import Rate, converse, receive

MOST_AT_ONCE = 8
LONGEST_SECONDS = 15 * 60
"""Of one enrolment, by the clock and in audio."""

log = logging.getLogger(__name__)


class Consent(msgspec.Struct):
    consent: Literal[True]
    rate: Rate


class Send(msgspec.Struct):
    send: Literal[True]


class PageScreen:
    """What it is given waits in `unsent` for the socket."""

    def __init__(self) -> None:
        self.unsent: asyncio.Queue[dict[str, object] | None] = asyncio.Queue()

    def ask(self, text: str, digits: str = "") -> None:
        self.unsent.put_nowait({"ask": text, "digits": digits})

    def tell(self, text: str) -> None:
        self.unsent.put_nowait({"tell": text})

    def meter(self, level_db: float, done: float) -> None:
        self.unsent.put_nowait({"level_db": round(level_db), "done": round(done, 3)})


def routes(house: House) -> list[BaseRoute]:
    invitations, under_way = house.site.store.invitations, set[str]()

    def join(request: Request) -> Response:
        if (invitation := invitations.with_token(request.path_params["token"])) is None:
            return notice(
                "This link does not work", "It has been used, or has expired. Ask for another.", 404
            )
        return page("join", name=invitation.name, terms=approval.terms(house.site))

    async def speak(socket: WebSocket) -> None:
        token = socket.path_params["token"]
        if (invitation := await run_in_threadpool(invitations.with_token, token)) is None:
            await socket.close()
            return
        await socket.accept()
        if token in under_way or len(under_way) >= MOST_AT_ONCE:
            await socket.send_json({"failed": "It is busy just now. Try again in a minute."})
            await socket.close()
            return
        under_way.add(token)
        try:
            await Joining(house, socket, token, invitation).run()
        finally:
            under_way.remove(token)

    return [Route("/join/{token}", join), WebSocketRoute("/join/{token}/live", speak)]


class Joining:
    """Nothing is stored until they have seen their trial and said to send it."""

    def __init__(self, house: House, socket: WebSocket, token: str, invitation: Invitation) -> None:
        self._house, self._socket, self._token, self._invitation = house, socket, token, invitation
        self._screen, self._wants_sending = PageScreen(), asyncio.Event()
        self._source: asyncio.Future[PushedSource] = asyncio.Future()
        self._is_sending = False

    async def run(self) -> None:
        invitations = self._house.site.store.invitations
        await converse(
            self._socket,
            lambda: invitations.with_token(self._token) or self._is_sending,
            self._listen,
            self._show,
            self._enrol,
            lambda: asyncio.sleep(LONGEST_SECONDS),
        )

    async def _listen(self) -> None:
        if not isinstance(consent := await receive(self._socket, Consent), Consent):
            raise WebSocketDisconnect
        self._source.set_result(source := PushedSource(consent.rate))
        while source.seconds < LONGEST_SECONDS:
            if isinstance(message := await receive(self._socket, Send), Send):
                self._wants_sending.set()
            else:
                await source.push(message)

    async def _show(self) -> None:
        while message := await self._screen.unsent.get():
            await self._socket.send_json(message)

    async def _enrol(self) -> None:
        """It ends by way of `_show`, so that its last words are sent."""
        unsent = self._screen.unsent
        try:
            unsent.put_nowait({"sent": True, "next": await self._record_and_send()})
        except RtverifyError as error:
            log.warning("%s was not enrolled: %s", self._invitation.name, error)
            told = (
                error.for_member if isinstance(error, EnrolmentError) else "Something went wrong."
            )
            unsent.put_nowait({"failed": told})
        unsent.put_nowait(None)
        await asyncio.Future()

    async def _record_and_send(self) -> str | None:
        site, invitation = self._house.site, self._invitation
        rehearsal = await rehearse(
            site,
            await self._source,
            self._screen,
            None,
            lambda site, clips: approval.application(site, invitation, clips),
        )
        self._screen.unsent.put_nowait(
            {"passed": bool(rehearsal.trial and rehearsal.trial.accepted)}
        )
        await self._wants_sending.wait()
        self._is_sending = True
        with acting_as(f"{invitation.name} (invitation)"):
            await asyncio.to_thread(approval.send, site, self._token, rehearsal)
            return await asyncio.to_thread(self._house.after_sending, invitation.name)
