"""`invite`, and the parts of `members` that answer what was sent."""

import sys

import click

from rtverify.cli.output import json_option, note, say, say_json
from rtverify.errors import require_extra
from rtverify.store import export
from rtverify.store.changes import logged_together
from rtverify.store.home import Home
from rtverify.store.invitations import DEFAULT_DAYS, MOST_DAYS, Purpose
from rtverify.store.settings import load_settings
from rtverify.store.store import Store


@click.command()
@click.argument("name", required=False)
@click.option("--all", "everybody", is_flag=True, help="Each newcomer with no link yet, as CSV.")
@click.option("--add", "purpose", flag_value="add", help="Add to a member's voice.")
@click.option("--replace", "purpose", flag_value="replace", help="Replace a member's voice.")
@click.option(
    "--days",
    type=click.FloatRange(0, MOST_DAYS, min_open=True),
    default=DEFAULT_DAYS,
    show_default=True,
)
@json_option
def invite(
    name: str | None, everybody: bool, purpose: Purpose | None, days: float, as_json: bool
) -> None:
    """Give a link by which somebody enrols from their phone, once.

    It needs rtverify web. They open no door until you run rtverify members approve NAME.

    \b
    Examples:
      rtverify invite alice
      rtverify invite --all > links.csv
    """
    require_extra("web", "segno")
    import segno

    from rtverify.web.address import invitation_link, is_loopback_url, pages_url

    if everybody == (name is not None):
        raise click.UsageError("give a NAME, or --all")
    home = Home.find()
    with Store(home) as store, store.transaction(write=True), logged_together(home):
        url, invitations = pages_url(home, load_settings(home).web), store.invitations
        newcomers = store.roster.newcomers() if name is None else []
        names = (
            [name]
            if name is not None
            else [p.name for p in newcomers if not invitations.of(p.name)]
        )
        links = {
            n: invitation_link(url, invitations.make(n, purpose or "new", days)) for n in names
        }
    if as_json:
        for invited, link in links.items():
            say_json({"name": invited, "link": link})
    elif name is None:
        export.write_table(("name", "link"), links.items(), sys.stdout)
    else:
        say(links[name])
        sys.stdout.flush()
        segno.make(links[name]).terminal(sys.stderr, compact=True)
    note(f"Each link works once, within {days:g} days.")
    if is_loopback_url(url):
        note("It opens only on this machine. For a phone, run rtverify web --listen 0.0.0.0:8750.")


@click.command()
@click.argument("name")
@click.option("--force", is_flag=True, help="Take speech that sounds like somebody else's.")
def approve(name: str, force: bool) -> None:
    """Enrol what somebody sent by their invitation."""
    from rtverify.enrolment import approval
    from rtverify.site.site import Site

    with Site() as site:
        done = approval.approve(site, name, force=force)
    say(f"Approved {done.person.name}: {done.person.access}.")
    for warning in done.warnings:
        note(warning)


@click.command()
@click.argument("name")
def decline(name: str) -> None:
    """End somebody's invitation, and erase anything that they sent by it."""
    with Store(Home.find()) as store:
        store.invitations.decline(name)
    say("Declined.")


COMMANDS = (approve, decline)
