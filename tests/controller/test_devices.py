"""Pins and readers, against gpiozero's mock pins and the kernel's events in a named pipe."""

import os
import struct
import time

import evdev
import gpiozero
import pytest
from evdev import ecodes
from evdev.eventio import EventIO
from gpiozero.pins.mock import MockFactory

from rtverify import RtverifyError
from rtverify.common.addresses import Trust
from rtverify.controller.locks import Lock, make_driver
from rtverify.controller.readers import Readers, Typing
from rtverify.store.door_settings import ControllerSettings
from tests.rig import until


@pytest.fixture
def pins(monkeypatch):
    monkeypatch.setattr(gpiozero.Device, "pin_factory", factory := MockFactory())
    yield factory
    factory.reset()


@pytest.mark.parametrize("active_low", [False, True])
def test_a_pin_gives_one_pulse_of_its_length_and_none_for_a_stale_accept(pins, active_low):
    settings = ControllerSettings(unlock_gpio=17, active_low=active_low)
    lock, pin = Lock(make_driver(settings, Trust()), 0.3), pins.pin(17)
    with pytest.raises(RtverifyError, match="expired"):
        lock.unlock(time.time())
    assert pin.state == active_low
    pin.clear_states()
    lock.unlock(time.time() + 1)
    until(lambda: not lock.is_open)
    assert [change.state for change in pin.states[1:]] == [not active_low, active_low]
    assert pin.states[-1].timestamp >= 0.3


def test_a_button_is_a_tap_with_no_number(pins):
    (readers := Readers()).add_button(27)
    pins.pin(27).drive_low()
    assert readers.next(5).number == ""


def presses(keys):
    """`+` holds a key down, and `-` lets it go."""
    for key in keys.split():
        values = {"+": [1], "-": [0]}.get(key[0], [1, 2, 0])
        yield from ((f"KEY_{key.lstrip('+-')}", value) for value in values)


@pytest.mark.parametrize(
    ("keys", "numbers"),
    [
        ("0 0 1 2 ENTER KP3 KP4 KPENTER", ["0012", "34"]),
        ("4 +LEFTSHIFT A -LEFTSHIFT 3 ENTER", ["4A3"]),
        ("9 +LEFTSHIFT 8 -LEFTSHIFT 1 2 +RIGHTSHIFT 3 -RIGHTSHIFT", ["12"]),
        ("9 KPASTERISK NUMLOCK 1 7 BACKSPACE 2 ENTER ENTER", ["12", ""]),
    ],
)
def test_keys_become_numbers(keys, numbers):
    typing = Typing()
    typed = [typing.key(name, value, 100.0) for name, value in presses(keys)]
    assert [number for number in typed if number is not None] == numbers


def test_half_a_pin_is_not_left_for_the_next_visitor():
    typing = Typing()
    typed = [typing.key(*key) for key in (("KEY_9", 1, 10), ("KEY_1", 1, 20), ("KEY_ENTER", 1, 21))]
    assert typed[-1] == "1"


def test_a_reader_is_held_alone_and_opened_again_when_it_comes_back(monkeypatch, tmp_path):
    opened = []

    class Reader(EventIO):
        def __init__(self, path):
            self.path, self.fd = path, os.open(path, os.O_RDWR | os.O_NONBLOCK)

        def grab(self):
            opened.append(self)

        def read(self):
            for event in super().read():
                if event.type == ecodes.EV_MAX:
                    raise OSError(19, "No such device")
                yield event

        def close(self):
            os.close(self.fd)

    def send(kind, code, value):
        os.write(opened[-1].fd, struct.pack("llHHi", 0, 0, kind, code, value))

    monkeypatch.setattr(evdev, "InputDevice", Reader)
    os.mkfifo(tmp_path / "event-kbd")
    (readers := Readers()).add_reader(str(tmp_path / "event-kbd"))
    for count in (1, 2):
        until(lambda count=count: len(opened) == count)
        for name, value in presses("0 KP4 2 ENTER"):
            send(ecodes.EV_MSC, ecodes.MSC_SCAN, 458782)
            send(ecodes.EV_KEY, ecodes.ecodes[name], value)
        assert readers.next(5).number == "042"
        send(ecodes.EV_MAX, 0, 0)
