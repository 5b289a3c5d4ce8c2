"""What the pages do, against a real server."""

import collections
import csv
import json
import re
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx
import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from rtverify import Site
from rtverify.store.audit import Audit, Entry
from rtverify.store.home import Home
from rtverify.store.lockout import Lockouts
from tests.intercom import Air, Controller, Device
from tests.pages import WebServer
from tests.rig import RTVERIFY, until
from tests.speech import CLIPS, RATE, clip, hiss, pcm, say_digits


@pytest.fixture
def web(home):
    with WebServer(home) as served:
        served.sign_in()
        served.operator.follow_redirects = True
        yield served


@contextmanager
def live(link):
    origin = re.match("http://[^/]+", link)[0]
    with connect(f"ws{link.strip()[4:]}/live", origin=origin, proxy=None, max_queue=None) as socket:
        yield socket


def send_samples(socket, samples):
    for block in np.array_split(pcm(samples), len(samples) // 8000 + 1):
        socket.send(block.tobytes())


def enrol(link, talker="member", *, send=True):
    """As the page would, but faster than real time. Returns the last message."""
    taken = collections.Counter()
    with live(link) as socket:
        socket.send(json.dumps({"consent": True, "rate": RATE}))
        for message in map(json.loads, socket):
            digits = message.get("digits", "")
            if message.get("ask", "").startswith("Talk"):
                send_samples(socket, np.append(clip(talker, "enrol")[:-60_000], hiss(1)))
            elif len(digits) == 1:
                taken.update(digits)
                take = clip("member", f"digits/{digits}/{taken[digits] % 3}")
                with suppress(ConnectionClosed):
                    send_samples(socket, np.append(take, hiss(0.6)))
            elif digits:
                send_samples(socket, np.append(say_digits("member", digits), hiss(3)))
            elif "passed" in message and send:
                socket.send('{"send": true}')
            elif message.keys() & {"passed", "sent", "failed"}:
                return message | {"digits asked": taken.total()}
    raise AssertionError("it closed without a word")


def test_closing_the_page_stores_nothing_and_only_approval_changes_a_voice(home, web, run):
    def alice():
        with Site() as site:
            return site.roster.get("alice"), site.store.facts.revision

    assert "already enrolled" in run("invite", "ALICE", code=2).stderr
    link, (before, revision) = run("invite", "alice", "--replace").stdout, alice()
    stored = (home / "voices.db").read_bytes()
    assert enrol(link, send=False)["passed"]
    assert (home / "voices.db").read_bytes() == stored
    until(lambda: "sent" in enrol(link), 60)
    assert alice() == (before, revision) and web.stranger.get(link.strip()).status_code == 404
    assert "Awaiting rtverify members approve: Alice" in run("members").stderr
    run("members", "approve", "alice")
    after, _ = alice()
    assert after.id != before.id and after.consented and after.digits
    assert "browser" in run("members", "show", "alice").stdout
    assert "awaits approval" in run("members", "approve", "alice", code=2).stderr


def test_somebody_elses_voice_is_refused_early_and_names_nobody(web, run):
    ending = enrol(run("invite", "alice", "--add").stdout, "impostor")
    assert "somebody else's" in ending["failed"] and ending["digits asked"] < 10
    assert "--force" not in ending["failed"]


def test_a_link_for_somebody_new_cannot_reach_a_voice_that_they_get_meanwhile(web, run, tmp_path):
    links = [run("invite", "zoe").stdout.strip() for _ in range(2)]
    assert [web.stranger.get(link).status_code for link in links] == [404, 200]
    run("enroll", "zoe", CLIPS / "impostor/enrol.opus")
    assert web.stranger.get(links[1]).status_code == 404
    brief = run("invite", "yan", "--days", 1e-5).stdout.strip()
    until(lambda: web.stranger.get(brief).status_code == 404)


def test_no_audio_is_taken_without_consent(web, run):
    link = run("invite", "zoe").stdout
    for first in (
        b"\0\0",
        '{"consent": false, "rate": 16000}',
        '{"consent": true, "rate": 1}',
        "[",
    ):
        with live(link) as socket, pytest.raises(ConnectionClosed):
            socket.send(first)
            assert "busy" in socket.recv(10)
            socket.recv(10)


def test_an_operator_changes_a_member_and_a_mistake_loses_nothing(web, run):
    def post(what, code=200, **fields):
        response = web.operator.post(f"/member/{what}", data={"name": "alice"} | fields)
        assert response.status_code == code, response.text
        return response.text

    def alice(name="alice"):
        return json.loads(run("members", "show", name, "--json").stdout)

    access = {
        "hours": "mon-fri 8-18",
        "doors": "front",
        "every_door": "on",
        "cards": "0012345678, 0099887766",
    }
    assert 'value="mon-fri 8-18"' in post("access", 400, **access, expires="soon")
    assert alice()["cards"] == []
    assert "0012345678" not in post("access", **access)
    assert (len(alice()["cards"]), alice()["hours"]) == (2, ["Mon-Fri 08:00-18:00"])
    assert alice()["doors"] == ["front"]
    post("disable")
    assert alice()["disabled"]
    assert "Remove Alice?" in post("remove")
    talk = next(r["id"] for r in alice()["recordings"] if not r["digits"])
    assert "Erased." in post("drop", recordings=str(talk))
    assert "Erased 0 answers" in post("unlearn", since="2020-01-01")
    assert "already named" in post("rename", 400, new_name="GUS")
    name = '<script>alert("x")</script>'
    assert "<script>alert" not in post("rename", new_name=name)
    assert len(alice(name)["cards"]) == 2
    imported = web.operator.post("/members/import", files={"sheet": b"Name;Card\nYan;5544332211\n"})
    assert "Listed 1 new" in imported.text
    for path in ("/members", "/log"):
        shown = web.operator.get(path).text
        assert "&lt;script&gt;alert" in shown and "<script>alert" not in shown


def test_the_log_is_searched_explained_exported_and_charted_and_lockouts_clear(home, web, run):
    now = time.time()
    with Audit(Home(home)) as audit, audit.database.transaction(write=True):
        for number in range(2400):
            verdict = ("reject", "wrong_digits") if number % 4 == 0 else ("accept", "match")
            audit.add(Entry(now, "front", str(number), "=Yan", *verdict, True, 1.5, 3.0))
        audit.add(Entry(now, "front", "quiet", "Alice", "reject", "no_speech", True, None, 9.0))
        Lockouts(audit).count("speaker", "Alice", now, 17)
        Lockouts(audit).lock("speaker", "Alice")
    found = web.operator.get("/log", params={"text": "YAN", "decision": "reject"}).text
    assert found.count("Say only the digits") == 50 and "Older entries" in found
    assert "Say only the digits" in run("log", "--why", "--search", "wrong_d", "--last", 1).stdout
    rows = list(csv.DictReader(web.operator.get("/log.csv?text=yan").text.splitlines()))
    assert len(rows) == 2400 and {row["speaker"] for row in rows} == {"'=Yan"}
    assert "1800 of 2400" in web.operator.get("/admissions").text
    assert web.operator.get("/log?since=9999-12-31&until=9999-12-31").status_code == 400
    assert "locked until cleared" in web.operator.get("/").text
    assert (
        "Nobody is locked out" in web.operator.post("/lockouts/clear", data={"name": "Alice"}).text
    )


def test_a_script_starts_a_claim_and_reads_only_its_own_result(web, run, serve):
    def caller(*options):
        token = run("logins", "add", *options, "--api").stdout.strip()
        headers = {"Authorization": f"Bearer {token}"}
        return httpx.Client(base_url=web.url, headers=headers, trust_env=False, timeout=60)

    script, other = caller("script", "--door", "front"), caller("other")
    assert script.post("/api/claims", json={"speaker": "alice"}).status_code == 503
    daemon = serve("--input", "-")
    assert script.post("/api/claims", json={"speaker": "alice", "door": "back"}).status_code == 403
    assert script.post("/api/claims", content=b"{").status_code == 400
    assert script.post("/api/claims", json={"card": "9999"}).json()["error"] == "unknown_card"
    begun = script.post("/api/claims", json={"speaker": "alice"}).json()
    path = f"/api/claims/{begun['attempt']}"
    assert script.get(path).json()["state"] == "listening" and other.get(path).status_code == 404
    daemon.write(np.append(say_digits("member", begun["prompt"]), hiss(1)))
    assert script.get(f"{path}?wait=30").json()["state"] == "accept"
    assert run("log", "--last", 1).stdout.endswith("by token script\n")


def test_a_kiosk_is_a_stream_like_any_other_and_a_controller_may_unlock_for_it(home, run, serve):
    with Device() as relay:
        (home / "settings.toml").write_text(
            'false_accept = 0.01\n[doors.front]\ninput = "kiosk"\n[doors.front.controller]\n'
            f'unlock_url = "{relay.url}"\nunlock_for = ["Tablet"]\n'
        )
        run("members", "set", "alice", "--pin", "4321")
        daemon, told = serve(), []
        with (
            WebServer(home),
            Controller(home),
            live(run("logins", "add", "tablet", "--kiosk").stdout) as socket,
        ):

            def shown():
                while isinstance(message := socket.recv(30), bytes):
                    pass
                told.append(json.loads(message))
                return told[-1]

            def answer(prompt):
                wav = next(wav for wav in socket if len(wav) > 6 * RATE)  # and not a "welcome"
                saying = np.frombuffer(wav[44:], "<i2") / 32768
                air.play(np.concatenate([saying, hiss(0.3), say_digits("member", prompt)]))

            socket.send(json.dumps({"rate": RATE}))
            air = Air(socket.send)
            daemon.door(lambda door: door["state"] == "idle")
            socket.send('{"card": "4321"}')
            answer(shown()["digits"])
            assert shown() == {"show": "welcome"}
            until(lambda: relay.calls)
            assert daemon.next("decision")["decision"] == "accept"

            assert daemon.claim(by="token another")["ok"]
            digits = shown()["digits"]
            answer(digits)
            assert shown() == {"show": "welcome"}
            assert daemon.next("decision")["decision"] == "accept"

            socket.send('{"card": "4321"}')
            send_samples(socket, say_digits("member", shown()["digits"]))  # all at once
            assert shown() == {"show": "not-recognised"}
            assert daemon.next("decision")["reason"] == "input_failed"
            assert len(relay.calls) == 1 and all(m.keys() <= {"show", "digits"} for m in told)
            air.closed = True
            run("logins", "remove", "tablet")
            with pytest.raises(ConnectionClosed):
                shown()


def test_the_demo_lets_a_newcomer_enrol_and_leaves_nothing(empty_home, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with subprocess.Popen([*RTVERIFY, "demo", "--web"], stdout=subprocess.PIPE, text=True) as demo:
        try:
            link = demo.stdout.readline().split()[-1]

            def is_up():
                with suppress(httpx.ConnectError):
                    return httpx.get(link, trust_env=False).is_success

            until(is_up)
            assert "Let me in" in httpx.get(enrol(link)["next"], trust_env=False).text
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0 and not list(tmp_path.iterdir()) and not empty_home.exists()
