"""A site keeps the audio that it was enrolled from, unless it is told not to."""

import json
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtverify import Site
from rtverify.audio import flac
from rtverify.enrolment import enrol
from tests.rig import stored_blobs
from tests.speech import CLIPS, RATE, clip, hiss, pcm

ATTEMPT = CLIPS / "member/attempt.opus"


def recordings(run, name):
    return json.loads(run("members", "show", name, "--json").stdout)["recordings"]


def decision(name="alice", voice="member"):
    with Site() as site:
        return site.verify(name, clip(voice))


@given(st.floats(1e-6, 50), st.integers(1, 9000))
def test_audio_comes_back_exactly_as_it_was_enrolled_at_any_level(level, size):
    samples = hiss(1, level)[:size]
    kept = flac.as_kept(samples)
    np.testing.assert_allclose(kept, samples, atol=np.abs(samples).max() * 2**-14)
    np.testing.assert_array_equal(flac.decode(flac.encode(kept)), kept)


def test_a_16_bit_recording_is_kept_whole_in_less_room():
    samples = pcm(clip("member") / 9) / np.float32(32768)
    encoded = flac.encode(samples)
    np.testing.assert_array_equal(flac.decode(encoded), samples)
    assert len(encoded.data) < len(samples)  # half of the WAV


def test_show_lists_each_recording_with_its_origin_time_and_digits(run, home):
    run("enroll", "alice", ATTEMPT, "--door", "FRONT")
    *before, last = recordings(run, "alice")
    assert [r["digits"] for r in before] == ["", *np.repeat(list("0123456789"), 3)]
    assert {(r["origin"], r["door"], r["audio"]) for r in before} == {("file", None, True)}
    assert (last["origin"], last["door"], last["enrolment"]) == ("door", "front", 2)
    assert last["seconds"] == len(clip("member")) / RATE and abs(last["time"] - time.time()) < 300
    assert "door front" in run("members", "show", "alice").stdout
    assert "no door named" in run("enroll", "alice", ATTEMPT, "--door", "attic", code=2).stderr


def test_a_dropped_recording_is_erased_as_if_it_had_never_been_given(run, home):
    before = decision()
    run("enroll", "alice", CLIPS / "impostor/enrol.opus", "--force")
    assert decision() != before
    with Site() as site:
        (audio,) = site.store.database.read("SELECT audio FROM recordings ORDER BY id")[-1]
    traces = [audio[at : at + 24] for at in range(1000, 30_000, 1500)]
    assert any(trace in (home / "voices.db").read_bytes() for trace in traces)
    run("members", "drop", "alice", recordings(run, "alice")[-1]["id"])
    assert decision() == before
    assert not any(trace in (home / "voices.db").read_bytes() for trace in traces)
    assert "recordings_dropped" in run("log", "--last", 1).stdout


def test_a_drop_cannot_reach_another_person_or_leave_too_little(run, home):
    (theirs,) = recordings(run, "gus")
    assert "has no recording" in run("members", "drop", "alice", theirs["id"], code=2).stderr
    assert "would leave" in run("members", "drop", "gus", theirs["id"], code=2).stderr
    assert recordings(run, "gus") == [theirs]
    sevens = [r["id"] for r in recordings(run, "alice") if r["digits"] == "7"]
    assert "cannot answer a prompt" in run("members", "drop", "alice", *sevens).stderr
    assert "no enrolled digits" in run("verify", "alice", ATTEMPT, "--prompt", 47291, code=2).stderr


def test_an_attempt_ends_when_a_recording_behind_its_voiceprint_is_dropped(run, home, serve):
    run("enroll", "alice", CLIPS / "impostor/enrol.opus", "--force")
    daemon = serve("--input", CLIPS / "member/enrol.opus")
    daemon.claim()
    run("members", "drop", "alice", recordings(run, "alice")[-1]["id"])
    assert daemon.next("decision")["reason"] == "revoked"


def test_with_keep_audio_off_none_is_stored_and_decisions_are_the_same(run, home):
    def enrol_twice():
        run("enroll", "alice", CLIPS / "member/enrol.opus", "--replace")
        run("enroll", "alice", CLIPS / "member/digits")
        with Site() as site:
            return decision(), "audio" in stored_blobs(site, "alice")

    with_audio, stored = enrol_twice()
    assert stored
    (home / "settings.toml").write_text("false_accept = 0.01\nkeep_audio = false\n")
    assert enrol_twice() == (with_audio, False)
    assert [r["digits"] for r in recordings(run, "alice")] == ["", "0123456789"]


def test_audio_from_before_it_was_turned_off_is_pointed_out_and_can_be_erased(run, home):
    before = decision()
    (home / "settings.toml").write_text("false_accept = 0.01\nkeep_audio = false\n")
    assert "erase-audio" in run("engine").stderr
    run("members", "erase-audio", code=2, stdin="")
    run("members", "erase-audio", stdin="y\n")
    assert "erase-audio" not in run("engine").stderr
    assert b"fLaC" not in (home / "voices.db").read_bytes()
    assert decision() == before


def test_a_restore_says_that_erased_recordings_would_come_back(run, home, tmp_path):
    run("backup", tmp_path / "b.zip")
    run("members", "erase-audio", "gus", "--yes")
    asked = run("restore", tmp_path / "b.zip", code=2, stdin="").stderr
    assert "recordings of Gus" in asked and "of Alice" not in asked


def test_one_persons_recordings_have_a_limit(run, home, monkeypatch):
    monkeypatch.setattr(enrol, "MOST_KEPT_SECONDS", 20)
    before = recordings(run, "gus")
    assert "members drop" in run("enroll", "gus", CLIPS / "guest/enrol.opus", code=2).stderr
    assert recordings(run, "gus") == before


@pytest.mark.parametrize("command", ["drop nobody 1", "erase-audio nobody --yes"])
def test_an_unknown_name_is_named(run, home, command):
    assert "nobody named" in run("members", *command.split(), code=2).stderr
