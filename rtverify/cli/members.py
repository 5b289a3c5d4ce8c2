"""`members`."""

from datetime import date

import click

from rtverify.cli.output import json_option, note, say, say_json, say_table
from rtverify.store.home import Home
from rtverify.store.roster import Person, Roster


def _access(person: Person) -> str:
    if person.guest or person.disabled:
        return "never" if person.guest else "disabled"
    doors = "all doors" if person.doors is None else ", ".join(person.doors)
    if person.expires and person.expires < date.today():
        return f"expired on {person.expires}"
    return f"{doors} until {person.expires}" if person.expires else doors


def _row(person: Person) -> tuple[str, ...]:
    kind, digits = "guest" if person.guest else "member", "yes" if person.digits else "no"
    return (
        person.name,
        kind,
        f"{person.speech_seconds:.0f} s",
        digits,
        str(person.enrolled),
        _access(person),
    )


HEADER = ("Name", "Kind", "Speech", "Digits", "Enrolled", "Access")


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def members(context: click.Context, as_json: bool) -> None:
    """List, show, limit or remove people.

    Changes take effect at once, even in mid-attempt.

    \b
    Examples:
      rtverify members
      rtverify members set alice --expires 2030-06-30 --door front
      rtverify members remove alice
    """
    if not context.invoked_subcommand:
        context.invoke(list_, as_json=as_json)


@members.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List members and guests."""
    with Roster(Home.find()) as roster:
        people = roster.people()
    if as_json:
        say_json(people)
    else:
        say_table(HEADER, [_row(person) for person in people])


@members.command()
@click.argument("name")
@json_option
def show(name: str, as_json: bool) -> None:
    """Show one person."""
    with Roster(Home.find()) as roster:
        person = roster.get(name)
    if as_json:
        say_json(person)
    else:
        for heading, value in zip(HEADER, _row(person), strict=True):
            say(f"{heading + ':':10}{value}")


@members.command()
@click.argument("name")
def remove(name: str) -> None:
    """Erase a person and all that came from their voice."""
    with Roster(Home.find()) as roster:
        person = roster.get(name)
        if roster.remove(name):
            note("The site's refinement had learnt from their voice, so it was dropped too.")
    say(f"Removed {person.name}. Backups made before now still hold their voice.")


def _change(name: str, **fields: object) -> None:
    with Roster(Home.find()) as roster:
        person = roster.change(name, **fields)
    say(f"{person.name}: {_access(person)}")


@members.command()
@click.argument("name")
def disable(name: str) -> None:
    """Shut a member out, and keep their voiceprint."""
    _change(name, disabled=True)


@members.command()
@click.argument("name")
def enable(name: str) -> None:
    """Let a disabled member in again."""
    _change(name, disabled=False)


@members.command("set")
@click.argument("name")
@click.option("--expires", metavar="YYYY-MM-DD|never", help="Their last day.")
@click.option(
    "--door", "doors", multiple=True, help="A door that they may use. Repeat it for more."
)
@click.option("--all-doors", is_flag=True, help="Lift the limit to certain doors.")
@click.option("--guest/--member", default=None, help="Make them a guest, or a member.")
def set_(
    name: str, expires: str | None, doors: tuple[str, ...], all_doors: bool, guest: bool | None
) -> None:
    """Give a member an expiry date or a list of doors."""
    from rtverify.store.settings import load_settings

    fields: dict[str, object] = {} if guest is None else {"guest": guest}
    if expires is not None:
        try:
            fields["expires"] = None if expires.lower() == "never" else date.fromisoformat(expires)
        except ValueError:
            raise click.BadParameter(
                f"{expires!r} is not YYYY-MM-DD or never", param_hint="--expires"
            ) from None
    if doors and all_doors:
        raise click.UsageError("give --door or --all-doors, not both")
    if doors or all_doors:
        fields["doors"] = tuple(map(load_settings(Home.find()).door, doors)) or None
    if not fields:
        raise click.UsageError("say what to change")
    _change(name, **fields)
