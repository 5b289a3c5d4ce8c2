"""`waits`."""

import time

import click

from rtverify.cli.output import json_option, say, say_json, say_table
from rtverify.common.names import name_key
from rtverify.errors import RtverifyError
from rtverify.store.audit import Audit
from rtverify.store.changes import record_change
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
        counter = Lockouts(audit)
        runs = [
            r
            for r in counter.runs(time.time())
            if name is None or name_key(r.name) == name_key(name)
        ]
        if name is not None and not runs:
            raise RtverifyError(f"no member or door named {name!r} has any failures")
        for run in runs:
            person, door = (run.name, None) if run.kind == "speaker" else ("", run.name)
            record_change(Home.find(), "wait_cleared", person=person, detail=door)
            counter.clear(run.kind, run.name)
            say(f"Cleared the {run.kind} {run.name}.")
