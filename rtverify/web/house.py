"""What all the routes share."""

from collections.abc import Callable
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

import jinja2
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse

from rtverify.site.site import Site
from rtverify.store.audit import Audit
from rtverify.store.keys import Keys
from rtverify.store.logins import Login
from rtverify.web.address import Address
from rtverify.web.events import Events
from rtverify.web.passwords import Doorkeeper


def link(path: str, **query: object) -> str:
    """Names go in the query, where no slash or dot in one can lead elsewhere."""
    given = {key: value for key, value in query.items() if value not in (None, "")}
    return f"{path}?{urlencode(given)}" if given else path


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("rtverify.web"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals["link"] = link
_TEMPLATES.filters["when"] = lambda time: datetime.fromtimestamp(time).strftime("%Y-%m-%d %H:%M")
_TEMPLATES.filters["sentence"] = lambda text: (
    f"{text[:1].upper()}{text[1:]}" + "." * (not text.endswith((".", "?")))
)


def page(template: str, status: int = 200, **values: Any) -> HTMLResponse:
    return HTMLResponse(_TEMPLATES.get_template(f"{template}.html").render(values), status)


def notice(title: str, text: str, status: int) -> HTMLResponse:
    """A page for somebody who is not signed in."""
    return page("notice", status, title=title, text=text)


class House:
    """`after_sending` is given the name of whoever has enrolled, and may say where they go next."""

    def __init__(self, site: Site, keys: Keys, audit: Audit, address: Address) -> None:
        self.site, self.logins, self.audit, self.address = site, keys.logins, audit, address
        self.events, self.doorkeeper = Events(site.home), Doorkeeper(keys.logins)
        self.after_sending: Callable[[str], str | None] = lambda _: None

    def operator(self, connection: HTTPConnection) -> Login | None:
        """Whoever is signed in, as long as they have not since signed out or been removed."""
        login = self.logins.operator(connection.session.get("name", ""))
        return login if login and login.stamp == connection.session.get("stamp") else None
