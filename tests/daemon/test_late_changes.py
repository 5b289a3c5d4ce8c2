"""What happens between the audio that would open a door and the accept."""

import json
import shutil
import signal
import sqlite3
import time
from contextlib import closing, contextmanager

import pytest

from rtverify import Site
from rtverify.protocol import EVENT_LIFE_SECONDS
from tests.speech import RATE, clip

PIPE = ("--input", "-", "--no-prompt")


@contextmanager
def locked(path):
    with closing(sqlite3.connect(path)) as blocker:
        blocker.execute("BEGIN EXCLUSIVE")
        yield


def deciding_samples():
    with Site() as site:
        return round(site.verify("alice", clip("member")).decided_at * RATE)


def last_logged(run):
    entry = json.loads(run("log", "--json", "--last", 1).stdout)
    return entry["decision"], entry["reason"]


def test_a_cancel_that_is_granted_is_never_followed_by_the_accept(home, serve, run):
    daemon = serve(*PIPE)
    granted, samples = daemon.claim(), deciding_samples()
    with locked(home / "voices.db"):
        daemon.write(clip("member")[:samples])
        daemon.next("progress", lambda event: event["llr"] >= event["upper"])
        assert daemon.ask(op="cancel", attempt=granted["attempt"])["ok"]
    assert daemon.next("decision")["reason"] == "cancelled"
    assert last_logged(run) == ("reject", "cancelled")


@pytest.mark.parametrize("seconds", [0.5, EVENT_LIFE_SECONDS + 0.2])
def test_an_accept_expires_two_seconds_after_its_audio_however_long_it_waited(
    home, serve, run, seconds
):
    daemon = serve(*PIPE)
    samples = deciding_samples()
    daemon.claim()
    with locked(home / "voices.db"):
        daemon.write(clip("member")[:samples])
        heard = daemon.next("progress", lambda event: event["llr"] >= event["upper"])["time"]
        time.sleep(seconds)
    decision = daemon.next("decision")
    assert last_logged(run) == (decision["decision"], decision["reason"])
    if decision["decision"] == "accept":
        assert decision["time"] < decision["expires"] <= heard + EVENT_LIFE_SECONDS
    else:
        assert decision["reason"] == "too_late" and decision["expires"] > decision["time"] + 1


def test_audio_that_waited_in_a_pipe_is_known_to_be_old(home, serve):
    daemon = serve(*PIPE)
    speech = clip("member")[: deciding_samples()]
    daemon.claim()
    daemon.write(speech[:-800])
    daemon.next("progress")
    daemon.process.send_signal(signal.SIGSTOP)
    daemon.write(speech[-800:])
    time.sleep(EVENT_LIFE_SECONDS + 2.2)
    daemon.process.send_signal(signal.SIGCONT)
    assert daemon.next("decision")["reason"] == "too_late"


@pytest.mark.parametrize("put", [shutil.move, shutil.copy2], ids=["renamed", "overwritten"])
def test_a_copy_put_in_place_of_the_voices_is_what_counts(home, serve, tmp_path, put):
    twin = shutil.copytree(home, tmp_path / "twin")
    with Site(twin) as other, Site(home) as site:  # one change each, so their counters agree
        other.roster.remove("alice")
        site.roster.change("alice", disabled=False)
    daemon = serve(*PIPE)
    assert daemon.claim()["ok"]
    put(twin / "voices.db", home / "voices.db")
    daemon.write(clip("member"))
    assert daemon.next("decision")["reason"] == "revoked"
    assert daemon.claim()["error"] == "unknown_speaker"
