"""Binding safely: private ipc sockets, and TCP only with CURVE and listed keys."""

import errno
import logging
import os
import socket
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
        self._remote: list[tuple[zmq.Socket[Any], str]] = []
        self._unbound: list[tuple[zmq.Socket[Any], str]] = []
        self._files: list[Path] = []
        self._async: list[zmq.asyncio.Socket] = []

    def async_socket(self, kind: int) -> zmq.asyncio.Socket:
        """The context does not know of such a socket, and would wait for ever for it to close."""
        self._async.append(zmq.asyncio.Socket(self.context, kind))
        return self._async[-1]

    def bind(self, target: "zmq.Socket[Any]", name: str, extra: str | None) -> None:
        """Bind the site's own socket called `name`, and `extra` too."""
        for endpoint in dict.fromkeys(filter(None, (self._home.endpoint(name), extra))):
            try:
                if endpoint.startswith("tcp://"):
                    self._bind_tcp(target, endpoint)
                else:
                    self._bind_ipc(target, endpoint)
            except zmq.ZMQError as error:
                raise RtverifyError(
                    f"cannot bind {endpoint}: {os.strerror(error.errno or 0)}"
                ) from error

    def key(self, public: str) -> ClientKey | None:
        """The key as it is listed at this moment."""
        self.refresh()
        return self._listed.get(public)

    def callback(self, domain: str, public: bytes) -> bool:
        """pyzmq asks this whether to admit a key."""
        return self.key(public.decode()) is not None

    def refresh(self) -> None:
        """Read the keys. ZeroMQ can only drop a revoked one by dropping every TCP peer."""
        if self._keys is None:
            return
        before = self._listed
        try:
            self._listed = self._keys.clients()
        except (SiteError, ValueError) as error:
            self._listed = {}
            if before:
                log.error("admitting no keys: %s", error)
        if before.keys() - self._listed.keys():
            for target, endpoint in self._remote:
                target.unbind(endpoint)
            self._unbound += self._remote
            self._remote = []
            return
        for target, endpoint in self._unbound[:]:
            try:
                target.bind(endpoint)
            except zmq.ZMQError as error:
                if error.errno != errno.EADDRINUSE:  # the old listener is still closing
                    log.error("cannot bind %s again: %s", endpoint, error)
            else:
                self._unbound.remove((target, endpoint))
                self._remote.append((target, endpoint))

    def close(self) -> None:
        if self._authenticator:
            self._authenticator.stop()
        for opened in self._async:
            opened.close()
        self.context.destroy()
        for path in self._files:
            path.unlink(missing_ok=True)

    def _bind_ipc(self, target: "zmq.Socket[Any]", endpoint: str) -> None:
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
        self._files.append(path)

    def _bind_tcp(self, target: "zmq.Socket[Any]", endpoint: str) -> None:
        if self._keys is None:
            self._keys = Keys(self._home)
            self._listed = self._keys.clients()
            if not self._listed:
                raise RtverifyError(f"{endpoint} needs a client key: run rtverify keys add NAME")
            self._authenticator = AsyncioAuthenticator(zmq.asyncio.Context.shadow(self.context))
            self._authenticator.configure_curve_callback(DOMAIN, self)
            self._authenticator.start()
        # An endpoint keeps the options that it was bound with, so the ipc one stays plain.
        target.curve_server = True
        target.curve_secretkey = self._keys.server()[1].encode()
        target.zap_domain = DOMAIN.encode()
        target.setsockopt(zmq.ZAP_ENFORCE_DOMAIN, 1)
        target.bind(endpoint)
        self._remote.append((target, target.getsockopt_string(zmq.LAST_ENDPOINT)))
