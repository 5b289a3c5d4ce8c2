"""Doors that send only the telephone band."""

import dataclasses
import json

import msgspec
import numpy as np
import pytest

from rtverify import Clip, Reason, Site, enroll, read_clips
from rtverify.errors import EnrolmentError
from rtverify.verify.model import Band, Model
from tests.speech import CLIPS, clip, hiss, on_telephone, reader, readers, say_digits, write

PROMPT = "47291"


@pytest.fixture
def home(home):
    """`gmm` is weak in this band, and a site of two voices admits few at a stricter rate."""
    (home / "settings.toml").write_text("false_accept = 0.1\n")
    return home


def reasons(site, hear):
    answers = (("member", PROMPT), ("impostor", PROMPT), ("member", "47391"))
    own, other, wrong = (site.verify("alice", hear(say_digits(*said)), PROMPT) for said in answers)
    return [own.reason, other.accepted, wrong.reason]


RIGHT = [Reason.MATCH, False, Reason.WRONG_DIGITS]


def test_a_wide_band_enrolment_serves_a_telephone_door(site):
    assert reasons(site, on_telephone) == RIGHT


@pytest.mark.parametrize("keep_audio", [True, False])
def test_an_enrolment_by_telephone_serves_both_kinds_of_door(run, site, keep_audio):
    site.settings = msgspec.structs.replace(site.settings, keep_audio=keep_audio)
    clips = read_clips([CLIPS / "member/enrol.opus", CLIPS / "member/digits"])
    narrow = [clip._replace(samples=on_telephone(clip.samples)) for clip in clips]
    assert "telephone-band" in str(enroll(site, "alice", narrow, replace=True).warnings)
    assert site.claim("alice").model.band is Band.TELEPHONE
    assert reasons(site, on_telephone) == reasons(site, np.asarray) == RIGHT
    before = site.verify("alice", on_telephone(clip("member")))
    run("engine", "--rebuild")
    assert site.verify("alice", on_telephone(clip("member"))) == before


def test_a_stranger_cannot_be_added_in_a_band_that_the_member_lacks(site):
    enroll(site, "alice", [Clip(on_telephone(clip("member", "enrol")))], replace=True)
    with pytest.raises(EnrolmentError, match="clearly not Alice's"):
        enroll(site, "alice", [Clip(clip("impostor", "enrol"))])


def test_a_line_is_known_for_one_though_a_sound_card_adds_its_hiss(site):
    def heard(samples):
        narrow = on_telephone(samples)
        return narrow + hiss(60, narrow.std() / 100)[: len(narrow)]

    verifier = site.verifier("alice")
    verifier.finish(heard(clip("member")))
    assert verifier.band is Band.TELEPHONE
    enroll(site, "alice", [Clip(heard(clip("member", "enrol")))], replace=True)
    assert site.claim("alice").model.band is Band.TELEPHONE


def test_the_daemon_and_score_decide_as_the_api_does(run, site, serve, tmp_path):
    samples = on_telephone(np.concatenate([hiss(4), clip("member"), hiss(2)]))
    write(tmp_path / "call.wav", samples, subtype="FLOAT")
    (tmp_path / "list").write_text("alice call.wav")
    daemon = serve("--input", "-", "--speaker", "alice", "--no-prompt")
    daemon.write(samples)
    expected = site.verify("alice", samples)
    assert expected.llr > site.verify("alice", on_telephone(clip("impostor"))).llr + 2
    scored, heard = json.loads(run("score", tmp_path / "list").stdout), daemon.finish()[0]
    assert (scored["llr"], scored["decided_at"]) == (expected.llr, expected.decided_at)
    assert heard["llr"] == pytest.approx(expected.llr, abs=0.2)  # the pipe rounds to 16 bits


def test_real_strangers_do_not_get_in_by_telephone(library):
    members, strangers = readers(8), readers(20)[8:]
    with Site(library) as site:
        own = [site.verify(name, on_telephone(reader(name)[1][0])) for name in members]
        calls = [on_telephone(reader(name)[1][0]) for name in strangers]
        other = [site.verify(name, call) for name in members for call in calls]
    assert not any(decision.accepted for decision in other)
    assert np.median([d.llr for d in own]) > max(d.llr for d in other)


def test_tuning_one_band_leaves_the_other_alone(run, library_home, tmp_path):
    members, lines = readers(8), []
    for who in readers(12):
        for at, attempt in enumerate(reader(who)[1]):
            write(tmp_path / f"{who}-{at}.wav", on_telephone(attempt))
            claims = [(who, "target")] if who in members else [(m, "nontarget") for m in members]
            lines += [f"{name} {who}-{at}.wav {label}" for name, label in claims]
    (tmp_path / "list").write_text("\n".join(lines))
    run("tune", tmp_path / "list", "--yes")
    with Site() as site:
        tuned = site.backend().calibrations
        assert [tuned[b] == model.calibration for b, model in site.model.bands.items()] == [
            True,
            False,
        ]


def test_a_model_without_that_band_says_so(run, empty_home, tmp_path):
    (tmp_path / "wide.npz").write_bytes(
        dataclasses.replace(Model.load(), telephone=None).to_bytes()
    )
    run("init", "--model", tmp_path / "wide.npz")
    with Site() as site:
        with pytest.raises(EnrolmentError, match="nothing above 4 kHz"):
            enroll(site, "alice", [Clip(on_telephone(clip("member", "enrol")))], force=True)
        enroll(site, "alice", [Clip(clip("member", "enrol"))])
        assert site.verify("alice", on_telephone(clip("impostor"))).reason == Reason.NARROW_BAND
