"""Results go to stdout and everything else to stderr, as plain text unless it is a terminal."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import click
import msgspec

REJECT = 1
ERROR = 2

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
jobs_option = click.option(
    "--jobs", type=click.IntRange(1, 1024), help="Processes to use.  [default: one a core]"
)

_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160)) if code != 10}


def say(text: str = "") -> None:
    """Print a result. Control characters in users' text cannot reach the terminal."""
    click.echo(text.translate(_CONTROLS))


def note(text: str) -> None:
    click.echo(text.translate(_CONTROLS), err=True)


def say_json(value: object) -> None:
    click.echo(msgspec.json.encode(value))


def say_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    for row in (header, *rows):
        say("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


@contextmanager
def progress() -> Iterator[Callable[[str, int, int], None]]:
    """Yield `report(stage, done, total)`: a bar on a terminal, and a line a stage elsewhere."""
    if not sys.stderr.isatty():
        seen: set[str] = set()

        def mention(stage: str, done: int, total: int) -> None:
            if stage not in seen:
                seen.add(stage)
                note(f"{stage}...")

        yield mention
        return

    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task("")

    def draw(stage: str, done: int, total: int) -> None:
        bar.start()  # not before, so that a question can be asked first
        bar.update(task, description=stage, completed=done, total=total)

    try:
        yield draw
    finally:
        bar.stop()


def log_to_stderr() -> None:
    import logging

    handler = logging.StreamHandler()
    logging.getLogger("rtverify").addHandler(handler)
    logging.getLogger("rtverify").setLevel(logging.INFO)


def agreed(question: str) -> bool:
    """Anything but yes, the end of the input included, is no."""
    click.echo(f"{question} [y/N] ", nl=False, err=True)
    answer = sys.stdin.readline()
    if not sys.stdin.isatty():
        click.echo(err=True)
    return answer.strip().lower() in ("y", "yes")
