"""What every request must pass, and what every response carries."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from rtverify.web.address import Address

API = "/api/"
"""Its routes take a token and never a cookie, so another site cannot make a browser use them."""

HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self';"
    " img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none';"
    " frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Permissions-Policy": "microphone=(self), camera=()",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """With a `proxy`, only that is served. It must pass on Host, and add X-Forwarded-For."""

    def __init__(self, app: ASGIApp, address: Address, proxy: str | None) -> None:
        self._app, self._address, self._proxy = app, address, proxy

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        app = self._app
        if scope["type"] != "lifespan" and (problem := self._problem(scope)):
            app = PlainTextResponse(problem, 403) if scope["type"] == "http" else WebSocketClose()
        await app(scope, receive, send_with_headers)

    def _problem(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        if self._proxy:
            if scope["client"][0] != self._proxy:
                return "These pages are served only through their proxy."
            forwarded = ",".join(headers.getlist("x-forwarded-for")).rpartition(",")[2].strip()
            scope["client"] = (forwarded or self._proxy, 0)
        if not self._address.answers_to(host := headers.get("host", "")):
            return "These pages are not served under that name. Set url under [web]."
        if scope.get("method") in ("GET", "HEAD") or scope["path"].startswith(API):
            return None
        scheme = self._address.url.partition(":")[0]
        if headers.get("origin") not in (f"{scheme}://{host}", self._address.url):
            return "That request did not come from these pages."
        return None
