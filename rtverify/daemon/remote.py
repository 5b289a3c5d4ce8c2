"""Events over TCP, where a key hears only its own doors.

A ZeroMQ publisher cannot choose among its subscribers except by topic. So each connection gets a
publisher of its own, to which its bytes are passed on, still encrypted.
"""

import asyncio
import os
import socket
from collections.abc import Callable
from contextlib import suppress

import msgspec

from rtverify import protocol
from rtverify.daemon.outlet import LINGER_SECONDS, Outlet
from rtverify.daemon.sockets import Sockets
from rtverify.errors import RtverifyError
from rtverify.store.keys import ClientKey

MOST_CONNECTIONS = 128
HANDSHAKE_SECONDS = 5


def heard_by(key: ClientKey, event: protocol.Event) -> protocol.Event | None:
    """As much of `event` as `key` may hear."""
    if isinstance(event, protocol.StatusEvent):
        return msgspec.structs.replace(event, doors=[d for d in event.doors if key.hears(d.door)])
    return event if isinstance(event, protocol.DoorEvent) and key.hears(event.door) else None


class RemoteSubscribers:
    def __init__(self, sockets: Sockets, on_join: Callable[[], None]) -> None:
        self._sockets, self._on_join = sockets, on_join
        self._connections: dict[Outlet, asyncio.StreamWriter] = {}
        self._relays: set[asyncio.Task[None]] = set()
        self._server: asyncio.Server | None = None

    async def bind(self, endpoint: str) -> None:
        self._sockets.require_keys(endpoint)
        host, _, port = endpoint.removeprefix("tcp://").rpartition(":")
        try:
            self._server = await asyncio.start_server(
                self._accept, "0.0.0.0" if host == "*" else host.strip("[]"), int(port)
            )
        except (socket.gaierror, ValueError, OverflowError) as error:
            raise RtverifyError(f"cannot bind {endpoint}: it is not tcp://ADDRESS:PORT") from error
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else "it is not this machine's address"
            raise RtverifyError(f"cannot bind {endpoint}: {cause}") from error

    def send(self, event: protocol.Event) -> None:
        keys = self._sockets.listed() if self._connections else {}
        for outlet in list(self._connections):
            if outlet.public is None:
                continue
            if (key := keys.get(outlet.public)) is None:
                self._drop(outlet)
            elif heard := heard_by(key, event):
                outlet.send(protocol.TOPICS[type(event)], msgspec.json.encode(heard))

    def greet(self) -> None:
        for outlet in list(self._connections):
            if outlet in self._connections:  # a greeting may find that another's key is revoked
                outlet.greet()

    async def close(self) -> None:
        if self._server:
            self._server.close()
        connections, self._connections = self._connections, {}
        for outlet in connections:
            outlet.close()
        if self._relays:
            await asyncio.wait(self._relays, timeout=LINGER_SECONDS)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """When it is full, the oldest connection that has shown no key makes way."""
        if len(self._connections) >= MOST_CONNECTIONS:
            unknown = next((outlet for outlet in self._connections if outlet.public is None), None)
            if unknown is None:
                writer.transport.abort()
                return
            self._drop(unknown)
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        outlet = Outlet(self._sockets.context, self._on_join)
        self._connections[outlet] = writer
        self._relays.add(relay := asyncio.create_task(self._relay(outlet, reader, writer)))
        relay.add_done_callback(self._relays.discard)

    async def _relay(
        self, outlet: Outlet, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        try:
            if outlet.socket.closed:
                return
            outlet.socket.handshake_ivl = 1000 * HANDSHAKE_SECONDS
            self._sockets.secure(outlet.socket)
            near = await asyncio.open_unix_connection(sock=self._sockets.pipe_to(outlet.socket))
            await asyncio.gather(_copy(reader, near[1]), _copy(near[0], writer))
        finally:
            self._drop(outlet)

    def _drop(self, outlet: Outlet) -> None:
        if writer := self._connections.pop(outlet, None):
            writer.transport.abort()
            outlet.socket.linger = 0
            outlet.close()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
    writer.close()
