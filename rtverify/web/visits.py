"""An operator's request: signing in, and the one way by which a page or a change is reached."""

import time
from collections.abc import Callable
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from rtverify.errors import ClaimError, RtverifyError
from rtverify.store.audit import Entry
from rtverify.store.changes import acting_as, record_change
from rtverify.store.logins import Login
from rtverify.web.house import House, page

MOST_FORM_BYTES = 64 << 10
LONGEST_REMARK = 400


class Visit:
    def __init__(self, house: House, request: Request, login: Login, form: FormData) -> None:
        self.house, self.request, self.login, self.form = house, request, login, form
        self.site, self.store = house.site, house.site.store

    def field(self, name: str) -> str:
        """From the form, or else the query."""
        value = self.form.get(name, self.request.query_params.get(name, ""))
        return value.strip() if isinstance(value, str) else ""

    def fields(self, name: str) -> list[str]:
        return [value for value in self.form.getlist(name) if isinstance(value, str)]

    def number(self, name: str) -> int | None:
        text = self.field(name)
        return int(text) if text.isdecimal() and len(text) < 16 else None

    def page(self, template: str, status: int = 200, **values: Any) -> Response:
        remarks = self.request.session.pop("remarks", [])
        return page(
            template,
            status,
            operator=self.login.name,
            path=self.request.url.path,
            remarks=remarks,
            **values,
        )

    def done(self, path: str, *remarks: str) -> Response:
        self.request.session["remarks"] = [remark[:LONGEST_REMARK] for remark in remarks[:4]]
        return RedirectResponse(path, 303)


def operator_route(
    house: House,
    method: str,
    path: str,
    handler: Callable[[Visit], Response],
    most_bytes: int = MOST_FORM_BYTES,
) -> Route:
    def handle(visit: Visit) -> Response:
        try:
            with acting_as(visit.login.by):
                return handler(visit)
        except RtverifyError as error:
            return visit.page("notice", 400, title="That did not work", text=str(error))

    async def endpoint(request: Request) -> Response:
        if (login := await run_in_threadpool(house.operator, request)) is None:
            return await run_in_threadpool(_sign_in_page, house)
        async with request.form(max_files=1) as form:
            return await run_in_threadpool(handle, Visit(house, request, login, form))

    return Route(path, endpoint, methods=[method], max_body_size=most_bytes)


def routes(house: House) -> list[Route]:
    async def sign_in(request: Request) -> Response:
        async with request.form(max_files=0) as form:
            name, password = (str(form.get(key, "")) for key in ("name", "password"))
        return await run_in_threadpool(_sign_in, house, request, name, password)

    return [
        Route("/sign-in", sign_in, methods=["POST"], max_body_size=MOST_FORM_BYTES),
        operator_route(house, "GET", "/sign-in", lambda visit: visit.done("/")),
        operator_route(house, "POST", "/sign-out", _sign_out),
    ]


def _sign_in_page(house: House, problem: str = "", status: int = 401) -> Response:
    has_operators = any(login.role == "operator" for login in house.logins.all())
    return page("sign_in", status, problem=problem, has_operators=has_operators)


def _sign_in(house: House, request: Request, name: str, password: str) -> Response:
    address = request.client.host[:64] if request.client else ""
    try:
        login = house.doorkeeper.sign_in(name, password, address, time.monotonic())
    except ClaimError as wait:
        return _sign_in_page(house, wait.message, 429)
    if login is None:  # the name is not logged, since people type their password there
        house.audit.add(
            Entry(time.time(), "", None, "", "change", "sign_in_failed", detail=address)
        )
        return _sign_in_page(house, "The name or the password is wrong.")
    with acting_as(login.by):
        record_change(house.site.home, "signed_in", detail=address, shuts_out=True)
    request.session.clear()
    request.session.update(name=login.name, stamp=login.stamp)
    return RedirectResponse("/", 303)


def _sign_out(visit: Visit) -> Response:
    visit.house.logins.end_sessions(visit.login.name)
    visit.request.session.clear()
    return RedirectResponse("/", 303)
