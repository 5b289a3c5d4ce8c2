"""A door learns from sure accepts."""

import json
from datetime import datetime

import msgspec
import numpy as np
import pytest

from rtverify import Clip, Site, enroll, learn, read_audio
from rtverify.site import learning
from rtverify.store.recordings import Recording
from rtverify.store.settings import DoorSettings, Settings
from rtverify.verify.model import Band
from tests.needs import need_corpus
from tests.rig import stored_blobs, until
from tests.speech import clip, hiss, in_rain, say_digits, write

PROMPT = "47291"


def answer(prompt=PROMPT, voice="member"):
    return np.concatenate([say_digits(voice, prompt), hiss(1)])


def come_in(site, prompt=PROMPT, voice="member", door=None):
    verifier = site.verifier("alice", prompt, door=door)
    verifier.finish(answer(prompt, voice))
    return learn(site, verifier, door)


def learnt(site, name="alice"):
    return site.store.recordings.learnt(site.roster.get(name).id)


def llr(site, voice="member", door=None):
    return site.verify("alice", answer(voice=voice), PROMPT, door=door).llr


def test_a_sure_accept_is_kept_with_its_door_and_raises_the_members_evidence(site):
    before = llr(site)
    assert come_in(site)
    (kept,) = learnt(site)
    assert (kept.origin, kept.door, kept.digits, kept.has_audio) == ("door", "front", PROMPT, True)
    assert llr(site) > before


def test_nothing_is_learnt_from_a_reject_or_without_a_prompt(site):
    assert not come_in(site, voice="impostor")
    (unprompted := site.verifier("alice")).finish(clip("member"))
    assert unprompted.finish().accepted and not learn(site, unprompted)
    assert not learnt(site)


def test_a_marginal_accept_is_not_sure_and_a_lax_rate_does_not_make_it_so(home):
    def least_sure_llr(rate):
        with Site(home, settings=Settings(false_accept=rate)) as site:
            verifier = site.verifier("alice", PROMPT)
            verifier.finish(answer())
            rule, reading = (
                site.claim("alice", prompted=True).rules[Band.WIDE],
                verifier.history[-1][1],
            )
        sure = (x for x in np.arange(-9, 30, 0.1) if rule.is_sure(reading._replace(llr=x)))
        return next(sure), reading.upper

    (usual, upper), (lax, lax_upper) = least_sure_llr(0.001), least_sure_llr(0.1)
    assert usual == lax > upper > lax_upper


@pytest.mark.parametrize("setting", ["keep_audio", "learn"])
def test_it_can_be_turned_off(site, setting):
    before = llr(site)
    come_in(site)
    site.settings = msgspec.structs.replace(site.settings, **{setting: False})
    assert not come_in(site, "80356") and len(learnt(site)) == 1
    assert llr(site) == before


def test_what_one_door_has_learnt_does_not_count_at_another(site):
    doors = {"front": DoorSettings(), "back": DoorSettings()}
    site.settings = msgspec.structs.replace(site.settings, doors=doors)
    before = llr(site, door="back")
    assert come_in(site, door="front")
    assert llr(site, door="front") > before == llr(site, door="back") == llr(site)


def test_wrong_accepts_cannot_take_a_voiceprint_over(site, monkeypatch):
    own, stranger = llr(site), llr(site, "impostor")
    for prompt in (PROMPT, "80356") * 4:
        verifier = site.verifier("alice", prompt)
        monkeypatch.setattr(
            verifier, "sure_answers", lambda p=prompt: [Clip(answer(p, "impostor"), prompt=p)]
        )
        assert learn(site, verifier)
    calibration = site.model.calibration
    most = calibration.answers.most_lift * calibration.weights.score
    assert llr(site) >= own and llr(site, "impostor") <= stranger + most + 1e-3
    assert not site.verify("alice", answer(voice="impostor"), PROMPT).accepted


def test_storage_is_bounded_and_no_one_day_displaces_the_rest(site, monkeypatch):
    for day in (1, 2, 3, *[9] * 9):
        monkeypatch.setattr("time.time", datetime(2030, 1, day, 12).timestamp)
        assert come_in(site)
    days = [datetime.fromtimestamp(recording.time).day for recording in learnt(site)]
    assert days == [1, 2, 3, *[9] * (learning.MOST_AT_A_DOOR - 3)]


def test_the_bound_holds_over_all_doors(site, monkeypatch):
    monkeypatch.setattr(learning, "MOST_IN_ALL", 2)
    doors = {name: DoorSettings() for name in "abc"}
    site.settings = msgspec.structs.replace(site.settings, doors=doors)
    before = llr(site, door="a")
    assert all(come_in(site, door=door) for door in doors)
    assert [recording.door for recording in learnt(site)] == ["b", "c"]
    assert llr(site, door="a") == before


def test_an_operator_sees_and_undoes_what_was_learnt_since_a_date(run, site, monkeypatch):
    llrs = [llr(site)]
    for day, prompt in ((1, "80356"), (5, PROMPT)):
        with monkeypatch.context() as clock:
            clock.setattr("time.time", datetime(2020, 1, day, 12).timestamp)
            come_in(site, prompt)
        llrs.append(llr(site))
    assert run("members", "learnt").stdout.count("learnt at front") == 2
    (listed,) = json.loads(
        run("members", "learnt", "alice", "--since", "2020-01-03", "--json").stdout
    )
    assert (listed["person"], listed["digits"]) == ("Alice", PROMPT)
    assert "Erased 1" in run("members", "learnt", "--since", "2020-01-03", "--undo").stdout
    assert llr(site) == llrs[1] != llrs[2]
    run("members", "drop", "alice", learnt(site)[0].id)
    assert llr(site) == llrs[0]
    assert "unlearnt" in run("log").stdout


@pytest.mark.parametrize("command", [["erase-audio", "--yes"], ["remove", "alice"]])
def test_erasing_leaves_nothing_that_was_learnt(run, site, command):
    come_in(site)
    audio = site.store.recordings.payload(learnt(site)[0]).audio
    blobs = [audio, stored_blobs(site, "alice")["wide voice at front"]]
    run("members", *command)
    stored = site.home.voices.read_bytes()
    assert not any(blob[at : at + 200] in stored for blob in blobs for at in (2000, 9000))


def test_it_outlasts_more_enrolment_and_is_made_again_under_a_rebuilt_model(run, site):
    come_in(site)
    enroll(site, "alice", [Clip(clip("member"))])
    before = llr(site)
    assert (
        site.claim("alice", prompted=True, door="front")
        .voiceprints[Band.WIDE]
        .statistics.door_seconds
    )
    run("engine", "--rebuild")
    assert llr(site) == before


def test_a_damaged_answer_shuts_nobody_out(site):
    come_in(site)
    site.store.database.write("UPDATE recordings SET audio = x'00' WHERE learnt")
    site.store.database.write("UPDATE cache SET data = x'00' WHERE kind LIKE '% voice at %'")
    assert come_in(site, "80356")


def test_somebody_who_was_replaced_meanwhile_learns_nothing(site):
    (verifier := site.verifier("alice", PROMPT)).finish(answer())
    enroll(site, "alice", [Clip(clip("impostor", "enrol"))], replace=True)
    assert not learn(site, verifier) and not learnt(site)


def test_score_learns_in_order_on_a_copy_and_without_labels(run, site, tmp_path):
    write(tmp_path / "a.wav", answer())
    found = []
    for label in ("target", "nontarget"):
        (tmp_path / "trials").write_text(f"alice a.wav {label} {PROMPT}\n" * 2)
        lines = run("score", tmp_path / "trials", "--learn").stdout.splitlines()
        found.append([json.loads(line)["llr"] for line in lines])
    assert found[0] == found[1] and found[0][1] > found[0][0]
    assert not learnt(site)


def test_the_daemon_learns_and_an_undo_ends_an_attempt_that_relied_on_it(run, site, serve):
    daemon = serve("--input", "-")
    daemon.write(answer(daemon.claim()["prompt"]))
    assert daemon.next("decision")["decision"] == "accept"
    assert isinstance(until(lambda: learnt(site))[0], Recording)
    daemon.claim()
    run("members", "learnt", "--undo")
    assert daemon.next("decision")["reason"] == "revoked"


def test_real_members_who_enrolled_elsewhere_gain_and_real_strangers_stay_out(tmp_path):
    speakers = sorted((need_corpus() / "dev/digits").iterdir())[:8]
    takes = {
        s.name: [[read_audio(p) for p in sorted((s / str(d)).iterdir())[:7]] for d in range(10)]
        for s in speakers
    }
    members, strangers = list(takes)[::2], list(takes)[1::2]

    def visit(site, claimed, speaker, take):
        verifier = site.verifier(claimed, PROMPT, second_prompt="80356")
        while not verifier.answer(
            in_rain(np.concatenate([takes[speaker][int(d)][take] for d in verifier.prompt]), 22)
        ):
            pass
        return verifier

    with Site(tmp_path, create=True) as site:
        for name in members:
            enroll(site, name, [Clip(t, digit=d) for d in range(10) for t in takes[name][d][:3]])
        before = [visit(site, name, name, 6).history[-1][1].llr for name in members]
        for take in (3, 4, 5):
            for name, stranger in zip(members, strangers, strict=True):
                learn(site, visit(site, name, name, take))
                assert not visit(site, name, stranger, take).finish().accepted
        assert sum(bool(learnt(site, name)) for name in members) >= 2
        after = [visit(site, name, name, 6).history[-1][1].llr for name in members]
    assert np.mean(after) > np.mean(before) + 0.5


def test_other_members_visits_ease_the_caution_on_one_who_has_not_come_yet(site):
    digits = [Clip(clip("impostor", f"said/{digit}"), digit=digit) for digit in range(10)]
    enroll(site, "ivy", [Clip(clip("impostor", "enrol")), *digits])
    before = llr(site)
    (verifier := site.verifier("ivy", PROMPT)).finish(answer(voice="impostor"))
    assert learn(site, verifier) and not learnt(site)
    assert llr(site) > before
