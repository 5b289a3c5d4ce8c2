import json
import os
import signal
import socket
import sqlite3
import stat
import subprocess
import sys
import time
from contextlib import closing

import numpy as np
import pytest
import zmq

from rtverify import Site, read_audio
from rtverify.store.audit import Audit
from rtverify.store.home import Home
from rtverify.store.lockout import Lockouts
from tests.rig import RTVERIFY, until
from tests.speech import CLIPS, clip, hiss, pcm, say_digits, write

PIPE = ("--input", "-")


def attempt(daemon, voice="member", digits=None, speaker="alice"):
    granted = daemon.claim(speaker)
    daemon.write(np.concatenate([say_digits(voice, digits or granted["prompt"]), hiss(3)]))
    decision = daemon.next("decision")
    assert decision["attempt"] == granted["attempt"]
    daemon.door(lambda door: door["state"] != "listening")
    return decision


def test_a_prompted_door_accepts_the_member_alone_and_logs_why(home, serve, run):
    daemon = serve(*PIPE)
    decisions = [attempt(daemon), attempt(daemon, "impostor"), attempt(daemon, digits="11111")]
    assert [(d["decision"], d["reason"], d["prompted"]) for d in decisions] == [
        ("accept", "match", True),
        ("reject", "wrong_voice", True),
        ("reject", "wrong_digits", True),
    ]
    assert set(decisions[0]) == {
        "topic",
        "v",
        "boot",
        "seq",
        "time",
        "expires",
        "locked",
        "retry_after",
        "by",
        "answers",
        "door",
        "attempt",
        "speaker",
        "decision",
        "reason",
        "prompted",
        "llr",
        "decided_at",
    }
    assert {event["topic"] for event in daemon.seen} == {
        "attempt",
        "progress",
        "decision",
        "status",
    }
    assert np.all(np.diff([event["seq"] for event in daemon.seen]) == 1)
    logged = [json.loads(line) for line in run("log", "--json").stdout.splitlines()]
    assert [(e["attempt"], e["reason"]) for e in logged if e["decision"] != "change"] == [
        (d["attempt"], d["reason"]) for d in decisions
    ]
    assert not (home / "events.sock").stat().st_mode & stat.S_IRWXO
    assert daemon.finish() == []


@pytest.mark.parametrize("voice", ["member", "impostor"])
def test_score_the_daemon_and_the_api_agree_to_the_last_digit(home, serve, run, tmp_path, voice):
    path = write(tmp_path / "a.wav", pcm(clip(voice)))
    (tmp_path / "list").write_text("alice a.wav")
    scored = json.loads(run("score", tmp_path / "list").stdout)
    with Site() as site:
        direct = site.verify("alice", read_audio(path))
    daemon = serve(*PIPE, "--no-prompt")
    assert daemon.claim()["prompt"] is None
    for part in np.array_split(np.frombuffer(pcm(clip(voice)), np.uint8), 77):  # some are odd
        os.write(daemon.process.stdin.fileno(), part)
    (piped,) = daemon.finish()
    (played,) = serve("--input", path, "--speaker", "alice", "--no-prompt", wait=False).finish()
    for found in (scored, piped, played):
        assert (found["reason"], found["llr"], found["decided_at"]) == (
            direct.reason,
            direct.llr,
            direct.decided_at,
        )


def test_a_file_waits_for_a_claim(home, serve):
    daemon = serve("--input", CLIPS / "member/attempt.opus", "--no-prompt")
    for _ in range(3):
        assert daemon.door(lambda _: True)["level_db"] is None
    daemon.claim()
    assert [d["decision"] for d in daemon.finish()] == ["accept"]


def test_a_standing_claim_gives_each_utterance_its_own_decision(home, serve):
    daemon = serve(*PIPE, "--speaker", "alice", "--no-prompt")
    assert daemon.claim()["error"] == "busy"
    voices = ["member", "impostor", "member", "guest"]
    daemon.write(
        np.concatenate([hiss(30), *(part for v in voices for part in (clip(v), hiss(1.2)))])
    )
    assert [d["decision"] for d in daemon.finish()] == ["accept", "reject", "accept", "reject"]


def test_a_standing_claim_needs_no_prompt_said_outright(home, run):
    assert "--no-prompt" in run("serve", *PIPE, "--speaker", "alice", code=2).stderr


def test_an_attempt_hears_nothing_from_before_its_claim(home, serve):
    daemon = serve(*PIPE, "--no-prompt")
    daemon.write(clip("member"))
    daemon.claim()
    assert [d["reason"] for d in daemon.finish()] == ["no_speech"]


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP], ids=["term", "hangup"])
def test_cancel_a_stall_and_a_signal_each_end_an_attempt_once(home, serve, ending):
    daemon = serve(*PIPE)
    granted = daemon.claim()
    assert daemon.claim()["error"] == "busy"
    assert daemon.ask(op="cancel", attempt=granted["attempt"])["ok"]
    assert daemon.next("decision")["reason"] == "cancelled"
    assert daemon.ask(op="cancel", attempt=granted["attempt"])["error"] == "unknown_attempt"
    daemon.claim()
    assert daemon.next("decision")["reason"] == "input_failed"
    daemon.claim()
    daemon.process.send_signal(ending)
    daemon.process.wait()
    assert [d["reason"] for d in daemon.finish()] == ["shutdown"]
    assert not (home / "events.sock").exists()


def test_bad_requests_are_refused_and_leave_the_attempt_alone(home, serve):
    daemon = serve(*PIPE)
    for speaker, error in (("nobody", "unknown_speaker"), ("gus", "not_allowed")):
        assert daemon.claim(speaker)["error"] == error
    assert daemon.claim(door="cellar")["error"] == "unknown_door"
    assert daemon.claim(expires=time.time() - 1)["error"] == "bad_request"
    with daemon.context.socket(zmq.DEALER) as flood:
        flood.connect(daemon.home.endpoint("requests"))
        for _ in range(500):
            flood.send_multipart([b"", b"{}"])
        assert "too_many_requests" in {
            json.loads(flood.recv_multipart()[-1])["error"] for _ in range(500)
        }
    granted = daemon.claim()
    good = b'{"op": "claim", "speaker": "alice"}'
    for frames in (
        [b""],
        [b"\xff"],
        [b"[" * 4000],
        [b" " * 2_000_000 + good],
        [good, good],
        [b'{"op": "open"}'],
        [b'{"op": "claim", "speaker": 1}'],
    ):
        assert daemon.ask(*frames)["error"] == "bad_request"
    daemon.write(np.concatenate([say_digits("member", granted["prompt"]), hiss(1)]))
    assert daemon.next("decision")["decision"] == "accept"


def test_abandoned_claims_start_a_wait_that_survives_a_kill_until_cleared(home, serve, run):
    (home / "settings.toml").write_text("")
    daemon = serve(*PIPE)
    for _ in range(4):
        daemon.ask(op="cancel", attempt=daemon.claim()["attempt"])
        daemon.next("decision")
    assert daemon.claim()["ok"]
    daemon.process.kill()
    daemon = serve(*PIPE)
    refusal = daemon.claim()
    assert refusal["error"] == "wait" and 0 < refusal["retry_after"] <= 30
    assert "refused (wait)" in run("log", "--last", 1).stdout
    run("waits", "clear", "ALICE")
    assert attempt(daemon)["decision"] == "accept"
    assert json.loads(run("waits", "--json").stdout) == []


def test_the_last_try_with_a_stolen_card_locks_the_name_and_tells_the_operator(home, serve, run):
    def fail_16_times_yesterday():
        with Audit(Home(home)) as audit:
            Lockouts(audit).count("speaker", "Alice", time.time() - 86_400, failures=16)

    (home / "settings.toml").write_text("")
    daemon = serve(*PIPE)
    fail_16_times_yesterday()
    decision = attempt(daemon)
    assert (decision["decision"], decision["locked"]) == ("accept", False)

    fail_16_times_yesterday()
    daemon.ask(op="cancel", attempt=daemon.claim()["attempt"])
    assert daemon.next("decision")["locked"]
    daemon.process.kill()
    daemon = serve(*PIPE)
    refusal = daemon.claim()
    assert (refusal["error"], refusal["retry_after"]) == ("locked", None)
    assert "locked until cleared" in run("waits").stdout
    assert "locked" in run("log", "--decision", "change", "--last", 1).stdout
    assert "rtverify waits clear Alice" in refusal["message"]
    run("waits", "clear", "alice")
    assert attempt(daemon)["decision"] == "accept"


def test_a_standing_claims_failures_count_against_the_door_only(home, serve, run):
    daemon = serve(*PIPE, "--speaker", "alice", "--no-prompt")
    for voice in ["impostor"] * 15 + ["member"]:
        daemon.write(np.concatenate([clip(voice), hiss(1.2)]))
    assert [d["reason"] for d in daemon.finish()] == ["wrong_voice"] * 15 + ["wait"]
    assert [run["kind"] for run in json.loads(run("waits", "--json").stdout)] == ["door"]


def test_members_change_while_it_runs_even_in_mid_attempt(home, serve, run):
    daemon = serve(*PIPE, "--no-prompt")
    run("enroll", "Ivy", CLIPS / "impostor/enrol.opus")
    assert daemon.claim("ivy")["ok"]
    run("members", "disable", "ivy")
    daemon.write(clip("impostor"))
    assert daemon.next("decision")["reason"] == "revoked"
    daemon.claim("alice")
    run("members", "remove", "alice")
    assert daemon.next("decision")["reason"] == "revoked"


def test_an_accept_that_cannot_be_logged_is_a_reject(home, serve):
    daemon = serve(*PIPE, "--no-prompt")
    daemon.claim()
    with closing(sqlite3.connect(home / "audit.db")) as blocker:
        blocker.execute("BEGIN IMMEDIATE")
        daemon.write(clip("member"))
        decision = daemon.next("decision")
        assert (decision["decision"], decision["reason"]) == ("reject", "audit_failed")
        assert daemon.claim()["error"] == "site_failed"
    assert daemon.claim()["ok"]


def test_one_door_failing_leaves_the_others_working(home, serve, run, tmp_path):
    os.mkfifo(tmp_path / "back")
    (home / "settings.toml").write_text(
        f'[doors.front]\ninput = "-"\n[doors.back]\ninput = "{tmp_path}/back"\n[doors.side]\n'
        f'input = "{tmp_path}/gone.wav"\n'
    )
    daemon = serve()
    assert daemon.claim()["error"] == "unknown_door"
    assert "gone.wav" in daemon.claim(door="side")["message"]
    run("members", "set", "alice", "--door", "FRONT")
    assert daemon.claim(door="back")["error"] == "not_allowed"
    (tmp_path / "back").write_bytes(b"\0")
    daemon.door(lambda door: door["fault"], 1)
    daemon.write(
        np.concatenate([say_digits("member", daemon.claim(door="front")["prompt"]), hiss(1)])
    )
    decision = daemon.next("decision")
    assert (decision["door"], decision["decision"]) == ("front", "accept")


def test_a_second_daemon_a_restore_and_a_file_in_the_way_are_refused(home, serve, run, tmp_path):
    (tmp_path / "precious").write_text("keep")
    blocked = serve(*PIPE, "--events", f"ipc://{tmp_path}/precious", wait=False)
    assert blocked.process.wait(60) == 2
    assert (tmp_path / "precious").read_text() == "keep"
    daemon = serve(*PIPE)
    assert "already serving" in run("serve", *PIPE, code=2).stderr
    run("backup", tmp_path / "b.zip")
    assert "already serving" in run("restore", tmp_path / "b.zip", "--yes", code=2).stderr
    assert daemon.claim()["ok"]


def test_systemd_is_told_of_readiness_progress_and_stopping(home, serve):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(home.parent / "notify"))
        manager.settimeout(30)
        daemon = serve(*PIPE, env={"NOTIFY_SOCKET": str(home.parent / "notify")})
        assert [manager.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        daemon.process.terminate()
        until(lambda: manager.recv(99) == b"STOPPING=1")


def test_claim_and_watch_show_an_attempt_from_a_deep_folder(home, tmp_path, monkeypatch):
    monkeypatch.setenv("RTVERIFY_HOME", str(home.rename(home.with_name("d" * 120))))
    pipe = subprocess.PIPE
    with (
        subprocess.Popen([*RTVERIFY, "serve", *PIPE], stdin=pipe) as daemon,
        subprocess.Popen([*RTVERIFY, "watch"], stdout=pipe, text=True) as watch,
    ):
        try:
            next(line for line in watch.stdout if "front" in line)
            claim = subprocess.Popen(
                [*RTVERIFY, "claim", "alice"], stdout=pipe, stderr=pipe, text=True
            )
            prompt = claim.stderr.readline().removeprefix("Say:").split()
            daemon.stdin.write(pcm(np.concatenate([say_digits("member", prompt), hiss(1)])))
            daemon.stdin.flush()
            result, evidence = claim.communicate()
            assert (claim.returncode, result[:6], "LLR" in evidence) == (0, "accept", True)
            assert "Alice: accept" in next(line for line in watch.stdout if "after" in line)
        finally:
            watch.kill()  # a test run in the background inherits an ignored SIGINT
            daemon.terminate()


def test_the_demo_needs_no_sound_library_and_no_site(empty_home, tmp_path):
    (tmp_path / "sounddevice.py").write_text("raise OSError('PortAudio library not found')")
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    shown = subprocess.check_output([sys.executable, "-m", "rtverify", "demo"], env=env, text=True)
    assert [line[:6] for line in shown.splitlines() if " after " in line] == [
        "accept",
        "reject",
        "reject",
    ]
    assert "synthetic" in shown and not empty_home.exists()
