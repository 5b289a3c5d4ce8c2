"""Reading a text file line by line, with errors that give the line."""

import sys
from collections.abc import Iterator
from pathlib import Path

from rtverify.errors import RtverifyError


def numbered_lines(path: Path, longest: int = 1 << 14) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, stripped, with its number. The path `-` is standard input."""
    source = sys.stdin.fileno() if str(path) == "-" else path
    with open(source, encoding="utf-8-sig", closefd=source is path) as file:
        try:
            for number, line in enumerate(iter(lambda: file.readline(longest + 1), ""), 1):
                if len(line) > longest:
                    raise line_error(path, number, f"it is longer than {longest} characters")
                if line := line.strip("\r\n "):
                    yield number, line
        except UnicodeDecodeError as error:
            raise RtverifyError(f"{path} is not UTF-8 text: save it as UTF-8") from error


def line_error(path: Path, number: int, problem: str) -> RtverifyError:
    return RtverifyError(f"{path}, line {number}: {problem}")


def some(names: list[str]) -> str:
    """The first few of `names`, for a message."""
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
