"""The operator's first page: each door as it is now, and the lockouts."""

import asyncio
import time

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response
from starlette.routing import BaseRoute, WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from rtverify import protocol
from rtverify.client import SILENCE_SECONDS
from rtverify.store.lockout import Lockouts
from rtverify.web.house import House
from rtverify.web.sockets import converse
from rtverify.web.visits import Visit, operator_route

MOST_LOCKOUTS_SHOWN = 100


def routes(house: House) -> list[BaseRoute]:
    async def live(socket: WebSocket) -> None:
        async def pass_on() -> None:
            with house.events.following() as queue:
                event: protocol.Event | None = house.events.status
                while True:
                    topic = protocol.TOPICS[type(event)].decode() if event else "lost"
                    await socket.send_text(msgspec.json.encode([topic, event]).decode())
                    try:
                        event = await asyncio.wait_for(queue.get(), SILENCE_SECONDS)
                    except TimeoutError:
                        event = None

        async def await_closing() -> None:
            await socket.receive()
            raise WebSocketDisconnect

        if not await run_in_threadpool(house.operator, socket):
            await socket.close()
            return
        await socket.accept()
        await converse(socket, lambda: house.operator(socket), pass_on, await_closing)

    return [
        operator_route(house, "GET", "/", _doors),
        operator_route(house, "POST", "/lockouts/clear", _clear),
        WebSocketRoute("/live", live),
    ]


def _doors(visit: Visit) -> Response:
    runs = [r for r in Lockouts(visit.house.audit).runs(time.time()) if r.locked or r.wait_seconds]
    return visit.page(
        "doors",
        doors=list(visit.site.settings.doors),
        lockouts=sorted(runs, key=lambda run: not run.locked)[:MOST_LOCKOUTS_SHOWN],
        waiting=len(visit.store.invitations.waiting()),
    )


def _clear(visit: Visit) -> Response:
    Lockouts(visit.house.audit).pardon(name := visit.field("name"), time.time())
    return visit.done("/", f"Cleared the failures of {name}.")
