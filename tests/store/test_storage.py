import sqlite3
import stat
import zipfile
from contextlib import closing
from datetime import date

import numpy as np
import pytest

from rtverify import ClaimError, Site
from rtverify.numeric.arrays import pack
from rtverify.store.audit import Audit, Entry
from rtverify.store.home import Home
from rtverify.store.lockout import Lockouts
from tests.rig import stored_blobs
from tests.speech import CLIPS, clip

ATTEMPT = CLIPS / "member/attempt.opus"


def test_everything_in_a_site_is_private(run, empty_home, tmp_path):
    empty_home.mkdir(mode=0o755)
    run("enroll", "alice", CLIPS / "member/enrol.opus")
    run("log")
    run("keys", "add", "k", tmp_path / "k.key")
    run("backup", tmp_path / "b.zip")
    for path in (empty_home, *empty_home.iterdir(), tmp_path / "k.key", tmp_path / "b.zip"):
        assert not path.stat().st_mode & stat.S_IRWXO, path


@pytest.mark.parametrize("name", ["model.npz", "voices.db"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda d: d[: len(d) // 2],
        lambda d: b"",
        lambda d: bytes(b ^ (i % 997 == 0) for i, b in enumerate(d)),
    ],
    ids=["cut", "emptied", "flipped"],
)
def test_a_damaged_file_is_refused_by_name(run, home, name, damage):
    (home / name).write_bytes(damage((home / name).read_bytes()))
    assert name in run("verify", "alice", ATTEMPT, code=2).stderr


def test_a_newer_format_asks_for_an_upgrade(run, home):
    with closing(sqlite3.connect(home / "voices.db")) as database:
        database.execute("PRAGMA user_version=99")
    assert "from a later release" in run("members", code=2).stderr


def test_access_is_limited_by_door_and_by_day(site):
    site.roster.change("alice", doors=("Front",), expires=date(2030, 6, 30))
    assert site.roster.admit("alice", "FRONT", date(2030, 6, 30))
    for door, day, cause in (
        ("back", date(2030, 1, 1), "may not use"),
        ("front", date(2030, 7, 1), "expired"),
    ):
        with pytest.raises(ClaimError, match=cause):
            site.roster.admit("alice", door, day)


def test_a_restore_says_whom_it_lets_back_in_and_asks(run, home, tmp_path):
    with Site() as site:
        before = site.verify("alice", clip("member"))
    run("keys", "add", "old relay", tmp_path / "k.key")
    run("backup", tmp_path / "b.zip")
    run("members", "remove", "alice")
    run("keys", "revoke", "OLD RELAY")
    run("enroll", "Ivy", CLIPS / "impostor/enrol.opus")
    with Audit(Home(home)) as audit:
        audit.add(Entry(1e9, "front", "a", "Ivy", "accept", "match"))
    asked = run("restore", tmp_path / "b.zip", code=2, stdin="").stderr
    assert "back in: Alice." in asked and "work again: old relay" in asked and "lost: Ivy" in asked
    run("verify", "alice", ATTEMPT, code=2)
    run("restore", tmp_path / "b.zip", stdin="y\n")
    with Site() as site:
        assert site.verify("alice", clip("member")) == before
    assert "Ivy" in run("log").stdout


def test_a_backup_mends_a_damaged_site_and_a_damaged_backup_changes_nothing(run, home, tmp_path):
    run("backup", backup := tmp_path / "b.zip")
    data = bytearray(backup.read_bytes())
    data[len(data) // 2] ^= 1
    (tmp_path / "bad.zip").write_bytes(data)
    assert "bad.zip" in run("restore", tmp_path / "bad.zip", "--yes", code=2).stderr
    run("verify", "alice", ATTEMPT)
    (home / "voices.db").write_bytes(b"gone" * 999)
    run("backup", backup, code=2)
    run("restore", backup, "--yes")
    run("verify", "alice", ATTEMPT)


def test_waits_grow_to_a_cap_survive_a_restart_and_a_clock_set_back(home):
    seen = []
    for _ in range(12):
        with Audit(Home(home)) as audit:
            Lockouts(audit).count("speaker", "Alice", 1e6)
            seen.append(Lockouts(audit).run("speaker", "ALICE", 1e6).wait_seconds)
    assert seen == [0, 0, 0, 0, 30, 60, 120, 240, 480, 900, 900, 900]
    with Audit(Home(home)) as audit:
        waits = Lockouts(audit)
        assert [waits.run("speaker", "alice", now).wait_seconds for now in (1e6 + 899, 0, 901)] == [
            1,
            900,
            0,
        ]


def test_old_entries_leave_every_file(home):
    with Audit(Home(home)) as audit:
        for when, name in ((100, "Long Gone"), (300, "Recent")):
            audit.add(Entry(when, "front", "a", name, "reject", "wrong_voice"))
        audit.forget_before(200)
        assert [entry.speaker for entry in audit.entries(decision="reject")] == ["Recent"]
        assert b"Long Gone" not in b"".join(path.read_bytes() for path in home.glob("audit*"))


def test_a_shared_folder_is_refused_and_left_as_it_was(run, empty_home):
    empty_home.mkdir()
    empty_home.chmod(0o1777)
    assert "anybody can write" in run("init", code=2).stderr
    assert (stat.S_IMODE(empty_home.stat().st_mode), list(empty_home.iterdir())) == (0o1777, [])


def flip_a_bit(home, name, kind):
    with Site(home) as site:
        stored = stored_blobs(site, name)[kind]
    data = bytearray((home / "voices.db").read_bytes())
    places = (data.find(stored[at : at + 24]) for at in range(len(stored) // 2, len(stored), 24))
    data[next(place for place in places if place > 0)] ^= 1
    (home / "voices.db").write_bytes(data)


@pytest.mark.parametrize("kind", ["audio", "vector", "voice", "templates", "segments", "takes"])
def test_one_flipped_bit_in_a_voiceprint_never_replaces_a_good_backup(run, home, tmp_path, kind):
    if kind in ("segments", "takes"):
        run("members", "erase-audio", "--yes")
    run("backup", backup := tmp_path / "b.zip")
    good = backup.read_bytes()
    flip_a_bit(home, "alice", kind)
    assert f"Alice's voiceprint in {home}" in run("backup", backup, code=2).stderr
    assert backup.read_bytes() == good


def test_a_damaged_cache_changes_no_decision_and_can_be_rebuilt(run, home, tmp_path):
    before = run("verify", "alice", ATTEMPT).stdout
    flip_a_bit(home, "alice", "voice")
    assert run("verify", "alice", ATTEMPT).stdout == before
    assert "engine --rebuild" in run("backup", tmp_path / "b.zip", code=2).stderr
    run("engine", "--rebuild")
    run("backup", tmp_path / "b.zip")


@pytest.mark.parametrize("kind", ["vector", "voice"])
def test_damage_to_one_voiceprint_shuts_out_only_them_until_it_is_replaced(run, home, kind):
    run("enroll", "Ivy", CLIPS / "impostor/enrol.opus")
    flip_a_bit(home, "ivy", kind)
    flip_a_bit(home, "ivy", "audio")
    run("verify", "alice", ATTEMPT)
    run("enroll", "alice", ATTEMPT)
    assert "--replace" in run("verify", "ivy", CLIPS / "impostor/attempt.opus", code=2).stderr
    run("enroll", "ivy", CLIPS / "impostor/enrol.opus", "--replace")
    run("verify", "ivy", CLIPS / "impostor/attempt.opus")


@pytest.mark.parametrize(
    ("then", "now", "warning"),
    [
        ("prompt = false", "", "a recording would open it"),
        ("[doors.a]\nprompt = false", "[doors.A]", "a recording would open it"),
        ("false_accept = 0.1", "", "false_accept would be 0.1, and is now 0.001"),
        ("prior = 0.9\ncost_false_accept = 1\ncost_false_reject = 1", "", "prior and costs"),
        ("prompt = false\n[doors.front]\nspeaker = 'alice'", "prompt = false", "standing claim"),
        ("[doors.front]\n[doors.back]", "", "'back' would be served"),
        ("log_days = 1", "", "would be erased"),
    ],
)
def test_a_restore_says_how_its_settings_are_looser(run, home, tmp_path, then, now, warning):
    for text, name in ((then, "then.zip"), (now, "now.zip")):
        (home / "settings.toml").write_text(text)
        run("backup", tmp_path / name)
    asked = run("restore", tmp_path / "then.zip", code=2, stdin="").stderr
    assert warning in asked and "nobody" not in asked
    asked = run("restore", tmp_path / "now.zip", code=2, stdin="").stderr
    assert "loosen" not in asked and "back in: nobody" in asked


def test_every_kind_of_file_from_a_later_release_is_called_that(run, home, tmp_path):
    later = "is from a later release"
    with zipfile.ZipFile(tmp_path / "b.zip", "w") as archive:
        archive.writestr("rtverify-backup", "2")
    assert later in run("restore", tmp_path / "b.zip", code=2).stderr
    (tmp_path / "k").write_text('{"version": 2}')
    assert later in run("watch", "--key", tmp_path / "k", code=2).stderr
    (tmp_path / "m.npz").write_bytes(pack({"header": np.frombuffer(b'{"format": 99}', np.uint8)}))
    assert later in run("engine", "--model", tmp_path / "m.npz", code=2).stderr
    run("keys", "list")
    run("backup", tmp_path / "good.zip")
    for name, command in (("keys.db", "keys"), ("audit.db", "log"), ("voices.db", "doctor")):
        with closing(sqlite3.connect(home / name)) as database:
            database.execute("PRAGMA user_version=99")
        said = run(command, code=2).output
        assert f"{name} {later}" in said and "damaged" not in said
    assert later in run("restore", tmp_path / "good.zip", "--yes", code=2).stderr
