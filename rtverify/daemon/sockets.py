"""Binding safely: private ipc sockets, and TCP only with CURVE and listed keys."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import zmq
import zmq.asyncio
from zmq.auth.asyncio import AsyncioAuthenticator

from rtverify.errors import RtverifyError, SiteError
from rtverify.store.home import FILE_MODE, MAX_SOCKET_PATH, Home
from rtverify.store.keys import ClientKey, Keys

DOMAIN = "rtverify"
MAX_FRAME_BYTES = 32 << 20
"""A peer that sends a larger frame is disconnected before it is read."""

log = logging.getLogger(__name__)


def is_tcp(endpoint: str | None) -> bool:
    return endpoint is not None and endpoint.startswith("tcp://")


def sender_key(frame: zmq.Frame) -> str | None:
    """The public key of whoever sent it, or None if it came without CURVE."""
    try:
        return str(frame.get("User-Id"))
    except zmq.ZMQError:
        return None


@contextmanager
def explained(endpoint: str) -> Iterator[None]:
    try:
        yield
    except zmq.ZMQError as error:
        raise RtverifyError(f"cannot bind {endpoint}: {os.strerror(error.errno or 0)}") from error


class Sockets:
    """Owns the context, and keeps its TCP endpoints closed to every key that is not listed."""

    def __init__(self, home: Home) -> None:
        self.context = zmq.Context()
        self.context.linger = 0
        self.context.maxmsgsize = MAX_FRAME_BYTES
        self._home = home
        self._keys: Keys | None = None
        self._listed: dict[str, ClientKey] = {}
        self._authenticator: AsyncioAuthenticator | None = None
        self._secret = b""
        self._files: list[Path] = []
        self._async: list[zmq.asyncio.Socket] = []

    def async_socket(self, kind: int) -> zmq.asyncio.Socket:
        """The context does not know of such a socket, and would wait for ever for it to close."""
        self._async.append(zmq.asyncio.Socket(self.context, kind))
        return self._async[-1]

    def bind(self, target: "zmq.Socket[Any]", name: str, extra: str | None) -> None:
        """Bind the site's own socket called `name`, and `extra` too."""
        for endpoint in dict.fromkeys(filter(None, (self._home.endpoint(name), extra))):
            with explained(endpoint):
                if is_tcp(endpoint):
                    self.require_keys(endpoint)
                    self.secure(target)
                    target.bind(endpoint)
                else:
                    self._files.append(self._bind_ipc(target, endpoint))

    def pipe_to(self, target: "zmq.Socket[Any]") -> socket.socket:
        """A connection to `target` that is the only one it can have."""
        path = self._bind_ipc(target, self._home.endpoint("relay"))
        try:
            (near_end := socket.socket(socket.AF_UNIX)).connect(str(path))
        finally:
            path.unlink()
        return near_end

    def require_keys(self, endpoint: str) -> None:
        if self._keys is None:
            self._keys = Keys(self._home)
            self._listed = self._keys.clients()
            if not self._listed:
                raise RtverifyError(f"{endpoint} needs a client key: run rtverify keys add NAME")
            self._secret = self._keys.server()[1].encode()
            self._authenticator = AsyncioAuthenticator(zmq.asyncio.Context.shadow(self.context))
            self._authenticator.configure_curve_callback(DOMAIN, self)
            self._authenticator.start()

    def secure(self, target: "zmq.Socket[Any]") -> None:
        """An endpoint keeps the options that it was bound with, so earlier ones stay plain."""
        target.curve_server = True
        target.curve_secretkey = self._secret
        target.zap_domain = DOMAIN.encode()
        target.setsockopt(zmq.ZAP_ENFORCE_DOMAIN, 1)

    def key(self, public: str) -> ClientKey | None:
        return self.listed().get(public)

    def callback(self, domain: str, public: bytes) -> bool:
        """pyzmq asks this whether to admit a key."""
        return self.key(public.decode()) is not None

    def listed(self) -> dict[str, ClientKey]:
        """The keys as they are at this moment. ZeroMQ does not drop a peer whose key is revoked."""
        try:
            self._listed = self._keys.clients() if self._keys else {}
        except (SiteError, ValueError) as error:
            if self._listed:
                log.error("admitting no keys: %s", error)
            self._listed = {}
        return self._listed

    def close(self) -> None:
        if self._authenticator:
            self._authenticator.stop()
        for opened in self._async:
            opened.close()
        self.context.destroy()
        for path in self._files:
            path.unlink(missing_ok=True)

    def _bind_ipc(self, target: "zmq.Socket[Any]", endpoint: str) -> Path:
        path = Path(endpoint.removeprefix("ipc://"))
        if not endpoint.startswith("ipc://") or str(path).startswith(("@", "*")):
            raise RtverifyError(f"an endpoint is ipc://PATH or tcp://ADDRESS:PORT, not {endpoint}")
        if len(os.fsencode(path)) > MAX_SOCKET_PATH:
            raise RtverifyError(f"{endpoint} is longer than the limit of {MAX_SOCKET_PATH} bytes")
        # ZeroMQ would delete whatever is there.
        if path.exists():
            if not path.is_socket():
                raise RtverifyError(f"cannot bind {endpoint}: another kind of file is there")
            with socket.socket(socket.AF_UNIX) as probe:
                if probe.connect_ex(str(path)) == 0:
                    raise RtverifyError(f"cannot bind {endpoint}: it is already in use")
        mask = os.umask(0o777 & ~FILE_MODE)
        try:
            target.bind(endpoint)
        finally:
            os.umask(mask)
        return path
