"""`web` and `logins`."""

import sys

import click
import msgspec

from rtverify.cli.output import json_option, log_to_stderr, note, say, say_json, say_table
from rtverify.common.signals import exit_on_stop_signals
from rtverify.errors import require_extra
from rtverify.store.home import Home
from rtverify.store.settings import load_settings

WEB_MODULES = ("starlette", "uvicorn", "argon2", "jinja2", "segno")


def prepare_to_serve() -> None:
    require_extra("web", *WEB_MODULES)
    log_to_stderr()
    # The server stops on these, and then raises them again. The site must still be closed.
    exit_on_stop_signals()


@click.command()
@click.option(
    "--listen", metavar="HOST:PORT", help="Any but loopback gets TLS.  [default: 127.0.0.1:8750]"
)
def web(listen: str | None) -> None:
    """Serve the pages for invitations, operators and kiosks.

    Run it beside the daemon. It reads [web] in the site's settings.toml.

    \b
    Examples:
      rtverify logins add sam
      rtverify web --listen 0.0.0.0:8750
    """
    prepare_to_serve()
    from rtverify.site.site import Site
    from rtverify.web import server

    settings = load_settings(Home.find())
    if listen:
        settings = msgspec.structs.replace(
            settings, web=msgspec.structs.replace(settings.web, listen=listen)
        )
    with Site(settings=settings) as site, server.opened(site) as house:
        if not any(login.role == "operator" for login in house.logins.all()):
            note("Nobody can sign in yet: run rtverify logins add NAME.")
        server.serve(house)


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def logins(context: click.Context, as_json: bool) -> None:
    """List, add and remove the web's operators, kiosks and API tokens.

    \b
    Examples:
      rtverify logins add sam
      rtverify logins add tablet --kiosk --door front
      rtverify logins add home-assistant --api
    """
    if context.invoked_subcommand:
        return
    from rtverify.store.keys import Keys

    with Keys(Home.find()) as keys:
        listed = keys.logins.all()
    if as_json:
        say_json([{"name": each.name, "role": each.role, "door": each.door} for each in listed])
    else:
        say_table(
            ("Name", "Role", "Door"),
            [(each.name, each.role, each.door or "any") for each in listed],
        )


@logins.command()
@click.argument("name")
@click.option("--kiosk", "role", flag_value="kiosk", help="Print a link for a door's tablet.")
@click.option("--api", "role", flag_value="api", help="Print a token that can start claims.")
@click.option("--door", help="The only door that the token is for.")
def add(name: str, role: str | None, door: str | None) -> None:
    """Add an operator, or set their password. It is asked for, or read from standard input."""
    require_extra("web", *WEB_MODULES)
    from rtverify.store.keys import Keys
    from rtverify.web.address import kiosk_link, pages_url
    from rtverify.web.passwords import hashed

    home = Home.find()
    settings = load_settings(home)
    with Keys(home) as keys:
        if role == "kiosk":
            url = pages_url(home, settings.web)
            say(kiosk_link(url, keys.logins.add_token(name, "kiosk", settings.door(door))))
        elif role == "api":
            say(keys.logins.add_token(name, "api", door and settings.door(door)))
        elif door:
            raise click.UsageError("--door goes with --kiosk or --api: an operator has every door")
        else:
            keys.logins.set_operator(name, hashed(_password()))
    note("That is the only copy." if role else "They can now sign in to rtverify web.")


@logins.command()
@click.argument("name")
def remove(name: str) -> None:
    """Shut an operator or a token out, at once."""
    from rtverify.store.keys import Keys

    with Keys(Home.find()) as keys:
        keys.logins.remove(name)
    say(f"Removed {name}.")


def _password() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    return sys.stdin.readline().rstrip("\r\n")
