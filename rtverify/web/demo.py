"""A temporary site whose one door is a browser, at which a newcomer tries their own voice."""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from rtverify.enrolment.approval import approve
from rtverify.site.site import Site
from rtverify.web.address import invitation_link, kiosk_link
from rtverify.web.house import House
from rtverify.web.passwords import hashed
from rtverify.web.server import opened

MEMBER, OPERATOR = "Visitor", "demo"
FALSE_ACCEPT = 0.01
"""A site of one voice is very strict at the default rate."""


class Demo(NamedTuple):
    house: House
    link: str
    password: str


@contextmanager
def demo_site() -> Iterator[Demo]:
    """Its daemon is running. Serve its `house`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="rtverify-") as home:
        Path(home, "settings.toml").write_text(
            f'false_accept = {FALSE_ACCEPT}\n[web]\nlisten = "127.0.0.1:{port}"\n'
            '[doors.front]\ninput = "kiosk"\nanyone = true\n'
        )
        with Site(home, create=True) as site, opened(site) as house:
            url, password = house.address.url, secrets.token_urlsafe(9)
            house.logins.set_operator(OPERATOR, hashed(password))
            door = kiosk_link(url, house.logins.add_token("door", "kiosk", "front"))

            def let_in(name: str) -> str:
                approve(site, name)
                return door

            house.after_sending = let_in
            command = [sys.executable, "-P", "-m", "rtverify", "serve"]
            environment = {**os.environ, "RTVERIFY_HOME": home}
            with subprocess.Popen(command, stderr=subprocess.DEVNULL, env=environment) as daemon:
                try:
                    yield Demo(
                        house, invitation_link(url, site.store.invitations.make(MEMBER)), password
                    )
                finally:
                    daemon.terminate()
