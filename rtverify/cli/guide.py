"""The screen of a guided enrolment."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.text import Text

METER_WIDTH = 30
QUIETEST_DB = -60
LOUD_DB = -9


class TerminalScreen:
    def __init__(self, live: Live) -> None:
        self._live = live

    def ask(self, text: str, digits: str = "") -> None:
        self._live.console.print(Text(" ".join([text, *digits]), "bold"))

    def tell(self, text: str) -> None:
        self._live.console.print(Text(text))

    def meter(self, level_db: float, done: float) -> None:
        filled = round(METER_WIDTH * min(1, max(0, 1 - level_db / QUIETEST_DB)))
        bar = Text("#" * filled, "red" if level_db > LOUD_DB else "green")
        rest = "." * (METER_WIDTH - filled)
        self._live.update(Text.assemble("level [", bar, rest, f"]  {done:4.0%} done"), refresh=True)


@contextmanager
def terminal_screen() -> Iterator[TerminalScreen]:
    with Live(console=Console(stderr=True), auto_refresh=False, transient=True) as live:
        yield TerminalScreen(live)
