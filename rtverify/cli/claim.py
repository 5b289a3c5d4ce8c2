"""`claim`."""

import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import click

from rtverify.cli.output import REJECT, json_option, note, say, say_json
from rtverify.errors import RtverifyError
from rtverify.verify.outcome import describe

F = TypeVar("F", bound=Callable[..., Any])

requests_option = click.option(
    "--requests", metavar="ENDPOINT", help="[default: the site's own socket]"
)


def connection_options(command: F) -> F:
    key = click.option(
        "--key", type=click.Path(path_type=Path), help="For TCP: a file from `rtverify keys add`."
    )
    events = click.option("--events", metavar="ENDPOINT", help="[default: the site's own socket]")
    return events(key(command))


@click.command()
@click.argument("name", required=False)
@click.option("--door", help="Needed when there are several.")
@requests_option
@connection_options
@json_option
def claim(
    name: str | None,
    door: str | None,
    requests: str | None,
    events: str | None,
    key: Path | None,
    as_json: bool,
) -> None:
    """Ask the daemon to verify somebody now, and show how it goes.

    NAME may be left out at a door that takes anyone. Exits with 0 for accept, 1 for reject and 2
    for an error.

    \b
    Example:
      rtverify claim alice
    """
    from rtverify.cli.evidence import gauge
    from rtverify.client import Client
    from rtverify.common.names import clean_name

    with Client(events=events, requests=requests, key=key) as client:
        attempt = client.claim(None if name is None else clean_name(name), door, prompts=2)
        try:
            note(f"Say: {' '.join(attempt.prompt)}" if attempt.prompt else "Speak now.")
            decision = client.decision(
                attempt,
                lambda event: note(gauge(event)),
                lambda event: note(f"Once more. Say: {' '.join(event.prompt)}"),
            )
        except KeyboardInterrupt:
            with suppress(RtverifyError):
                client.cancel(attempt)
            raise
    if as_json:
        say_json(decision)
    else:
        who = f"{decision.speaker}: " if name is None and decision.accepted else ""
        say(who + describe(decision.reason, decision.llr, decision.decided_at))
    if not decision.accepted:
        sys.exit(REJECT)
