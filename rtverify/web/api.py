"""Starting a claim and reading its result over HTTP, under a token."""

import asyncio
import threading
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from typing import Annotated, Literal

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from rtverify import protocol
from rtverify.client import Client, DaemonLost
from rtverify.common.names import name_key
from rtverify.errors import ClaimError, RtverifyError
from rtverify.store.logins import Login
from rtverify.web.house import House

MOST_KEPT = 1000
LONGEST_WAIT_SECONDS = 60
POLL_SECONDS = 0.02

_STATUSES = {
    "bad_request": 400,
    "forbidden": 403,
    "busy": 409,
    "wait": 429,
    "input_failed": 503,
    "site_failed": 503,
}


class NewClaim(msgspec.Struct, forbid_unknown_fields=True):
    speaker: protocol.Text | None = None
    card: protocol.Text | None = None
    door: protocol.Text | None = None
    prompts: Annotated[int, msgspec.Meta(ge=1, le=100)] | None = None


class Result(msgspec.Struct):
    """`prompt` is the latest. It is `lost` if the daemon's decision never came."""

    attempt: str
    door: str
    speaker: str
    prompt: str | None
    state: Literal["listening", "accept", "reject", "lost"] = "listening"
    reason: str | None = None
    expires: float | None = None


class Claims:
    def __init__(self, house: House) -> None:
        self._house = house
        self._results: OrderedDict[tuple[str, str], Result] = OrderedDict()

    async def start(self, request: Request, login: Login) -> Response:
        try:
            claim = msgspec.json.decode(await request.body(), type=NewClaim)
        except (msgspec.MsgspecError, ValueError, RecursionError) as error:
            raise ClaimError("bad_request", f"not a claim: {error}") from error
        if login.door and name_key(claim.door or login.door) != name_key(login.door):
            raise ClaimError("forbidden", f"this token is only for {login.door!r}")
        result = await run_in_threadpool(self._begin, claim, login)
        self._results[login.secret, result.attempt] = result
        while len(self._results) > MOST_KEPT:
            self._results.popitem(last=False)
        return _json(result, 201)

    async def read(self, request: Request, login: Login) -> Response:
        """With `wait`, it answers only once there is another prompt or a result."""
        if (result := self._results.get((login.secret, request.path_params["attempt"]))) is None:
            return _refusal(ClaimError("unknown_attempt", "this token began no such attempt"), 404)
        wait = request.query_params.get("wait", "0")
        if not (wait.isdecimal() and len(wait) < 3 and int(wait) <= LONGEST_WAIT_SECONDS):
            raise ClaimError("bad_request", f"wait is 0 to {LONGEST_WAIT_SECONDS} whole seconds")
        deadline, prompt = time.monotonic() + int(wait), result.prompt
        while (result.state, result.prompt) == (
            "listening",
            prompt,
        ) and time.monotonic() < deadline:
            await asyncio.sleep(POLL_SECONDS)
        return _json(result)

    def _begin(self, claim: NewClaim, login: Login) -> Result:
        client = Client(self._house.site.home.root)
        try:
            granted = client.claim(
                claim.speaker,
                claim.door or login.door,
                card=claim.card,
                prompts=claim.prompts,
                by=login.by,
            )
        except BaseException:
            client.close()
            raise
        result = Result(granted.attempt, granted.door, granted.speaker, granted.prompt)
        threading.Thread(target=_follow, args=(client, granted, result), daemon=True).start()
        return result


def _follow(client: Client, granted: protocol.Granted, result: Result) -> None:
    def on_prompt(event: protocol.PromptEvent) -> None:
        result.prompt = event.prompt

    with client:
        try:
            decision = client.decision(granted, on_prompt=on_prompt)
        except DaemonLost:
            result.state = "lost"
        else:
            result.speaker, result.reason = decision.speaker, decision.reason
            result.expires, result.state = decision.expires, decision.decision


def routes(house: House) -> list[Route]:
    def route(
        method: str, path: str, handler: Callable[[Request, Login], Awaitable[Response]]
    ) -> Route:
        async def endpoint(request: Request) -> Response:
            scheme, _, token = request.headers.get("authorization", "").partition(" ")
            login = await run_in_threadpool(house.logins.with_token, token, "api")
            if login is None or scheme.lower() != "bearer":
                return _refusal(ClaimError("forbidden", "send Authorization: Bearer TOKEN"), 401)
            try:
                return await handler(request, login)
            except ClaimError as error:
                return _refusal(error, _STATUSES.get(error.code, 422))
            except RtverifyError as error:
                return _refusal(ClaimError("site_failed", str(error)), 503)

        return Route(path, endpoint, methods=[method], max_body_size=protocol.MAX_REQUEST_BYTES)

    claims = Claims(house)
    return [
        route("POST", "/api/claims", claims.start),
        route("GET", "/api/claims/{attempt}", claims.read),
    ]


def _refusal(error: ClaimError, status: int) -> Response:
    return _json(
        protocol.Refused(error=error.code, message=error.message, retry_after=error.retry_after),
        status,
    )


def _json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")
