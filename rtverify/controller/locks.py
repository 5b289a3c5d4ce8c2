"""What opens a lock, and the pulse for which it stays open."""

import functools
import logging
import subprocess
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from rtverify.common.addresses import Trust, without_secrets
from rtverify.controller import gpio
from rtverify.errors import RtverifyError
from rtverify.store.door_settings import ControllerSettings

CALL_SECONDS = 2.0
COMMAND_SECONDS = 10.0
RETRY_SECONDS = 2.0

log = logging.getLogger(__name__)


class Driver(NamedTuple):
    """One with no `lock` is for a device that locks again by itself."""

    unlock: Callable[[], None]
    lock: Callable[[], None] = lambda: None


def make_driver(settings: ControllerSettings, trust: Trust) -> Driver | None:
    if settings.unlock_gpio is not None:
        relay = gpio.relay(settings.unlock_gpio, active_low=settings.active_low)
        return Driver(relay.on, relay.off)
    if settings.unlock_url:
        from rtverify.common.http import Device

        device, urls = Device(CALL_SECONDS, trust), (settings.unlock_url, settings.lock_url)
        return Driver(*(functools.partial(device.post, url) for url in urls if url))
    if settings.unlock_command:
        commands = (settings.unlock_command, settings.lock_command)
        return Driver(*(functools.partial(_run, command) for command in commands if command))
    return None


def _run(command: list[str]) -> None:
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            timeout=COMMAND_SECONDS,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise RtverifyError(f"cannot run {command[0]}: {error.strerror}") from error
    except subprocess.TimeoutExpired:
        raise RtverifyError(f"{command[0]} took over {COMMAND_SECONDS:.0f} s") from None
    if done.returncode:
        last = without_secrets(done.stderr.strip().rpartition("\n")[2])
        raise RtverifyError(f"{command[0]} exited with {done.returncode}: {last}".rstrip(": "))


class Lock:
    """It locks again on a thread of its own, whatever the controller is doing by then.

    Locking is tried until it works. Unlocking is tried once, since a late one would be for nobody.
    """

    def __init__(self, driver: Driver, pulse_seconds: float) -> None:
        self._driver, self._pulse_seconds = driver, pulse_seconds
        self._changed = threading.Condition()
        self._lock_at: float | None = 0.0  # a killed controller may have left it open
        self._pulse_ends_at = 0.0
        self._lock_if_due()
        threading.Thread(target=self._watch, daemon=True).start()

    @property
    def is_open(self) -> bool:
        return self._lock_at is not None

    @property
    def is_pulsing(self) -> bool:
        """Whether it is open on purpose."""
        return self._lock_at == self._pulse_ends_at > 0

    def unlock(self, expires: float) -> None:
        """Raises `RtverifyError` if it fails, or if Unix time is past `expires` by its turn."""
        with self._changed:
            if time.time() >= expires:
                raise RtverifyError("the accept expired while the lock was busy")
            self._lock_at = 0.0  # a call that fails may still have worked
            self._changed.notify()
            self._driver.unlock()
            self._lock_at = self._pulse_ends_at = time.monotonic() + self._pulse_seconds

    def lock(self) -> None:
        """At once, if it is open."""
        with self._changed:
            if self.is_open:
                self._lock_at = 0.0
                self._lock_if_due()
                self._changed.notify()

    def _watch(self) -> None:
        with self._changed:
            while True:
                self._lock_if_due()
                self._changed.wait(self._lock_at and self._lock_at - time.monotonic())

    def _lock_if_due(self) -> None:
        if self._lock_at is not None and time.monotonic() >= self._lock_at:
            try:
                self._driver.lock()
                self._lock_at = None
            except RtverifyError as error:
                log.error("the door may be unlocked: %s", error)
                self._lock_at = time.monotonic() + RETRY_SECONDS
