"""Where the pages are served, and under which names. Loads no web framework."""

import ipaddress
import socket
from typing import NamedTuple
from urllib.parse import urlsplit

from rtverify.errors import RtverifyError
from rtverify.store import locks
from rtverify.store.home import Home
from rtverify.store.settings import Web


class Address(NamedTuple):
    """`url` is where people reach it. It has `tls` unless it is local or behind a proxy."""

    host: str
    port: int
    url: str
    tls: bool

    @classmethod
    def of(cls, settings: Web) -> "Address":
        host, _, port = settings.listen.rpartition(":")
        if not (host := host.strip("[]")) or not port.isdecimal() or not 0 < int(port) < 1 << 16:
            raise RtverifyError(
                f"listen is HOST:PORT, such as 0.0.0.0:8750, not {settings.listen!r}"
            )
        if bool(settings.cert_file) != bool(settings.key_file):
            raise RtverifyError("give cert_file and key_file together under [web]")
        if settings.proxy and not (_number(settings.proxy) and settings.url):
            raise RtverifyError(
                "under [web], proxy is an IP address, and needs the url that it serves"
            )
        tls = bool(settings.cert_file) or not (_is_loopback(host) or settings.proxy)
        url = settings.url or f"{'https' if tls else 'http'}://{_reachable(host)}:{port}"
        parts = urlsplit(url := url.rstrip("/"))
        if not parts.hostname or url != f"{parts.scheme}://{parts.netloc}".rpartition("@")[2]:
            raise RtverifyError("under [web], url is like https://door.example.org, with no path")
        if parts.scheme != "https" and (tls or settings.proxy or not _is_loopback(parts.hostname)):
            raise RtverifyError("under [web], url must begin with https://")
        return cls(host, int(port), url, tls)

    @property
    def names(self) -> set[str]:
        here = socket.gethostname().lower()
        return {
            "localhost",
            here,
            f"{here}.local",
            self.host.lower(),
            str(urlsplit(self.url).hostname),
        }

    def answers_to(self, host_header: str) -> bool:
        """DNS rebinding needs a name of the attacker's own. A number cannot be rebound."""
        try:
            name = urlsplit(f"//{host_header}").hostname or ""
        except ValueError:
            return False
        return name in self.names or _number(name) is not None


def pages_url(home: Home, settings: Web) -> str:
    """That of the running server, if there is one, which may have been given another."""
    return locks.holder(home, locks.WEB) or Address.of(settings).url


def invitation_link(url: str, token: str) -> str:
    return f"{url}/join/{token}"


def kiosk_link(url: str, token: str) -> str:
    return f"{url}/kiosk/{token}"


def is_loopback_url(url: str) -> bool:
    return _is_loopback(urlsplit(url).hostname or "")


def _number(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _is_loopback(host: str) -> bool:
    return host == "localhost" or bool((number := _number(host)) and number.is_loopback)


def _reachable(host: str) -> str:
    """For every address, the one by which this machine would reach others."""
    if (number := _number(host)) and number.is_unspecified:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
            # It sends nothing, and the address is one that is kept for documentation.
            has_route = probe.connect_ex(("192.0.2.1", 9)) == 0
            return probe.getsockname()[0] if has_route else socket.gethostname()
    return f"[{host}]" if ":" in host else host
