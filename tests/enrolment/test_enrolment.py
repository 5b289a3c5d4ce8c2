import shutil

import msgspec
import numpy as np
import pytest

from rtverify import ClaimError, Clip, RtverifyError, Site, enroll, read_audio, read_clips
from rtverify.enrolment.guided import RETAKE_STRAYNESS
from rtverify.enrolment.takes import distances_between, strayness
from rtverify.errors import EnrolmentError
from rtverify.features import noises
from rtverify.verify.checks.templates import features_of_take
from rtverify.verify.model import Band
from tests.needs import need_corpus
from tests.rig import stored_blobs
from tests.speech import CLIPS, RATE, clip, hiss, in_rain, write

IVY = clip("impostor", "enrol")


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (np.zeros(20 * RATE, np.float32), "only silence.*doctor"),
        (hiss(20, 0.1), "only (noise|silence)"),
        (noises.music(20 * RATE, np.random.default_rng(0)) / 20, "only noise"),
        (IVY[: 3 * RATE], "needs 5 s"),
    ],
    ids=["silence", "hiss", "music", "short"],
)
def test_what_cannot_make_a_voiceprint_is_refused_even_by_force(site, samples, cause):
    with pytest.raises(EnrolmentError, match=cause):
        enroll(site, "Ivy", [Clip(samples)], force=True)
    assert site.roster.find("ivy") is None


def test_clipping_and_noise_are_warned_of(site):
    assert enroll(site, "Ivy", [Clip(IVY)]).warnings == []
    assert "clipping" in str(
        enroll(site, "Ivy", [Clip(np.clip(8 * IVY, -1, 1))], replace=True).warnings
    )
    noisy = IVY + hiss(len(IVY) / RATE + 1, IVY.std() / 3)[: len(IVY)]
    assert "noisy" in str(enroll(site, "Ivy", [Clip(noisy)], replace=True).warnings)


def test_enrolling_again_adds_and_replace_starts_afresh(site):
    before = site.roster.change("alice", disabled=True)
    added = enroll(site, "ALICE", [Clip(clip("member"))]).person
    assert (added.name, added.digits, added.id) == ("Alice", True, before.id)
    assert added.speech_seconds > before.speech_seconds + 3
    fresh = enroll(site, "alice", [Clip(IVY)], replace=True).person
    assert (fresh.digits, fresh.disabled) == (False, True)
    site.roster.change("alice", disabled=False)
    assert [site.verify("alice", clip(v)).accepted for v in ("impostor", "member")] == [True, False]


def test_somebody_elses_speech_is_refused_unless_forced(site):
    with pytest.raises(EnrolmentError, match="clearly not Alice's"):
        enroll(site, "alice", [Clip(IVY)])
    with pytest.raises(EnrolmentError, match="clearly Gus's"):
        enroll(site, "Bob", [Clip(clip("guest", "enrol"))])
    assert enroll(site, "Bob", [Clip(clip("guest", "enrol"))], force=True).person.name == "Bob"


def test_a_guest_is_never_admitted_nor_made_a_member_unasked(site):
    for options in ({}, {"replace": True}):
        assert enroll(site, "gus", [Clip(clip("guest", "enrol"))], **options).person.guest
    with pytest.raises(ClaimError, match="guest"):
        site.verifier("gus")
    enroll(site, "gus", [Clip(clip("guest"))], guest=False)
    assert site.verify("gus", clip("guest")).accepted


def test_another_process_sees_a_change_of_members_at_once(site, home):
    before = site.claim("alice").voiceprints[Band.WIDE]
    with Site(home) as other:
        enroll(other, "Ivy", [Clip(IVY)])
    after = site.claim("alice").voiceprints[Band.WIDE]
    assert (before.statistics.others, after.statistics.others) == (1, 2)
    assert not np.array_equal(before.hypotheses.anti_means, after.hypotheses.anti_means)


@pytest.mark.parametrize("keep_audio", [True, False])
def test_removal_leaves_nothing_of_the_voice_anywhere(site, home, keep_audio):
    site.settings = msgspec.structs.replace(site.settings, keep_audio=keep_audio)
    before = site.verify("alice", clip("member"))
    ivy = enroll(site, "Ivy Unusual", [Clip(IVY)]).person
    traces = [
        blob[at : at + 24]
        for blob in stored_blobs(site, ivy.name).values()
        for at in range(1000, 30_000, 1500)
        if len(set(blob[at : at + 24])) > 8
    ]

    def left():
        stored = b"".join(path.read_bytes() for path in home.iterdir())
        named = b"Ivy Unusual" in (home / "voices.db").read_bytes()  # the log keeps the name
        return named + sum(trace in stored for trace in traces)

    assert left() > 50
    site.roster.remove("ivy unusual")
    assert left() == 0
    assert site.verify("alice", clip("member")) == before


def test_a_folder_of_digits_must_have_all_ten(site, tmp_path):
    folder = shutil.copytree(CLIPS / "member/digits", tmp_path / "digits")
    shutil.rmtree(folder / "7")
    with pytest.raises(EnrolmentError, match="no folder for the digit 7"):
        enroll(site, "alice", read_clips([folder]))
    write(folder / "7/empty.wav", hiss(1))
    with pytest.raises(EnrolmentError, match="no usable take of 7"):
        enroll(site, "alice", read_clips([folder]))


def test_a_take_of_the_wrong_digit_is_noticed(shared_site):
    speech = shared_site.backend().voices.speech(shared_site.roster.get("alice"))[Band.WIDE]
    parameters, digits = shared_site.model.parameters.prompt, [at // 3 for at in range(30)]
    sounds = [features_of_take(take[0], parameters) for digit in speech.takes for take in digit]

    def strays():
        astray = strayness(np.array(digits), distances_between(sounds))
        return set(np.flatnonzero(astray >= RETAKE_STRAYNESS[0]))

    assert strays() == set()
    sounds[0], sounds[13] = sounds[13], sounds[0]
    assert {0, 13} <= strays()


@pytest.mark.parametrize(
    ("name", "spelling"),
    [
        ("Mary Ann", " mary  ANN"),
        ("Zoë", "ZOE\u0308"),
        ("Straße", "STRASSE"),
        ("李雷", "李雷"),
        ("../x'; --", "../X'; --"),
    ],
)
def test_a_name_is_only_text(site, home, name, spelling):
    files = set(home.parent.rglob("*"))
    enroll(site, name, [Clip(IVY)])
    assert site.roster.get(spelling).name == name
    assert set(home.parent.rglob("*")) == files


@pytest.mark.parametrize("name", ["", " ", "x" * 101, "a\x1b[2J", "a\u202eb", "\udcff"])
def test_a_name_that_cannot_be_shown_is_refused(site, name):
    with pytest.raises(RtverifyError, match="name"):
        enroll(site, name, [Clip(IVY)])


def test_clear_digits_in_steady_rain_are_enrolled_and_rain_alone_is_not(site):
    folder = need_corpus() / "dev/digits-2/r3s2"
    takes = [(d, read_audio(p)) for d in range(10) for p in sorted((folder / str(d)).iterdir())[:3]]
    assert enroll(
        site, "Ivy", [Clip(in_rain(take, 10), digit=d) for d, take in takes]
    ).person.digits
    with pytest.raises(EnrolmentError, match="only noise"):
        enroll(site, "Rain", [Clip(in_rain(take, -40), digit=d) for d, take in takes])
