"""Addresses on the network. Any part of one after its host may be a secret, as its password is."""

import re
from typing import NamedTuple
from urllib.parse import urlsplit

from rtverify.errors import RtverifyError

STREAM_SCHEMES = ("rtsp", "rtsps", "http", "https")
HTTP_SCHEMES = ("http", "https")

KIOSK_PREFIX = "the kiosk at "
"""Before the path of a socket of the web process, in place of an input or an output."""

_ADDRESS = re.compile(r"\s*([a-z][a-z0-9+]*:/|[^\s/]+:\S*@)", re.IGNORECASE)


class Trust(NamedTuple):
    """Which certificates to accept from a device."""

    ca_file: str | None = None
    verify_tls: bool = True


def is_address(text: str) -> bool:
    """Also one that is mistyped, so that it is never shown as the name of something else."""
    return bool(_ADDRESS.match(text))


def shown(text: str) -> str:
    """`text`, or if it is an address, no more of it than may be logged."""
    if not is_address(text):
        return text
    try:
        parts = urlsplit(text.strip())
        host, _ = parts.netloc.rpartition("@")[2], parts.port
    except ValueError:
        return "an address"
    # After a password with a slash in it, what seems to be the host is a part of that password.
    if not host or "@" in parts.path + parts.query + parts.fragment:
        return "an address"
    return f"{parts.scheme}://{host}"


def without_secrets(message: str) -> str:
    """Another program's `message`, with any address in it as it may be logged."""
    return re.sub(r"\w+://\S+", lambda found: shown(found[0]), message)


def checked(address: str, schemes: tuple[str, ...]) -> str:
    """`address` as libraries want it, or an error that does not repeat it."""
    scheme, separator, rest = address.strip().partition("://")
    if not separator or scheme.lower() not in schemes:
        raise RtverifyError(
            f"an address here begins with {' or '.join(s + '://' for s in schemes)}"
        )
    if shown(address) == "an address" or "#" in rest or not rest.isprintable():
        raise RtverifyError(
            "an address is SCHEME://USER:PASSWORD@HOST:PORT/PATH. Anywhere else in it, write @ as"
            " %40 and # as %23; and in the password, / as %2F and ? as %3F"
        )
    return f"{scheme.lower()}://{rest}"
