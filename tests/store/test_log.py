"""What the audit log records of operators' changes, and for how long it keeps anything."""

import json
import os
import pwd
import time

import pytest

from rtverify import Site
from rtverify.daemon.ledger import Ledger
from rtverify.store.audit import Audit, Entry
from rtverify.store.home import Home
from rtverify.store.lockout import Lockouts
from rtverify.store.retention import DAY, TrustedClock
from tests.speech import CLIPS


def test_each_change_is_logged_with_who_made_it(run, home, tmp_path, monkeypatch):
    monkeypatch.setenv("SUDO_USER", "operator")
    run("backup", tmp_path / "b.zip")
    commands = {
        "enrolled": ["enroll", "Ivy", CLIPS / "impostor/enrol.opus"],
        "disabled": ["members", "disable", "ivy"],
        "enabled": ["members", "enable", "ivy"],
        "limits_set": ["members", "set", "ivy", "--expires", "2040-01-01"],
        "removed": ["members", "remove", "ivy"],
        "key_added": ["keys", "add", "relay", tmp_path / "k"],
        "key_revoked": ["keys", "revoke", "relay"],
        "tuning_undone": ["tune", "--undo"],
        "restored": ["restore", tmp_path / "b.zip", "--yes"],
    }
    for command in commands.values():
        run(*command)
    lines = run("log", "--json", "--decision", "change", "--last", len(commands)).stdout
    entries = list(map(json.loads, lines.splitlines()))
    assert [entry["reason"] for entry in entries] == list(commands)
    account = pwd.getpwuid(os.getuid()).pw_name
    assert {entry["by"] for entry in entries} == {f"{account} (sudo by 'operator')"}
    assert len(run("log", "--speaker", "IVY").stdout.splitlines()) == 5
    assert "key_revoked: relay, by " in run("log").stdout


def test_a_broken_log_stops_a_change_that_lets_in_and_not_one_that_shuts_out(run, home, caplog):
    (home / "audit.db").write_bytes(b"gone" * 999)
    run("enroll", "Ivy", CLIPS / "impostor/enrol.opus", code=2)
    run("members", "disable", "alice")
    run("members", "enable", "alice", code=2)
    run("members", "remove", "gus")
    people = json.loads(run("members", "--json").stdout)
    assert [(person["name"], person["disabled"]) for person in people] == [("Alice", True)]
    assert "not logged" in caplog.text


def waiting(home):
    with Audit(Home(home)) as audit, audit.database.transaction() as connection:
        return [name for (name,) in connection.execute("SELECT name FROM waits")]


def test_a_removed_or_lapsed_name_leaves_the_waits(run, home):
    with Audit(Home(home)) as audit:
        for name, age in (("Alice", 0), ("Gus", 12), ("Long Gone", 14), ("Robbed", 400)):
            Lockouts(audit).count("speaker", name, time.time() - age * DAY)
        Lockouts(audit).lock("speaker", "robbed")
    run("members", "remove", "alice")
    assert waiting(home) == ["Gus", "Long Gone", "Robbed"]
    with Site() as site:
        Ledger(site).forget_old_entries()
    assert waiting(home) == ["Gus", "Robbed"]


@pytest.mark.parametrize("jump_days", [100, -20_000])
def test_a_clock_that_is_briefly_wrong_erases_only_what_is_really_old(home, monkeypatch, jump_days):
    now = time.time()
    with Site() as site:
        audit = Ledger(site).audit
        for name, days in (("old", 91), ("recent", 89)):
            audit.add(Entry(now - days * DAY, "front", "a", name, "reject", "wrong_voice"))
        for days in (jump_days, jump_days, 0):  # each time in a daemon that has just started
            monkeypatch.setattr(time, "time", lambda days=days: now + days * DAY)
            audit.add(Entry(time.time(), "front", None, "x", "refused", "wait"))
            Ledger(site).forget_old_entries()
        assert [entry.speaker for entry in audit.entries(decision="reject")] == ["recent"]


def test_a_clock_that_stays_ahead_is_believed_after_a_week_of_running():
    clock, believed = TrustedClock(0.0, None, 0.0), []
    for day in range(1, 9):
        clock = clock.advanced((100 + day) * DAY, DAY)
        believed.append(clock.believed / DAY)
    assert believed == [1, 2, 3, 4, 5, 6, 101, 102]
