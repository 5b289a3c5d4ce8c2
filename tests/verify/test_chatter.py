"""Other people's talk, near and far, before and behind the member's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtverify import Reason
from tests.speech import RATE, clip, hiss, say_digits

PROMPT = "47291"
ANSWER = np.concatenate([say_digits("member", PROMPT), hiss(1.5)])


def behind(speech, below_db, lead_seconds):
    late = np.pad(speech, (round(lead_seconds * RATE), 0))
    talk = np.resize(clip("impostor", "enrol"), len(late))
    return late + talk * (speech.std() / talk.std() * 10 ** (-below_db / 20))


def decide(site, audio, prompt):
    return site.verifier("alice", prompt, wait_seconds=10).finish(audio)


@pytest.mark.parametrize("lead_seconds", [0, 2, 8])
@pytest.mark.parametrize("below_db", [22, 30, 40])
@pytest.mark.parametrize("prompt", [PROMPT, None])
def test_far_talk_neither_ends_an_attempt_nor_spoils_it(
    shared_site, prompt, below_db, lead_seconds
):
    speech = ANSWER if prompt else clip("member")
    decision = decide(shared_site, behind(speech, below_db, lead_seconds), prompt)
    assert decision.accepted
    assert decision.speech_seconds < 1.25 * decide(shared_site, speech, prompt).speech_seconds + 0.6


@pytest.mark.parametrize("prompt", [PROMPT, None])
def test_far_talk_alone_is_rejected_when_the_claim_expires(shared_site, prompt):
    decision = decide(shared_site, np.resize(clip("impostor", "enrol"), 40 * RATE) / 40, prompt)
    assert not decision.accepted and 10 <= decision.decided_at < 20


@pytest.mark.parametrize("gain_db", [-25, -40])
@pytest.mark.parametrize("prompt", [PROMPT, None])
def test_a_member_who_speaks_softly_is_heard(shared_site, prompt, gain_db):
    speech = ANSWER if prompt else clip("member")
    assert decide(shared_site, speech * 10 ** (gain_db / 20), prompt).accepted


@pytest.mark.parametrize("pause_seconds", [0.4, 1.2, 4])
@pytest.mark.parametrize("voice", ["member", "guest"])
def test_a_word_before_the_answer_is_no_evidence(shared_site, voice, pause_seconds):
    word = clip(voice)[: RATE // 2 + 1600]
    plain = decide(shared_site, ANSWER, PROMPT)
    decision = decide(shared_site, np.concatenate([word, hiss(pause_seconds), ANSWER]), PROMPT)
    assert decision.accepted and decision.llr == pytest.approx(plain.llr, rel=0.1)


def test_a_radio_as_loud_as_the_member_does_not_end_a_prompted_attempt(shared_site):
    audio = np.concatenate([clip("guest"), hiss(1.2), ANSWER])
    assert decide(shared_site, audio, PROMPT).accepted


def test_a_word_and_a_long_pause_do_not_end_an_attempt_with_no_prompt(shared_site):
    audio = np.concatenate([clip("member")[: RATE // 2 + 1600], hiss(4), clip("member")])
    assert decide(shared_site, audio, None).accepted


def test_an_impostor_at_the_door_is_still_rejected_at_once(shared_site):
    decision = decide(shared_site, np.append(say_digits("impostor", PROMPT), hiss(12)), PROMPT)
    assert decision.reason is Reason.WRONG_VOICE and decision.decided_at < 6
    assert decide(shared_site, clip("impostor"), None).decided_at < 3


def test_chatter_cannot_keep_a_recording_going_for_ever(shared_site):
    words = np.tile(np.concatenate([clip("guest")[:RATE], hiss(1.2)]), 30)
    decision = shared_site.verify("alice", np.concatenate([words, ANSWER]), PROMPT)
    assert decision.reason is not Reason.MATCH and decision.decided_at < 27


@given(st.integers(200, 100_000), st.sampled_from([PROMPT, None]))
def test_how_the_audio_is_cut_up_does_not_change_whom_it_follows(shared_site, size, prompt):
    audio = behind(ANSWER, 25, 4.3)
    cut, shared = (shared_site.verifier("alice", prompt) for _ in range(2))
    for at in range(0, len(audio), size):
        cut.feed(audio[at : at + size])
    assert cut.finish() == shared.answer(audio)


def test_saying_an_answer_again_louder_is_not_another_chance(shared_site):
    mixed = np.concatenate(list(map(say_digits, ["member"] * 3 + ["impostor"] * 2, PROMPT)))
    verifier = shared_site.verifier("alice", PROMPT)
    decision = verifier.finish(np.concatenate([mixed / 8, ANSWER]))
    assert verifier.history[-1][0].evidence.answers == 1
    assert not decision.accepted and decision.decided_at < len(mixed) / RATE + 1
