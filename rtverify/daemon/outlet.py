"""A socket that events go out through."""

import asyncio
from collections.abc import Callable
from typing import Any

import zmq

from rtverify import protocol
from rtverify.daemon.sockets import sender_key

LINGER_SECONDS = 1.0
"""The last decisions outlive the daemon."""

_SUBSCRIBE = b"\x01"
_MORE = int(zmq.SNDMORE)


class Outlet:
    """`on_join` is called when somebody subscribes. `public` is the last such one's key."""

    def __init__(self, context: "zmq.Context[Any]", on_join: Callable[[], None]) -> None:
        self.public: str | None = None
        self.socket = context.socket(zmq.XPUB)
        self.socket.xpub_verbose = True
        self.socket.maxmsgsize = protocol.MAX_REQUEST_BYTES
        self.socket.sndhwm = 10_000
        self.socket.linger = int(1000 * LINGER_SECONDS)
        self._on_join = on_join
        asyncio.get_running_loop().add_reader(self.socket.fileno(), self.greet)

    def send(self, topic: bytes, body: bytes) -> None:
        self.socket.send(topic, _MORE)
        self.socket.send(body)

    def greet(self) -> None:
        """Call it now and then too, since a send can swallow the descriptor's signal."""
        joined = False
        for _ in range(100):
            if not int(self.socket.get(zmq.EVENTS)) & zmq.POLLIN:
                break
            frame = self.socket.recv(copy=False)
            if frame.bytes.startswith(_SUBSCRIBE):
                joined, self.public = True, sender_key(frame)
        if joined:
            self._on_join()

    def close(self) -> None:
        if not self.socket.closed:
            asyncio.get_running_loop().remove_reader(self.socket.fileno())
            self.socket.close()
