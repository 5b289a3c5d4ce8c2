"""The signals that end a service."""

import signal
import sys
from typing import NoReturn


def stop_signals() -> list[signal.Signals]:
    """Under nohup, a hang-up is not one."""
    numbers = [signal.SIGTERM, signal.SIGINT, signal.SIGQUIT]
    return numbers + [signal.SIGHUP] * (signal.getsignal(signal.SIGHUP) != signal.SIG_IGN)


def exit_on_stop_signals() -> None:
    """With 0, and by way of every `finally`, which a second signal does not cut short."""

    def leave(*_: object) -> NoReturn:
        for number in stop_signals():
            signal.signal(number, lambda *_: None)
        sys.exit(0)

    for number in stop_signals():
        signal.signal(number, leave)
