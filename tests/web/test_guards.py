"""Who is refused, against a real server."""

import re
import ssl
import time

import httpx
import pytest
from starlette.routing import Mount, WebSocketRoute
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from rtverify import ClaimError, RtverifyError, Site
from rtverify.store.settings import Web
from rtverify.web import server
from rtverify.web.address import Address
from rtverify.web.passwords import hashed
from tests.pages import OPERATOR, PASSWORD, WebServer


def all_routes():
    with Site() as site, server.opened(site) as house:
        return [r for r in server.application(house).routes if not isinstance(r, Mount)]


def opens(url, origin, cookies=None):
    headers = {"Cookie": "; ".join(f"{k}={v}" for k, v in cookies.items())} if cookies else {}
    try:
        return connect(
            url.replace("http", "ws", 1), origin=origin, additional_headers=headers, proxy=None
        )
    except InvalidStatus as refusal:
        assert refusal.response.status_code == 403
        return None


def test_every_route_refuses_a_missing_or_a_wrong_credential(home, run):
    routes = all_routes()
    assert len(routes) > 25
    tokens = {
        "/api": run("logins", "add", "script", "--api").stdout.strip(),
        "/kiosk": run("logins", "add", "tablet", "--kiosk").stdout.strip().rpartition("/")[2],
        "/join": run("invite", "zoe").stdout.strip().rpartition("/")[2],
    }
    with WebServer(home) as web:
        web.sign_in()
        before, session = run("members", "--json").stdout, dict(web.operator.cookies)
        forged = {name: value[:-6] + "AAAAAA" for name, value in session.items()}
        for route in routes:
            own = next((start for start in tokens if route.path.startswith(start)), None)
            others = [token for start, token in tokens.items() if start != own]
            for token, cookies in (("x", {}), *((t, session if own else forged) for t in others)):
                path = re.sub(r"{\w+}", token, route.path)
                if isinstance(route, WebSocketRoute):
                    assert not opens(web.url + path, web.url, cookies), path
                    continue
                web.stranger.cookies = cookies
                response = web.stranger.request(
                    max(route.methods - {"HEAD"}),
                    f"{path}?name=alice",
                    data={"name": "alice", "confirmed": "yes", "password": token},
                    headers={"Authorization": f"Bearer {token}"} if cookies else {},
                )
                assert response.status_code == (404 if "{token}" in route.path else 401), path
                assert "Alice" not in response.text
                assert "frame-ancestors 'none'" in response.headers["content-security-policy"]
        assert run("members", "--json").stdout == before
        assert not any(token in web.log + run("log").stdout for token in tokens.values())


def test_another_site_or_another_name_gets_nothing_even_with_the_cookie(home, run):
    routes = all_routes()
    with WebServer(home) as web:
        web.sign_in()
        del web.operator.headers["Origin"]
        changes = [
            r.path for r in routes if "POST" in getattr(r, "methods", ()) and "api" not in r.path
        ]
        for origin in (None, "null", "http://127.0.0.1:1", "http://other.example"):
            for path in changes:
                headers = {"Origin": origin} if origin else {}
                data = {"name": "alice", "confirmed": "yes"}
                assert web.operator.post(path, data=data, headers=headers).status_code == 403
            assert not opens(f"{web.url}/live", origin, dict(web.operator.cookies))
        rebound = {"Host": f"other.example:{web.port}"}
        assert web.operator.get("/members", headers=rebound).status_code == 403
        assert "Alice" in web.operator.get("/members").text


def test_signing_out_a_new_password_and_removal_each_end_a_session_and_its_socket(home, run):
    with WebServer(home) as web:
        for end in (
            lambda: web.operator.post("/sign-out"),
            lambda: run("logins", "add", OPERATOR, stdin=f"{PASSWORD}\n"),
            lambda: run("logins", "remove", OPERATOR),
        ):
            assert "httponly; samesite=strict" in web.sign_in().headers["set-cookie"]
            web.stranger.cookies = stolen = dict(web.operator.cookies)
            assert web.stranger.get("/").status_code == 200
            with opens(f"{web.url}/live", web.url, stolen) as live, pytest.raises(ConnectionClosed):
                end()
                for _ in range(3):
                    live.recv(10)
            assert web.stranger.get("/").status_code == 401
    assert PASSWORD.encode() not in (home / "keys.db").read_bytes()
    assert "10 to" in run("logins", "add", "x", stdin="short\n", code=2).stderr


def test_guessing_is_slowed_and_uploads_are_limited(home, run):
    with WebServer(home) as web:
        web.sign_in()
        assert web.operator.post("/member/rename", data={"name": "x" * 70_000}).status_code == 413
        assert (
            web.operator.post("/members/import", files={"sheet": bytes(5 << 20)}).status_code == 413
        )
        codes = [web.sign_in(web.stranger, "a wrong one").status_code for _ in range(6)]
        assert codes == [401] * 5 + [429] and web.sign_in(web.stranger).status_code == 429
    assert run("log").stdout.count("sign_in_failed") == 5


def test_guesses_from_many_addresses_are_slowed_too(site):
    with server.opened(site) as house:
        house.logins.set_operator(OPERATOR, hashed(PASSWORD))
        for number in range(20):
            assert not house.doorkeeper.sign_in("SAM", "guess", f"address {number}", 0)
        with pytest.raises(ClaimError):
            house.doorkeeper.sign_in(OPERATOR, PASSWORD, "another", 1)
        assert house.doorkeeper.sign_in(OPERATOR, PASSWORD, "another", 31)


@pytest.mark.parametrize(
    ("settings", "url", "tls"),
    [
        ({}, "http://127.0.0.1:8750", False),
        ({"listen": "[::1]:80"}, "http://[::1]:80", False),
        ({"listen": "door.local:443"}, "https://door.local:443", True),
        ({"listen": "0.0.0.0:1", "url": "https://d.example/"}, "https://d.example", True),
        (
            {"listen": "0.0.0.0:1", "url": "https://d.example", "proxy": "::1"},
            "https://d.example",
            False,
        ),
        ({"listen": "0.0.0.0:1", "url": "http://d.example", "proxy": "::1"}, None, None),
        ({"listen": "0.0.0.0:1", "url": "http://localhost"}, None, None),
        ({"listen": "0.0.0.0:1", "proxy": "::1"}, None, None),
        ({"url": "https://d.example/door"}, None, None),
        ({"listen": "8750"}, None, None),
    ],
)
def test_only_loopback_or_a_stated_proxy_goes_without_tls(settings, url, tls):
    if url:
        assert Address.of(Web(**settings))[2:] == (url, tls)
    else:
        with pytest.raises(RtverifyError):
            Address.of(Web(**settings))


def test_it_makes_a_certificate_and_keeps_it(home):
    (home / "settings.toml").write_text('[web]\nurl = "https://127.0.0.1"\n')
    kept = set()
    for _ in range(2):
        with WebServer(home, "0.0.0.0", "https", verify=False) as web:
            trust = ssl.create_default_context(cafile=home / "web.pem")
            with httpx.Client(verify=trust, trust_env=False) as client:
                assert client.get(web.url).status_code == 401
            assert "secure" in web.sign_in().headers["set-cookie"]
            kept.add((home / "web.pem").read_bytes())
    assert len(kept) == 1 and not (home / "web.pem").stat().st_mode & 0o7


def test_behind_a_proxy_only_that_is_served_and_each_client_has_its_own_waits(home):
    (home / "settings.toml").write_text('[web]\nurl = "https://d.example"\nproxy = "127.0.0.2"\n')
    headers = {"Host": "d.example", "Origin": "https://d.example"}
    proxy = httpx.HTTPTransport(local_address="127.0.0.2")
    with WebServer(home, headers=headers, transport=proxy) as web:
        assert httpx.get(web.url, headers=headers, trust_env=False).status_code == 403
        for number in range(6):
            web.stranger.headers["X-Forwarded-For"] = f"forged {number} {time.time()}, first"
            response = web.sign_in(web.stranger, "a wrong one")
        assert response.status_code == 429
        web.operator.headers["X-Forwarded-For"] = "second"
        assert web.sign_in().status_code == 303
