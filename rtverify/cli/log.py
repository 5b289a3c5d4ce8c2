"""`log`."""

import sys
from datetime import datetime

import click

from rtverify.cli.output import json_option, say, say_json
from rtverify.store import export
from rtverify.store.audit import Audit
from rtverify.store.explaining import explanation
from rtverify.store.home import Home
from rtverify.store.retention import unix_time

WHEN = click.DateTime(["%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M:%S"])


@click.command()
@click.option("--speaker", metavar="NAME")
@click.option("--door")
@click.option(
    "--search", metavar="TEXT", help="In the name, the reason, the detail or who it was by."
)
@click.option(
    "--decision", type=click.Choice(["accept", "reject", "refused", "change"], case_sensitive=False)
)
@click.option("--since", type=WHEN, metavar="DATE", help="YYYY-MM-DD [HH:MM], in local time.")
@click.option("--until", type=WHEN, metavar="DATE", help="Up to, and not including.")
@click.option("--last", type=click.IntRange(1, 10**9), metavar="N", help="Only the latest N.")
@click.option("--why", is_flag=True, help="Under each reject or refusal, say what would help.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, for a spreadsheet.")
@json_option
def log(
    speaker: str | None,
    door: str | None,
    search: str | None,
    decision: str | None,
    since: datetime | None,
    until: datetime | None,
    last: int | None,
    why: bool,
    as_csv: bool,
    as_json: bool,
) -> None:
    """Show the audit log: who was let in or turned away, and who changed what.

    \b
    Examples:
      rtverify log --speaker alice --last 5
      rtverify log --since 2030-01-01 --csv > door.csv
    """
    from rtverify.common.names import clean_name

    if as_csv and as_json:
        raise click.UsageError("give --csv or --json, not both")
    start, end = (unix_time(when) if when else None for when in (since, until))
    speaker, door = (name and clean_name(name) for name in (speaker, door))
    with Audit(Home.find()) as audit:
        entries = audit.entries(
            speaker=speaker,
            door=door,
            decision=decision,
            since=start,
            until=end,
            text=search,
            last=last,
        )
        if as_csv:
            export.write_csv(entries, sys.stdout)
            return
        for entry in entries:
            if as_json:
                say_json(entry)
            else:
                say(export.sentence(entry))
                if why and (explained := explanation(entry)):
                    say(f"    {explained.help}")
