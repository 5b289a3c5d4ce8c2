import hashlib
import http.server
import threading
from urllib.request import parse_http_list, parse_keqv_list

import pytest

from rtverify import RtverifyError
from rtverify.common.addresses import Trust
from rtverify.common.http import Device


def sha(*parts):
    return hashlib.sha256(":".join(parts).encode()).hexdigest()


@pytest.fixture
def relay():
    """It asks for a digest as RFC 7616 has it. `seen` has each request's authorisation."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            server.seen.append(given := self.headers["Authorization"] or "")
            sent = parse_keqv_list(parse_http_list(given.partition(" ")[2]))
            middle = [sent.get(key, "") for key in ("nonce", "nc", "cnonce", "qop")]
            right = sha(sha("admin", "relay", "p@ss/word"), *middle, sha("POST", self.path))
            if self.path == "/moved":
                self.send_response(307)
                self.send_header("Location", "/relay/0")
            else:
                self.send_response(200 if sent.get("response") == right else 401)
            challenge = 'Digest qop="auth", realm="relay", nonce="1", algorithm=SHA-256'
            self.send_header("WWW-Authenticate", challenge)
            self.end_headers()

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen = []
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()


def test_a_device_that_digests_never_gets_the_password_in_the_clear(relay):
    device, host = Device(5, Trust()), f"127.0.0.1:{relay.server_port}"
    device.post(f"http://admin:p%40ss%2Fword@{host}/relay/0?turn=on")
    assert [given.partition(" ")[0] for given in relay.seen] == ["", "Digest"]
    with pytest.raises(RtverifyError, match=f"^http://{host} answered 401 Unauthorized$"):
        device.post(f"http://admin:wrong@{host}/relay/0?turn=on")


def test_a_redirect_is_not_followed(relay):
    with pytest.raises(RtverifyError, match="307"):
        Device(5, Trust()).post(f"http://127.0.0.1:{relay.server_port}/moved")
    assert len(relay.seen) == 1
