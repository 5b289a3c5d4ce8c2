import contextlib
import json
import shutil
import socket
import time

import pytest
import zmq

from rtverify import ClaimError, Client, RtverifyError
from rtverify.daemon.remote import MOST_CONNECTIONS
from rtverify.store.home import Home
from rtverify.store.keys import Keys
from tests.rig import free_port, until


@pytest.fixture
def remote(home, run, serve, tmp_path):
    (home / "settings.toml").write_text(
        '[doors.front]\ninput = "-"\n[doors.back]\ninput = "/gone.wav"\n'
    )
    for name, *limits in (["all"], ["ears", "--listen-only"], ["back", "--door", "back"]):
        run("keys", "add", name, tmp_path / name, *limits)
    ends = {name: f"tcp://127.0.0.1:{free_port()}" for name in ("events", "requests")}
    daemon = serve("--events", ends["events"], "--requests", ends["requests"])
    return daemon, ends, lambda name: Client(key=tmp_path / name, **ends)


def test_tcp_needs_a_listed_key_even_on_loopback(home, serve):
    daemon = serve("--input", "-", "--events", f"tcp://127.0.0.1:{free_port()}", wait=False)
    assert daemon.process.wait(60) == 2
    assert "rtverify keys add" in daemon.log
    with pytest.raises(RtverifyError, match="needs a key"):
        Client(events="tcp://127.0.0.1:1")


def test_only_listed_keys_are_heard_and_each_within_its_limits(remote, tmp_path):
    daemon, ends, connect = remote
    server = json.loads((tmp_path / "all").read_text())["server"].encode()
    plain, unlisted = (daemon.context.socket(zmq.SUB) for _ in range(2))
    unlisted.curve_serverkey = server
    unlisted.curve_publickey, unlisted.curve_secretkey = zmq.curve_keypair()
    for subscriber in (plain, unlisted):
        subscriber.subscribe(b"")
        subscriber.connect(ends["events"])
    for name in ("ears", "back"):
        with connect(name) as client, pytest.raises(ClaimError, match="may not"):
            client.claim("alice", "front")
    with connect("all") as client:
        attempt = client.claim("alice", "front")
        assert client.decision(attempt).reason == "input_failed"
    assert not plain.poll(0) and not unlisted.poll(0)
    assert daemon.claim(door="front")["ok"]


def test_a_revoked_key_hears_and_claims_nothing_more(remote, run, tmp_path):
    daemon, ends, connect = remote
    key = {
        name: str(value).encode()
        for name, value in json.loads((tmp_path / "all").read_text()).items()
    }
    requester = daemon.context.socket(zmq.REQ)
    requester.curve_serverkey, requester.curve_publickey, requester.curve_secretkey = (
        key["server"],
        key["public"],
        key["secret"],
    )
    requester.connect(ends["requests"])
    requester.send_json({"op": "claim", "speaker": "nobody", "door": "front"})
    assert requester.recv_json()["error"] == "unknown_speaker"
    with connect("all") as revoked, connect("ears") as kept:
        assert revoked.receive() and kept.receive()
        run("keys", "revoke", "all")
        requester.send_json({"op": "claim", "speaker": "alice", "door": "front"})
        now = time.time()
        last = daemon.next("status", lambda event: event["time"] > now)["seq"]
        until(lambda: (event := kept.receive()) and event.seq > last + 1)
        while event := revoked.receive(0):
            assert event.seq < last
    assert not requester.poll(0) or requester.recv_json()["error"] == "forbidden"
    assert "all " not in run("keys", "list").stdout.replace("all doors", "")


def test_a_key_that_a_copy_of_the_file_revokes_stops_working(remote, home, tmp_path):
    daemon, _, connect = remote
    twin = shutil.copytree(home, tmp_path / "twin", ignore=shutil.ignore_patterns("*.sock"))
    with Keys(Home(twin)) as keys:
        keys.revoke("all")
    (twin / "keys.db").replace(home / "keys.db")
    daemon.door(lambda _: True)
    with connect("all") as revoked, pytest.raises(RtverifyError, match=r"heartbeat|may not"):
        revoked.claim("alice", "front")
    with connect("ears") as kept:
        until(kept.receive)


def test_the_log_names_the_key_behind_a_claim_and_a_forbidden_one(remote, run):
    _, _, connect = remote
    with connect("ears") as client, pytest.raises(ClaimError):
        client.claim("alice", "front")
    with connect("all") as client:
        client.decision(client.claim("alice", "front"))
    forbidden, failed = run("log", "--last", 2).stdout.splitlines()
    assert forbidden.endswith("alice: refused (forbidden), by key ears")
    assert failed.endswith("by key all")


def test_a_key_that_is_limited_to_a_door_hears_nothing_of_another(remote, tmp_path):
    daemon, ends, connect = remote
    key = json.loads((tmp_path / "back").read_text())
    limited = daemon.context.socket(zmq.SUB)
    limited.curve_serverkey, limited.curve_publickey, limited.curve_secretkey = (
        key[name].encode() for name in ("server", "public", "secret")
    )
    limited.subscribe(b"")
    limited.connect(ends["events"])
    heard = [limited.recv_multipart()]
    with connect("all") as client:
        client.decision(client.claim("alice", "front"))
    assert not daemon.claim("nobody", door="front")["ok"]
    assert not daemon.claim(door="back")["ok"]
    while heard[-1][0] != b"refusal":
        heard.append(limited.recv_multipart())
    assert json.loads(heard[-1][1])["door"] == "back"
    assert [body for _, body in heard if b"front" in body] == []


def test_connections_with_no_key_cannot_crowd_out_those_with_one(remote):
    daemon, ends, connect = remote
    address = ("127.0.0.1", int(ends["events"].rpartition(":")[2]))
    with connect("all") as early, contextlib.ExitStack() as stack:
        attempt = early.claim("alice", "front", speaks=True)
        for _ in range(MOST_CONNECTIONS + 10):
            stack.enter_context(socket.create_connection(address))
        with connect("ears") as late:
            assert late.receive(10)
        daemon.process.terminate()
        assert early.decision(attempt).reason == "shutdown"
        assert daemon.process.wait(10) == 0
