"""Calling a device on the network, with errors that never repeat its address."""

import ssl
from collections.abc import Generator, Iterator
from contextlib import contextmanager

import httpx

from rtverify.common.addresses import Trust, shown
from rtverify.errors import RtverifyError


class _AsChallenged(httpx.Auth):
    """Unasked, a password would cross the network in the clear even to a device that digests it."""

    def __init__(self, username: str, password: str) -> None:
        self._credentials = username, password

    def auth_flow(self, request: httpx.Request) -> Generator[httpx.Request, httpx.Response, None]:
        digest = httpx.DigestAuth(*self._credentials).auth_flow(request)
        response = yield next(digest)
        if response.status_code != httpx.codes.UNAUTHORIZED:
            return
        if "digest " in response.headers.get("www-authenticate", "").lower():
            yield digest.send(response)
        else:
            yield next(httpx.BasicAuth(*self._credentials).auth_flow(request))


class Device:
    """It follows no redirect, uses no proxy, and never tries twice."""

    def __init__(self, seconds: float, trust: Trust) -> None:
        try:
            context = ssl.create_default_context(cafile=trust.ca_file)
        except OSError as error:
            raise RtverifyError(f"cannot use ca_file {trust.ca_file}: {error}") from error
        self._client = httpx.Client(
            verify=trust.verify_tls and context,
            timeout=seconds,
            trust_env=False,
            limits=httpx.Limits(max_keepalive_connections=0),  # small devices drop idle ones
        )

    @contextmanager
    def calling(
        self, method: str, address: str, body: bytes | None = None, kind: str | None = None
    ) -> Iterator[httpx.Response]:
        """Yields a successful response, whose body is still to be read. `kind` is a media type."""
        try:
            url = httpx.URL(address)
            with self._client.stream(
                method,
                url.copy_with(userinfo=b""),
                content=body,
                headers={"content-type": kind} if kind else None,
                auth=_AsChallenged(url.username, url.password) if url.userinfo else None,
            ) as response:
                if not response.is_success:
                    code = response.status_code
                    meaning = httpx.codes.get_reason_phrase(code)
                    raise RtverifyError(f"{shown(address)} answered {code} {meaning}")
                yield response
        except httpx.TimeoutException:
            raise RtverifyError(f"{shown(address)} does not answer") from None
        except httpx.ConnectError as error:
            raise RtverifyError(f"cannot reach {shown(address)}: {error}") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            problem = type(error).__name__
            raise RtverifyError(f"the call to {shown(address)} failed ({problem})") from None

    def post(self, address: str, body: bytes | None = None, kind: str | None = None) -> None:
        with self.calling("POST", address, body, kind):
            pass
