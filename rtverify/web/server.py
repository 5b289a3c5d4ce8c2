"""Putting the routes together, and serving them."""

import logging
import os
import secrets
import socket
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.sessions import SessionMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from rtverify.errors import RtverifyError
from rtverify.site.site import Site
from rtverify.store import locks
from rtverify.store.audit import Audit
from rtverify.store.keys import Keys
from rtverify.web import api, doors, joining, kiosk, members, visits
from rtverify.web import log as log_pages
from rtverify.web.address import Address
from rtverify.web.certificate import ensure_certificate
from rtverify.web.guard import Guard
from rtverify.web.house import House, notice

SESSION_SECONDS = 12 * 3600
MOST_CONNECTIONS = 200
MOST_MESSAGE_BYTES = 64 << 10
PING_SECONDS = 5.0

log = logging.getLogger(__name__)


@contextmanager
def opened(site: Site) -> Iterator[House]:
    address = Address.of(site.settings.web)
    with (
        locks.holding(site.home, locks.WEB, address.url),
        Keys(site.home) as keys,
        Audit(site.home) as audit,
    ):
        yield House(site, keys, audit, address)


def application(house: House) -> Starlette:
    @asynccontextmanager
    async def lifespan(_: ASGIApp) -> AsyncIterator[None]:
        with house.events.running():
            yield

    def failed(_: Request, error: Exception) -> Response:
        log.error("%s", error)
        return notice("The site cannot be read", "The operator can see why in its messages.", 503)

    is_secure = house.address.url.startswith("https:")
    parts = (visits, doors, members, log_pages, joining, kiosk, api)
    return Starlette(
        routes=[
            *(route for part in parts for route in part.routes(house)),
            Mount("/static", StaticFiles(packages=[("rtverify.web", "static")])),
        ],
        middleware=[
            Middleware(Guard, house.address, house.site.settings.web.proxy),
            Middleware(
                SessionMiddleware,
                secrets.token_hex(
                    32
                ),  # so a restart signs everybody out, and there is none to steal
                session_cookie="__Host-rtverify" if is_secure else "rtverify",
                max_age=SESSION_SECONDS,
                same_site="strict",
                https_only=is_secure,
            ),
        ],
        exception_handlers={RtverifyError: failed},
        lifespan=lifespan,
    )


def serve(house: House) -> None:
    """Until a signal comes."""
    address, settings = house.address, house.site.settings.web
    certificate = settings.cert_file
    if address.tls and not certificate:
        fingerprint = ensure_certificate(
            house.site.home.certificate, address.names - {"0.0.0.0", "::"}
        )
        certificate = str(house.site.home.certificate)
        log.info("browsers will ask about its own certificate, whose SHA-256 is %s", fingerprint)
    config = uvicorn.Config(
        application(house),
        ssl_certfile=certificate,
        ssl_keyfile=settings.key_file,
        log_level="warning",  # a request's path may have a token in it
        server_header=False,
        proxy_headers=False,
        limit_concurrency=MOST_CONNECTIONS,
        timeout_graceful_shutdown=2,
        ws="websockets-sansio",
        ws_max_size=MOST_MESSAGE_BYTES,
        ws_per_message_deflate=False,
        ws_ping_interval=PING_SECONDS,
        ws_ping_timeout=PING_SECONDS,
    )
    try:
        config.load()
    except (ssl.SSLError, OSError) as error:
        raise RtverifyError(
            f"cannot use the certificate {certificate} and its key: {error}"
        ) from error
    try:
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        listener = socket.create_server((address.host, address.port), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise RtverifyError(f"cannot listen on {settings.listen}: {cause}") from error
    log.info("ready at %s", address.url)
    uvicorn.Server(config).run([listener])
