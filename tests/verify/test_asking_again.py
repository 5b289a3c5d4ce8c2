"""A second prompt in the same attempt."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtverify import Reason, RtverifyError, Site
from rtverify.store.settings import Settings
from rtverify.verify.challenge import is_counting, new_prompt, second_prompt
from tests.speech import RATE, hiss, say_digits

FIRST, SECOND = "47291", "80356"


def speech(*parts, voice="member"):
    audio = [say_digits(voice, part) if isinstance(part, str) else part for part in parts]
    return np.concatenate([*audio, hiss(3)])


def visit(site, first, second):
    verifier = site.verifier("alice", FIRST, second_prompt=SECOND)
    return verifier.answer(first) or verifier.answer(second)


def test_a_second_prompt_is_the_other_five_digits_in_a_fresh_order():
    pairs = [(first := new_prompt(), second_prompt(first)) for _ in range(2000)]
    assert all(sorted(first + second) == list("0123456789") for first, second in pairs)
    assert not any(is_counting(second) for _, second in pairs)
    assert len({second_prompt("13579") for _ in range(3000)}) == 120


def test_a_clear_member_is_not_asked_again(shared_site):
    decision = visit(shared_site, speech(FIRST), hiss(3))
    assert (decision.accepted, decision.answers) == (True, 1)


@pytest.mark.parametrize(
    "first",
    [["47231"], ["473", hiss(0.4), "47291"], ["472", hiss(3), "91"], ["4729"], ["42791"]],
    ids=["slip", "restart", "hesitation", "short", "swap"],
)
def test_a_member_who_stumbles_gets_in_on_the_second_prompt(shared_site, first):
    decision = visit(shared_site, speech(*first), speech(SECOND))
    assert (decision.accepted, decision.answers) == (True, 2)
    assert decision.decided_at > len(say_digits("member", SECOND + "47")) / RATE


def test_a_long_pause_is_reported_as_unfinished(shared_site):
    decision = shared_site.verify("alice", speech("472", hiss(3), "91"), FIRST)
    assert (decision.reason, decision.answers) == (Reason.UNFINISHED, 1)


def test_a_recording_of_other_digits_is_not_asked_again(shared_site):
    decision = visit(shared_site, speech("83650"), speech(SECOND))
    assert (decision.reason, decision.answers) == (Reason.WRONG_DIGITS, 1)


def test_a_clear_impostor_is_not_asked_again(shared_site):
    decision = visit(shared_site, speech(FIRST, voice="impostor"), speech(SECOND))
    assert (decision.reason, decision.answers) == (Reason.WRONG_VOICE, 1)


def test_the_voice_in_wrong_digits_does_not_vouch_for_the_next_answer(shared_site):
    alone = shared_site.verify("alice", speech(SECOND, voice="impostor"), SECOND)
    after = visit(shared_site, speech("47231"), speech(SECOND, voice="impostor"))
    assert (after.accepted, after.answers, after.llr) == (False, 2, alone.llr)


@pytest.mark.parametrize("second", ["80346", FIRST, "8035"])
def test_there_is_no_third_prompt(shared_site, second):
    decision = visit(shared_site, speech("47231"), speech(second))
    assert (decision.accepted, decision.answers) == (False, 2)


@pytest.fixture(scope="module")
def strict_site(household):
    """At which Alice's first answer falls between the thresholds."""
    with Site(household) as site:
        verifier = site.verifier("alice", FIRST)
        verifier.finish(speech(FIRST))
        margin = verifier.progress.llr - verifier.progress.upper
    odds = np.exp(verifier.progress.upper + margin + 1)
    costs = {"prior": 0.5, "cost_false_accept": odds**0.5, "cost_false_reject": odds**-0.5}
    with Site(household, settings=Settings(**costs)) as site:
        yield site


def test_two_undecided_answers_are_pooled(strict_site):
    verifier = strict_site.verifier("alice", FIRST, second_prompt=SECOND)
    assert verifier.answer(speech(FIRST)) is None
    assert (verifier.prompt, verifier.answers) == (SECOND, 2)
    first = verifier.history[-1][0].evidence
    verifier.answer(speech(SECOND))
    both = verifier.history[-1][0].evidence
    assert (first.answers, both.answers) == (1, 2)
    assert both.speech_seconds > 1.7 * first.speech_seconds


def test_with_no_second_answer_the_first_ones_reason_stands(shared_site):
    verifier = shared_site.verifier("alice", FIRST, second_prompt=SECOND, wait_seconds=4)
    decision = verifier.feed(speech("47231", hiss(8)))
    assert (decision.reason, decision.answers) == (Reason.WRONG_DIGITS, 2)


@given(st.integers(200, 200_000))
def test_how_the_audio_is_cut_up_changes_nothing_of_either_answer(shared_site, size):
    audio = speech("47231", hiss(3), SECOND)

    def decide(size):
        verifier = shared_site.verifier("alice", FIRST, second_prompt=SECOND)
        for at in range(0, len(audio), size):
            verifier.feed(audio[at : at + size])
        return verifier.finish()

    whole = decide(len(audio))
    assert decide(size) == whole and whole.accepted and whole.answers == 2


def test_a_second_prompt_needs_a_first(shared_site):
    with pytest.raises(RtverifyError, match="needs a first"):
        shared_site.verifier("alice", second_prompt=SECOND)
