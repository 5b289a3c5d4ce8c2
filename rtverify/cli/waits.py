"""`waits`."""

import time

import click

from rtverify.cli.output import json_option, say, say_json, say_table
from rtverify.store.audit import Audit
from rtverify.store.home import Home
from rtverify.store.lockout import Lockouts


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def waits(context: click.Context, as_json: bool) -> None:
    """Show or clear the waits that follow repeated failures.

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
        rows = [
            (run.name, run.kind, str(run.failures), f"{run.wait_seconds:.0f} s") for run in runs
        ]
        say_table(("Name", "Kind", "Failures", "Wait"), rows)


@waits.command()
@click.argument("name", required=False)
def clear(name: str | None) -> None:
    """Forget the failures of a member or a door; with no name, all of them."""
    with Audit(Home.find()) as audit:
        for run in Lockouts(audit).pardon(name, time.time()):
            say(f"Cleared the {run.kind} {run.name}.")
