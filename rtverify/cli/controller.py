"""`controller`."""

from pathlib import Path

import click

from rtverify.cli.claim import connection_options, requests_option
from rtverify.cli.output import log_to_stderr, note, say
from rtverify.common.signals import exit_on_stop_signals
from rtverify.errors import RtverifyError
from rtverify.store.door_settings import DoorSettings
from rtverify.store.home import Home
from rtverify.store.settings import load_settings


@click.command()
@click.option("--door", help="Needed when there are several.")
@click.option(
    "--reader", metavar="DEVICE | -", help="A USB reader or keypad, or lines on standard input."
)
@click.option("--unlock-url", metavar="URL", help="It gets one POST for each accept.")
@click.option("--lock", "only_lock", is_flag=True, help="Only lock the door, and exit.")
@requests_option
@connection_options
def controller(
    door: str | None,
    reader: str | None,
    unlock_url: str | None,
    only_lock: bool,
    requests: str | None,
    events: str | None,
    key: Path | None,
) -> None:
    """Take cards and PINs at a door, and open its lock on an accept.

    Run it on the secure side. Options override [doors.NAME.controller] in settings.toml.

    \b
    Examples:
      rtverify controller
      rtverify controller --reader - --unlock-url "http://relay.local/relay/0?turn=on&timer=4"
    """
    from rtverify.client import Client
    from rtverify.controller.controller import Controller
    from rtverify.controller.locks import Driver, Lock, make_driver
    from rtverify.controller.readers import STANDARD_INPUT, Readers

    door, door_settings = _door(door, remote=bool(events))
    settings = door_settings.controller.overridden(reader, unlock_url)
    log_to_stderr()
    exit_on_stop_signals()
    if not (driver := make_driver(settings, door_settings.trust)):
        note("No lock is set, so nothing will open: give --unlock-url, or see docs/doors.md.")
    lock = Lock(driver or Driver(lambda: None), settings.unlock_seconds)
    if only_lock:
        if lock.is_open:
            raise RtverifyError("the door could not be locked")
        return
    readers = Readers()
    if settings.reader or (settings.button_gpio is None and not settings.unlock_for):
        readers.add_reader(settings.reader or STANDARD_INPUT)
    if settings.button_gpio is not None:
        readers.add_button(settings.button_gpio)
    with Client(
        events=events or settings.events,
        requests=requests or settings.requests,
        key=key or settings.key,
    ) as client:
        Controller(client, door, lock, say, settings.unlock_for).run(readers)


def _door(name: str | None, *, remote: bool) -> tuple[str | None, DoorSettings]:
    """On another machine there need be no settings, and only the daemon knows the doors."""
    home = Home.find()
    if remote and not home.settings.exists():
        return name, DoorSettings()
    settings = load_settings(home)
    return (door := settings.door(name)), settings.doors[door]
