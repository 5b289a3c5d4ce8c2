import subprocess

import numpy as np
import pytest
import soxr

from rtverify import ClaimError, Clip, Reason, Site, enroll, read_audio, read_clips
from rtverify.store.settings import Settings
from rtverify.verify.challenge import is_counting, new_prompt
from rtverify.verify.model import Band
from tests.needs import need_corpus, need_program
from tests.speech import CLIPS, RATE, clip, hiss, say_digits

PROMPT = "47291"


def said(site, *parts, prompt=PROMPT):
    audio = [say_digits("member", part) if isinstance(part, str) else part for part in parts]
    return site.verify("alice", np.concatenate([*audio, hiss(3)]), prompt)


def test_prompts_are_five_different_digits_and_never_counting():
    prompts = [new_prompt() for _ in range(20_000)]
    assert all(len(set(prompt)) == len(prompt) == 5 and prompt.isdigit() for prompt in prompts)
    assert len(set(prompts)) > 14_000
    assert not {"01234", "12345", "98765", "54321"} & set(prompts)
    assert not is_counting(PROMPT)


def test_the_member_saying_any_prompt_is_accepted_as_they_finish(shared_site):
    random = np.random.default_rng(0)
    for prompt in ("".join(map(str, random.permutation(10)[:5])) for _ in range(40)):
        decision = said(shared_site, prompt, prompt=prompt)
        assert decision.accepted and decision.prompted
        assert abs(decision.decided_at - len(say_digits("member", prompt)) / RATE) < 0.4


@pytest.mark.parametrize(
    "digits",
    [
        "83650",
        "47231",
        "42791",
        "4791",
        "7291",
        "19274",
        "83647291",
        "0123456789",
        "836504729183650",
    ],
)
def test_other_digits_are_rejected_as_such(shared_site, digits):
    assert said(shared_site, digits).reason == Reason.WRONG_DIGITS


@pytest.mark.parametrize("prompt", ["01234", "23456", "56789"])
def test_counting_does_not_pass_by_containing_the_prompt(shared_site, prompt):
    assert said(shared_site, "0123456789", prompt=prompt).reason == Reason.WRONG_DIGITS


def test_the_members_other_words_are_not_the_prompt(shared_site):
    assert said(shared_site, clip("member")).reason == Reason.WRONG_DIGITS


def test_another_voice_is_rejected_as_such(shared_site):
    assert said(shared_site, say_digits("impostor", PROMPT)).reason == Reason.WRONG_VOICE


def test_a_recording_cannot_vouch_for_somebody_elses_digits(shared_site):
    audio = np.concatenate([say_digits("member", "47"), say_digits("impostor", "291"), hiss(3)])
    verifier = shared_site.verifier("alice", PROMPT)
    assert not verifier.finish(audio).accepted

    # An early look, at the member's digits alone, would have passed.
    assert any(read.long_enough and read.llr >= read.upper for _, read in verifier.history)


def test_pauses_a_cough_and_a_hum_of_thought_are_passed_over(shared_site):
    cough = hiss(0.25, 0.2) * np.linspace(1, 0, RATE // 4, dtype=np.float32) ** 2
    um = np.tile(clip("member", "said/1")[-6000:-4400], 3)
    assert said(shared_site, cough, "47", hiss(1.5), um, hiss(0.3), "291").accepted


@pytest.mark.parametrize("tempo", [0.7, 1.4])
def test_a_slower_or_quicker_speaker_passes(shared_site, tempo):
    need_program("sox")
    raw = ["-t", "f32", "-r", "16000", "-c", "1", "-"]
    changed = subprocess.check_output(
        ["sox", *raw, *raw, "tempo", "-s", str(tempo)], input=say_digits("member", PROMPT).tobytes()
    )
    assert said(shared_site, np.frombuffer(changed, np.float32)).accepted


def test_digits_spoken_as_one_phrase_pass(tmp_path):
    need_program("espeak-ng")

    def speak(text, speed=150):
        raw = subprocess.check_output(["espeak-ng", "--stdout", "-s", str(speed), text])
        return soxr.resample(np.frombuffer(raw[44:], "<i2") / np.float32(50_000), 22_050, RATE)

    takes = [
        Clip(speak(f"{d}{end}", speed), digit=d)
        for d in range(10)
        for end, speed in ((".", 130), (",", 150), ("", 170))
    ]
    # This tests the digits. At the default rate, a lone gmm member's phrase often ends undecided.
    with Site(tmp_path, create=True, settings=Settings(false_accept=0.1)) as site:
        enroll(site, "robot", takes)
        for prompt, other in (("47291", "47391"), ("80536", "85036"), ("61904", "61974")):
            assert site.verify("robot", speak(" ".join(prompt)), prompt).accepted
            assert (
                site.verify("robot", speak(" ".join(other)), prompt).reason == Reason.WRONG_DIGITS
            )


def test_real_arabic_digits_work_with_no_recogniser(tmp_path):
    speakers = sorted((need_corpus() / "dev/digits").iterdir())[:5]
    takes = {
        s.name: [[read_audio(p) for p in sorted((s / str(d)).iterdir())[:5]] for d in range(10)]
        for s in speakers
    }
    with Site(tmp_path, create=True) as site:
        for name, theirs in takes.items():
            enroll(site, name, [Clip(take, digit=d) for d in range(10) for take in theirs[d][:3]])
        spoken = [
            (name, np.concatenate([theirs[int(d)][at] for d in PROMPT]))
            for name, theirs in takes.items()
            for at in (3, 4)
        ]
        assert np.mean([site.verify(name, audio, PROMPT).accepted for name, audio in spoken]) >= 0.7
        assert not any(site.verify(name, audio, "47391").accepted for name, audio in spoken)


def test_a_member_without_digits_is_told_how_to_add_them(site):
    enroll(site, "Ivy", read_clips([CLIPS / "impostor/enrol.opus"]))
    with pytest.raises(ClaimError, match="rtverify enroll") as refusal:
        site.verifier("ivy", PROMPT)
    assert refusal.value.code == "no_digits"


def test_a_prompt_is_judged_by_digits_and_not_by_anybodys_talk(shared_site):
    talk, digits = (
        shared_site.claim("alice", prompted=p).voiceprints[Band.WIDE].statistics
        for p in (False, True)
    )
    assert digits.own > talk.own
    assert (talk.others, digits.others) == (1, 0)  # Gus enrolled no digits


@pytest.mark.parametrize("place", [0, 3], ids=["first", "last"])
def test_two_digits_in_another_voice_spoil_an_answer_that_passes_as_a_whole(household, place):
    voices = ["impostor" if place <= at < place + 2 else "member" for at in range(len(PROMPT))]
    audio = np.concatenate([*map(say_digits, voices, PROMPT), hiss(3)])
    with Site(household, settings=Settings(false_accept=0.1)) as site:
        assert site.verify("alice", audio, PROMPT).reason == Reason.MIXED_VOICES


def test_a_digit_before_the_answer_passes_and_two_within_it_do_not(shared_site):
    assert said(shared_site, "8" + PROMPT).accepted
    assert said(shared_site, "4780291").reason == Reason.WRONG_DIGITS
