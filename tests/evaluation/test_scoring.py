import json
import shutil

import pytest

from rtverify import enroll, read_clips
from rtverify.evaluation import runner
from rtverify.evaluation.claimed import ClaimedRecordings
from rtverify.verify.model import Band
from tests.speech import CLIPS, hiss, write


@pytest.fixture
def score(home, run, tmp_path):
    shutil.copytree(CLIPS, tmp_path, dirs_exist_ok=True)

    def score(lines, *options, code=0):
        (tmp_path / "list").write_text("\n".join(lines))
        return [
            json.loads(line)
            for line in run("score", tmp_path / "list", *options, code=code).stdout.splitlines()
        ]

    return score


def test_every_trial_gets_its_line_in_order_even_if_it_fails(score, tmp_path):
    write(tmp_path / "silence.wav", 0 * hiss(2))
    trials = [
        "ALICE ./member/attempt.opus Target",
        "alice gone.wav x",
        "bob member/attempt.opus",
        "alice silence.wav",
        "alice member/attempt.opus nontarget",
        "gus guest/attempt.opus",
        "alice member/attempt.opus target 47291",
    ]
    lines = score(trials, code=2)
    assert [line["reason"] for line in lines] == [
        "match",
        "unreadable",
        "unknown_speaker",
        "no_speech",
        "match",
        "not_allowed",
        "wrong_digits",
    ]
    assert [line["decision"] == "accept" for line in lines] == [
        line["reason"] == "match" for line in lines
    ]
    assert [lines[0][key] for key in ("speaker", "file", "label")] == trials[0].split()
    assert (lines[3]["llr"], lines[3]["final_llr"], lines[3]["label"]) == (None, None, None)
    assert lines[0]["llr"] == lines[4]["llr"] != lines[0]["final_llr"]


def test_each_file_is_read_once_and_workers_change_nothing(score, tmp_path, monkeypatch):
    files = sorted(path.relative_to(tmp_path) for path in tmp_path.rglob("*.opus"))
    trials = [f"alice {file} x {prompt}" for prompt in ("", "47291", "") for file in files]
    together = score(trials, "--jobs", 2)
    read, read_audio = [], runner.read_audio
    monkeypatch.setattr(runner, "read_audio", lambda path: read.append(path) or read_audio(path))
    assert score(trials[::-1], "--jobs", 1) == together[::-1]
    assert len(read) == len(files)


def test_a_voxceleb_list_enrols_its_own_recordings(score):
    lines = score(
        ["1 impostor/enrol.opus impostor/attempt.opus", "0 impostor/enrol.opus member/attempt.opus"]
    )
    assert [(line["label"], line["decision"]) for line in lines] == [
        ("target", "accept"),
        ("nontarget", "reject"),
    ]


def test_a_wespeaker_list_is_scored_and_keeps_its_labels(score):
    trials = ["enrol.opus attempt.opus tgt", "enrol.opus ../member/attempt.opus 0"]
    lines = score(trials, "--data", CLIPS / "impostor")
    assert [(line["label"], line["decision"]) for line in lines] == [
        ("tgt", "accept"),
        ("0", "reject"),
    ]


@pytest.mark.parametrize("enrolled", ["member", "guest"])
def test_a_pair_is_decided_as_if_its_speaker_were_not_enrolled(score, site, enrolled):
    trials = [
        f"{int(voice == enrolled)} {enrolled}/enrol.opus {voice}/attempt.opus"
        for voice in ("member", "guest", "impostor")
    ]
    lines = score(trials)
    assert all((line["decision"] == "accept") == (line["label"] == "target") for line in lines)
    site.roster.remove({"member": "Alice", "guest": "Gus"}[enrolled])
    assert score(trials) == lines


def test_only_a_recordings_own_speaker_is_left_out_of_its_rivals(site):
    enroll(site, "Gus again", read_clips([CLIPS / "guest/enrol.opus"]), force=True)
    recordings = ClaimedRecordings(site.backend())
    rivals = {
        voice: recordings.voiceprints(str(CLIPS / voice / "enrol.opus"))[
            Band.WIDE
        ].statistics.others
        for voice in ("impostor", "member", "guest")
    }
    assert rivals == {"impostor": 3, "member": 2, "guest": 1}


def test_a_recording_with_a_members_name_is_not_taken_for_the_member(score, run, tmp_path):
    (tmp_path / "wav.scp").write_text(
        "alice impostor/enrol.opus\nsame impostor/attempt.opus\nhers member/attempt.opus"
    )
    lines = score(["alice same target", "alice hers nontarget"], "--data", tmp_path)
    assert [line["decision"] for line in lines] == ["accept", "reject"]
    assert "both a recording" in run("score", tmp_path / "list", "--data", tmp_path).stderr


def test_a_member_named_like_a_recording_can_be_claimed(score, site):
    enroll(site, "ivy.au", read_clips([CLIPS / "impostor/enrol.opus"]))
    lines = score(["ivy.au impostor/attempt.opus", "gone.wav impostor/attempt.opus"], code=2)
    assert [line["reason"] for line in lines] == ["match", "unreadable"]


def test_a_named_door_admits_only_those_who_may_use_it(run, home, tmp_path):
    (home / "settings.toml").write_text("false_accept = 0.01\n[doors.front]\n[doors.back]\n")
    (tmp_path / "list").write_text(f"alice {CLIPS}/member/attempt.opus")
    run("members", "set", "alice", "--door", "front")
    assert '"accept"' in run("score", tmp_path / "list", "--door", "FRONT").stdout
    assert '"not_allowed"' in run("score", tmp_path / "list", "--door", "back", code=2).stdout
    assert "no door named" in run("score", tmp_path / "list", "--door", "side", code=2).stderr
    run("verify", "alice", CLIPS / "member/attempt.opus", "--door", "front")
    run("verify", "alice", CLIPS / "member/attempt.opus", "--door", "back", code=2)


def test_a_second_answer_that_was_not_asked_for_is_not_heard(run, home, tmp_path):
    first = f"alice {CLIPS}/member/attempt.opus target 47291"
    (tmp_path / "list").write_text(f"{first}\n{first} {CLIPS}/member/said/4.opus 80356\n")
    one, two = run("score", tmp_path / "list").stdout.splitlines()
    assert one == two
