"""What the pages' WebSockets have in common."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Annotated, Any, TypeVar

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.websockets import WebSocket, WebSocketDisconnect

T = TypeVar("T")
Rate = Annotated[int, msgspec.Meta(ge=8000, le=192_000)]

RECHECK_SECONDS = 1.0


async def receive(socket: WebSocket, kind: type[T]) -> T | bytes:
    """Samples, or else a message of that `kind`."""
    message = await socket.receive()
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    if (samples := message.get("bytes")) is not None:
        if len(samples) % 2:
            raise WebSocketDisconnect
        return bytes(samples)
    try:
        return msgspec.json.decode(message["text"], type=kind)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise WebSocketDisconnect from error


async def converse(
    socket: WebSocket,
    is_allowed: Callable[[], object],
    *jobs: Callable[[], Coroutine[Any, Any, None]],
) -> None:
    """Run `jobs` until one ends, the page closes, or its credential is withdrawn."""

    async def recheck() -> None:
        while await run_in_threadpool(is_allowed):
            await asyncio.sleep(RECHECK_SECONDS)

    tasks = [asyncio.create_task(job()) for job in (recheck, *jobs)]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    with suppress(WebSocketDisconnect):
        for task in done:
            task.result()
        await socket.close()
