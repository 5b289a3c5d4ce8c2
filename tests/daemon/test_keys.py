import json
import shutil
import time

import pytest
import zmq

from rtverify import ClaimError, Client, RtverifyError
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
    for socket in (plain, unlisted):
        socket.subscribe(b"")
        socket.connect(ends["events"])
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
