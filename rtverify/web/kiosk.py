"""A tablet as one door's keypad and display, and if its input is the kiosk, its sound too."""

import asyncio
from contextlib import suppress
from pathlib import Path

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from rtverify import protocol
from rtverify.audio import kiosk as wire
from rtverify.client import Client
from rtverify.errors import ClaimError, RtverifyError
from rtverify.store.home import FILE_MODE
from rtverify.store.logins import Login
from rtverify.web.house import House, notice, page
from rtverify.web.sockets import Rate, converse, receive

TAP_SECONDS = 0.5
MOST_UNREAD_BYTES = 1 << 20


class Hello(msgspec.Struct):
    rate: Rate


class Tap(msgspec.Struct):
    """No `card` is the button of a door that takes anyone."""

    card: protocol.Text | None = None


def routes(house: House) -> list[BaseRoute]:
    doors, in_use = house.site.settings.doors, set[str | None]()

    def allowed(token: str) -> Login | None:
        login = house.logins.with_token(token, "kiosk")
        return login if login and login.door in doors else None

    def kiosk(request: Request) -> Response:
        if (login := allowed(request.path_params["token"])) is None:
            return notice("This link does not work", "Ask the operator for another.", 404)
        return page("kiosk", name=login.door, door=doors[str(login.door)])

    async def live(socket: WebSocket) -> None:
        token = socket.path_params["token"]
        login = await run_in_threadpool(allowed, token)
        if login is None or login.door in in_use:
            await socket.close()
            return
        in_use.add(login.door)
        try:
            await socket.accept()
            opened = Kiosk(house, socket, login)
            await converse(socket, lambda: allowed(token), opened.listen, opened.show, opened.claim)
        finally:
            in_use.remove(login.door)

    return [Route("/kiosk/{token}", kiosk), WebSocketRoute("/kiosk/{token}/live", live)]


def shown_for(event: protocol.DoorEvent) -> dict[str, str] | None:
    """The prompt and the result. A name, a score or a reason would coach an impostor."""
    if isinstance(event, protocol.AttemptEvent):
        return {"show": "say" if event.prompt else "speak", "digits": event.prompt or ""}
    if isinstance(event, protocol.PromptEvent):
        return {"show": "again", "digits": event.prompt}
    if isinstance(event, protocol.DecisionEvent):
        return {"show": "welcome" if event.accepted else "not-recognised"}
    return None


class Kiosk:
    """The daemon's children connect to it, so its sound is held to the clock as any stream's is."""

    def __init__(self, house: House, socket: WebSocket, login: Login) -> None:
        self._house, self._socket, self._login = house, socket, login
        self._door, self._rate = str(login.door), 0
        self._listeners: set[asyncio.StreamWriter] = set()
        self._taps: asyncio.Queue[Tap] = asyncio.Queue(1)

    async def listen(self) -> None:
        if not isinstance(hello := await receive(self._socket, Hello), Hello):
            raise WebSocketDisconnect
        home, self._rate = self._house.site.home, hello.rate
        path = Path(home.endpoint(home.kiosk_socket(self._door)).removeprefix("ipc://"))
        server = await asyncio.start_unix_server(self._serve_child, path)
        try:
            path.chmod(FILE_MODE)
            while True:
                self._take(await receive(self._socket, Tap))
        finally:
            server.close()
            path.unlink(missing_ok=True)
            for listener in self._listeners:
                listener.close()

    async def show(self) -> None:
        with self._house.events.following() as queue:
            while True:
                event = await queue.get()
                if not isinstance(event, protocol.DoorEvent) or event.door != self._door:
                    continue
                if shown := shown_for(event):
                    await self._socket.send_json(shown)

    async def claim(self) -> None:
        while True:
            tap = await self._taps.get()
            try:
                await run_in_threadpool(self._claim, tap.card)
            except RtverifyError as error:
                code = error.code if isinstance(error, ClaimError) else "wait"
                if code != "busy":  # which must not hide the prompt
                    passing = code in protocol.PASSING_ERRORS
                    await self._socket.send_json(
                        {"show": "please-wait" if passing else "not-recognised"}
                    )
            await asyncio.sleep(TAP_SECONDS)

    def _claim(self, card: str | None) -> None:
        with Client(self._house.site.home.root) as client:
            client.claim(door=self._door, card=card, prompts=2, by=self._login.by)

    def _take(self, message: Tap | bytes) -> None:
        if isinstance(message, Tap):
            with suppress(asyncio.QueueFull):
                self._taps.put_nowait(message)
            return
        for listener in list(self._listeners):
            if (
                listener.is_closing()
                or listener.transport.get_write_buffer_size() > MOST_UNREAD_BYTES
            ):
                self._listeners.remove(listener)
                listener.transport.abort()
            else:
                listener.write(message)

    async def _serve_child(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        if await reader.read(1) == wire.LISTEN:
            writer.write(wire.RATE.pack(self._rate))
            self._listeners.add(writer)
            return
        with suppress(WebSocketDisconnect, RuntimeError, OSError):  # the page has closed meanwhile
            await self._socket.send_bytes(await reader.read())
        writer.close()
