"""The parts of `members` that say who gets in, where and when."""

import sys
from pathlib import Path

import click

from rtverify.cli.output import json_option, note, say, say_json
from rtverify.errors import RtverifyError
from rtverify.store.access import typed_access
from rtverify.store.cards import Kind
from rtverify.store.home import Home
from rtverify.store.settings import load_settings
from rtverify.store.store import Store


def _change(name: str, **fields: object) -> None:
    with Store(Home.find()) as store:
        person = store.roster.change(name, **fields)
    say(f"{person.name}: {person.access}")


@click.command()
@click.argument("name")
def disable(name: str) -> None:
    """Shut a member out, and keep their voiceprint."""
    _change(name, disabled=True)


@click.command()
@click.argument("name")
def enable(name: str) -> None:
    """Let a disabled member in again."""
    _change(name, disabled=False)


@click.command("set")
@click.argument("name")
@click.option("--expires", metavar="YYYY-MM-DD|never", help="Their last day.")
@click.option(
    "--door", "doors", multiple=True, help="A door that they may use. Repeat it for more."
)
@click.option("--all-doors", is_flag=True, help="Lift the limit to certain doors.")
@click.option("--guest/--member", default=None, help="Make them a guest, or a member.")
@click.option(
    "--hours",
    multiple=True,
    metavar="SPAN|always",
    help='Such as "Mon-Fri 08:00-18:00". Repeat it for more.',
)
@click.option(
    "--card",
    "cards",
    multiple=True,
    metavar="NUMBER|-|none",
    help="In place of their cards. Repeat it for more. With -, tap it or type it.",
)
@click.option(
    "--pin", "pins", multiple=True, metavar="DIGITS|-|none", help="As --card, for a keypad."
)
def set_(
    name: str,
    expires: str | None,
    doors: tuple[str, ...],
    all_doors: bool,
    guest: bool | None,
    hours: tuple[str, ...],
    cards: tuple[str, ...],
    pins: tuple[str, ...],
) -> None:
    """Give a member cards, a PIN, weekly hours, an expiry date or a list of doors."""
    if doors and all_doors:
        raise click.UsageError("give --door or --all-doors, not both")
    access = typed_access(
        load_settings(Home.find()),
        expires=expires,
        doors=doors if doors or all_doors else None,
        hours=hours,
        cards=[_read_number("card") if number == "-" else number for number in cards],
        pins=[_read_number("pin") if number == "-" else number for number in pins],
    )
    if guest is not None:
        access.limits["guest"] = guest
    if not any(access):
        raise click.UsageError("say what to change")
    with Store(Home.find()) as store:
        person = store.change_member(name, *access)
        held = ", ".join(map(str, store.cards.of(name)))
    say(f"{person.name}: {person.access}" + (f", with {held}" if held else ""))


def _read_number(kind: Kind) -> str:
    """A number that is read from the input stays out of the shell's history."""
    if sys.stdin.isatty():
        return str(click.prompt(f"Tap or type the {kind}", hide_input=True, err=True))
    return sys.stdin.readline()


@click.command()
@click.argument("name")
@click.argument("new_name")
def rename(name: str, new_name: str) -> None:
    """Give somebody another name. Their voice, cards and limits stay."""
    with Store(Home.find()) as store:
        say(f"Renamed to {store.roster.rename(name, new_name).name}.")


@click.command("import")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@json_option
def import_(file: Path, as_json: bool) -> None:
    """List people, with their cards and limits, from a spreadsheet.

    It is CSV or a workbook, with the headings name and any of card, pin, doors, hours and expires.
    """
    from rtverify.store.sheet import MAX_BYTES, import_people

    with Store(Home.find()) as store, file.open("rb") as sheet:
        try:
            done = import_people(store, load_settings(store.home), sheet.read(MAX_BYTES + 1))
        except RtverifyError as error:
            raise RtverifyError(f"nothing was imported from {file}: {error}") from error
    if as_json:
        say_json(done)
        return
    say(f"Listed {len(done.new)} new people, and updated {len(done.changed)}.")
    for remark in done.notes + ["To make their links, run rtverify invite --all."] * bool(done.new):
        note(remark)


COMMANDS = (disable, enable, set_, rename, import_)
