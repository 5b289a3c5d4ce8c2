"""`mqtt`."""

import signal
import threading

import click

from rtverify.cli.output import log_to_stderr
from rtverify.common.signals import stop_signals
from rtverify.errors import SiteError, require_extra


@click.command()
def mqtt() -> None:
    """Report decisions and health to an MQTT broker.

    Run it beside the daemon. It reads [mqtt] in the site's settings.toml.

    \b
    Example:
      rtverify mqtt
    """
    require_extra("mqtt", "paho")
    from rtverify.apps.mqtt import Bridge
    from rtverify.client import Client
    from rtverify.store.home import Home
    from rtverify.store.settings import load_settings

    home = Home.find()
    broker = load_settings(home).mqtt
    if broker is None:
        raise SiteError(f'add an [mqtt] table with host = "..." to {home.settings}')
    log_to_stderr()
    stopping = threading.Event()
    for number in stop_signals():
        signal.signal(number, lambda *_: stopping.set())
    with Client() as client:
        Bridge(broker, home).run(client, stopping)
