"""`keys`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from rtverify.cli.output import json_option, say, say_json, say_table
from rtverify.store.home import Home

if TYPE_CHECKING:
    from rtverify.store.keys import Keys


def _open() -> "Keys":
    from rtverify.store.keys import Keys

    return Keys(Home.find())


@click.group(invoke_without_command=True)
@click.pass_context
def keys(context: click.Context) -> None:
    """Make, list and revoke the keys that TCP clients need.

    \b
    Examples:
      rtverify keys add controller controller.key --door front
      rtverify keys revoke controller
    """
    if not context.invoked_subcommand:
        context.invoke(list_)


@keys.command()
@click.argument("name")
@click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
@click.option("--listen-only", is_flag=True, help="It may hear events, and make no claims.")
@click.option(
    "--door", "doors", multiple=True, help="It may hear and claim only here. Repeat it for more."
)
def add(name: str, file: Path | None, listen_only: bool, doors: tuple[str, ...]) -> None:
    """Make a key, and write it to FILE (by default, client.key) for its holder."""
    from rtverify.store.settings import load_settings

    file, settings = file or Path("client.key"), load_settings(Home.find())
    with _open() as store:
        store.add(
            name, file, listen_only=listen_only, doors=[settings.door(door) for door in doors]
        )
    say(f"Wrote {file}. Move it to the client: it is the only copy of the secret.")


@keys.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the keys."""
    with _open() as store:
        listed = list(store.clients().values())
    if as_json:
        say_json(listed)
        return
    rows = [
        (k.name, "nowhere" if k.listen_only else ", ".join(k.doors or ["all doors"]), k.public)
        for k in listed
    ]
    say_table(("Name", "May claim at", "Public key"), rows)


@keys.command()
@click.argument("name")
def revoke(name: str) -> None:
    """Stop a key working, at once."""
    with _open() as store:
        store.revoke(name)
    say(f"Revoked {name}.")
