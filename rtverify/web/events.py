"""The daemon's events, handed to each page that is open."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from rtverify.client import Client
from rtverify.protocol import Event, StatusEvent
from rtverify.store.home import Home

MOST_UNSENT = 256
POLL_SECONDS = 0.25


class Events:
    """`status` is the last heartbeat, or None once they have stopped."""

    def __init__(self, home: Home) -> None:
        self.status: StatusEvent | None = None
        self._home = home
        self._queues: set[asyncio.Queue[Event]] = set()

    @contextmanager
    def running(self) -> Iterator[None]:
        loop, stopping = asyncio.get_running_loop(), threading.Event()

        def receive() -> None:
            with Client(self._home.root) as client:
                while not stopping.is_set():
                    if event := client.receive(POLL_SECONDS):
                        loop.call_soon_threadsafe(self._hand_out, event)
                    elif not client.alive:
                        self.status = None

        (thread := threading.Thread(target=receive)).start()
        try:
            yield
        finally:
            stopping.set()
            thread.join()

    @contextmanager
    def following(self) -> Iterator[asyncio.Queue[Event]]:
        """A page that falls behind misses some."""
        self._queues.add(queue := asyncio.Queue[Event](MOST_UNSENT))
        try:
            yield queue
        finally:
            self._queues.remove(queue)

    def _hand_out(self, event: Event) -> None:
        if isinstance(event, StatusEvent):
            self.status = event
        for queue in self._queues:
            with suppress(asyncio.QueueFull):
                queue.put_nowait(event)
