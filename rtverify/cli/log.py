"""`log`."""

import csv
import sys
from datetime import datetime

import click
import msgspec

from rtverify.cli.evidence import verdict
from rtverify.cli.output import json_option, say, say_json
from rtverify.store.audit import Audit, Entry
from rtverify.store.home import Home

WHEN = click.DateTime(["%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M:%S"])


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value


def _sentence(entry: Entry) -> str:
    by = f", by {entry.by}" if entry.by else ""
    if entry.decision == "change":
        what = ": ".join(filter(None, (entry.speaker, entry.reason, entry.detail)))
        return what + by
    if entry.decided_at is None:
        outcome = f"{entry.decision} ({entry.reason})"
    else:
        outcome = verdict(entry.reason, entry.llr, entry.decided_at)
    return f"{entry.door}  {entry.speaker}: {outcome}{by}"


@click.command()
@click.option("--speaker", metavar="NAME")
@click.option("--door")
@click.option(
    "--decision", type=click.Choice(["accept", "reject", "refused", "change"], case_sensitive=False)
)
@click.option("--since", type=WHEN, metavar="DATE", help="YYYY-MM-DD [HH:MM], in local time.")
@click.option("--until", type=WHEN, metavar="DATE", help="Up to, and not including.")
@click.option("--last", type=click.IntRange(1, 10**9), metavar="N", help="Only the latest N.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, for a spreadsheet.")
@json_option
def log(
    speaker: str | None,
    door: str | None,
    decision: str | None,
    since: datetime | None,
    until: datetime | None,
    last: int | None,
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
    start, end = (
        max(when, datetime(1971, 1, 1)).timestamp() if when else None for when in (since, until)
    )
    table = csv.writer(sys.stdout)
    with Audit(Home.find()) as audit:
        if as_csv:
            table.writerow(Entry.__struct_fields__)
        speaker, door = (name and clean_name(name) for name in (speaker, door))
        for entry in audit.entries(
            speaker=speaker, door=door, decision=decision, since=start, until=end, last=last
        ):
            if as_json:
                say_json(entry)
                continue
            when = datetime.fromtimestamp(entry.time).astimezone().isoformat(" ", "seconds")
            if as_csv:
                table.writerow([when, *map(_cell, msgspec.structs.astuple(entry)[1:])])
            else:
                say(f"{when}  {_sentence(entry)}")
