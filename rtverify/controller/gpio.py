"""A Raspberry Pi's pins, by their GPIO numbers."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rtverify.errors import RtverifyError, require_extra

BOUNCE_SECONDS = 0.05


def relay(pin: int, *, active_low: bool) -> Any:
    """It is off from the moment that it becomes an output."""
    with _gpiozero(pin) as gpiozero:
        return gpiozero.OutputDevice(pin, active_high=not active_low, initial_value=False)


def button(pin: int, on_press: Callable[[], None]) -> Any:
    """One between the pin and ground. It works for as long as the result is kept."""
    with _gpiozero(pin) as gpiozero:
        made = gpiozero.Button(pin, bounce_time=BOUNCE_SECONDS)
        made.when_pressed = on_press
        return made


@contextmanager
def _gpiozero(pin: int) -> Iterator[Any]:
    require_extra("gpio", "gpiozero")
    import gpiozero

    try:
        with warnings.catch_warnings(action="ignore"):  # one for each driver that it lacks
            yield gpiozero
    except Exception as error:  # each driver has errors of its own
        raise RtverifyError(
            f"cannot use GPIO {pin} ({error}): it takes a Raspberry Pi, the gpio extra and the"
            " group gpio"
        ) from error
