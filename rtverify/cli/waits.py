"""`waits`."""

import time

import click

from rtverify.cli.output import json_option, say, say_json, say_table
from rtverify.store.audit import Audit
from rtverify.store.home import Home
from rtverify.store.lockout import Lockouts, Run

_WHOSE = {
    "speaker": "the speaker",
    "door": "the door",
    "anyone": "the claims with no name at",
    "cards": "the unknown cards at",
}


def _row(run: Run) -> tuple[str, ...]:
    wait = "locked until cleared" if run.locked else f"{run.wait_seconds:.0f} s"
    return run.name, run.kind, str(run.failures), wait


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def waits(context: click.Context, as_json: bool) -> None:
    """Show or clear the waits and locks that follow repeated failures.

    \b
    Examples:
      rtverify waits
      rtverify waits clear alice
    """
    if context.invoked_subcommand:
        return
    with Audit(Home.find()) as audit:
        runs = Lockouts(audit).runs(time.time())
    if as_json:
        say_json(runs)
    else:
        say_table(("Name", "Kind", "Failures", "Wait"), list(map(_row, runs)))


@waits.command()
@click.argument("name", required=False)
def clear(name: str | None) -> None:
    """Forget the failures of a member or a door; with no name, all of them."""
    with Audit(Home.find()) as audit:
        for run in Lockouts(audit).pardon(name, time.time()):
            say(f"Cleared {_WHOSE[run.kind]} {run.name}.")
