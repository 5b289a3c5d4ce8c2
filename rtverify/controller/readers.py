"""Where taps come from: a USB reader or keypad, lines of text, or a button."""

import logging
import queue
import sys
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from rtverify.controller import gpio
from rtverify.errors import RtverifyError

STANDARD_INPUT = "-"
LONGEST_NUMBER = 200
TYPING_SECONDS = 5.0
"""Keys that are left this long without an Enter are forgotten."""

RETRY_SECONDS = 1.0

_PRESSED = 1
_SHIFTS = {"LEFTSHIFT", "RIGHTSHIFT"}
_ENTERS = {"ENTER", "TAB", "#"}
_CLEARS = {"ESC", "ASTERISK", "*", "DELETE"}
_SHIFTED = {"3": "#", "8": "*"}  # the two keys of a door's keypad that are not digits

log = logging.getLogger(__name__)


class Tap(NamedTuple):
    """A card's number or a PIN, or nothing for the button. `at` is on the monotonic clock."""

    number: str
    at: float


class Typing:
    """Keys, by Linux's names for them, become numbers. They are read as on a US keyboard."""

    def __init__(self) -> None:
        self._typed, self._typed_at, self._shifted = "", 0.0, False

    def key(self, name: str, value: int, now: float) -> str | None:
        """`value` is 1 for a press, 0 for a release and 2 for a repeat. Enter gives the number."""
        name = name.removeprefix("KEY_").removeprefix("KP")
        if name in _SHIFTS:
            self._shifted = bool(value)
        if value != _PRESSED:
            return None
        name = _SHIFTED.get(name, name) if self._shifted else name
        typed = self._typed if now - self._typed_at < TYPING_SECONDS else ""
        self._typed, self._typed_at = typed, now
        if name in _ENTERS or name in _CLEARS:
            self._typed = ""
        elif name == "BACKSPACE":
            self._typed = typed[:-1]
        elif len(name) == 1:
            self._typed = (typed + name)[:LONGEST_NUMBER]
        return typed if name in _ENTERS else None


class Readers:
    """Each is read on a thread of its own, so that a tap is dated when it is made."""

    def __init__(self) -> None:
        self._taps: queue.SimpleQueue[Tap | None] = queue.SimpleQueue()
        self._button: object = None
        self.ended = False

    def add_reader(self, name: str) -> None:
        """`name` is `-`, or a device in /dev/input."""
        if name == STANDARD_INPUT:
            _start(self._read_lines)
            return
        try:
            keyboard = Keyboard(name)
        except OSError as error:
            raise RtverifyError(f"cannot use the reader {name}: {_advice(error)}") from error
        _start(lambda: self._read_keys(name, keyboard))

    def add_button(self, pin: int) -> None:
        self._button = gpio.button(pin, lambda: self._tap(""))

    def next(self, seconds: float) -> Tap | None:
        try:
            tap = self._taps.get(timeout=seconds)
        except queue.Empty:
            return None
        self.ended |= tap is None
        return tap

    def _tap(self, number: str) -> None:
        self._taps.put(Tap(number, time.monotonic()))

    def _read_lines(self) -> None:
        # Not `sys.stdin`, whose lock this thread would still hold when the process exits.
        with open(
            sys.stdin.fileno(), encoding="utf-8-sig", errors="replace", closefd=False
        ) as lines:
            while line := lines.readline(1 << 16):
                self._tap(line.strip()[:LONGEST_NUMBER])
        self._taps.put(None)

    def _read_keys(self, path: str, keyboard: "Keyboard | None") -> None:
        while True:
            try:
                if keyboard is None:
                    keyboard = Keyboard(path)
                    log.warning("the reader is back")
                keyboard.read(self._tap)
            except OSError as error:
                if keyboard:
                    log.error("the reader %s has gone: %s", path, error.strerror)
                keyboard = None
                time.sleep(RETRY_SECONDS)


class Keyboard:
    """It is held alone, so that nothing typed at the door reaches a console."""

    def __init__(self, path: str) -> None:
        import evdev

        self._device = evdev.InputDevice(path)
        self._device.grab()

    def read(self, on_number: Callable[[str], None]) -> None:
        """Until it fails."""
        from evdev import ecodes

        typing = Typing()
        try:
            for event in self._device.read_loop():
                if event.type == ecodes.EV_KEY and isinstance(
                    name := ecodes.KEY.get(event.code), str
                ):
                    number = typing.key(name, event.value, time.monotonic())
                    if number is not None:
                        on_number(number)
        finally:
            self._device.close()


def _start(work: Callable[[], None]) -> None:
    threading.Thread(target=work, daemon=True).start()


def _advice(error: OSError) -> str:
    if isinstance(error, PermissionError):
        return "this user must be in the group input"
    return f"{error.strerror}. Name one that ends in -event-kbd in /dev/input/by-id"
