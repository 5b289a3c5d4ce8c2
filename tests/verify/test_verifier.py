import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtverify import Clip, Reason, RtverifyError, Site, enroll
from rtverify.features import noises
from rtverify.store.settings import Settings
from rtverify.verify.pipeline import Hearing
from tests.needs import need_corpus
from tests.speech import RATE, clip, hiss, pcm, read_audio, reader, readers, say_digits


@given(
    cuts=st.lists(st.integers(0, 5 * RATE), max_size=40),
    voice=st.sampled_from(["member", "impostor"]),
    prompt=st.sampled_from([None, "47291"]),
)
def test_how_the_audio_is_cut_never_changes_the_decision(shared_site, cuts, voice, prompt):
    samples = say_digits(voice, prompt) if prompt else clip(voice)
    verifier = shared_site.verifier("alice", prompt)
    for part in np.split(samples, sorted(cuts)):
        verifier.feed(part)
    assert verifier.finish() == shared_site.verify("alice", samples, prompt)


def test_it_stops_early_both_ways(shared_site):
    member, impostor = (
        shared_site.verify("alice", clip(voice)) for voice in ("member", "impostor")
    )
    assert (member.reason, impostor.reason) == (Reason.MATCH, Reason.WRONG_VOICE)
    assert max(member.decided_at, impostor.decided_at) < 0.7 * len(clip("member")) / RATE


def test_the_frame_sum_gives_the_score_that_the_site_calibrates_on(shared_site):
    engine, person = shared_site.engine, shared_site.roster.get("alice")
    hearing = Hearing.of(shared_site.model.features, engine, clip("member"))
    voiceprint = shared_site.voiceprint(person)
    summed = hearing.stream.scorer(voiceprint.target, voiceprint.anti)(hearing.moments[-1].speech)
    difference = shared_site.voices.model(person) - shared_site.gallery.anti_model(person.id)
    assert summed == pytest.approx(difference @ hearing.stream.piece().sample, rel=1e-3)


@pytest.mark.parametrize("kind", noises.KINDS)
def test_made_up_noise_is_never_accepted(shared_site, kind):
    random = np.random.default_rng(1)
    for _ in range(12):
        noise = kind(20 * RATE, random)
        decision = shared_site.verify("alice", noise / np.abs(noise).max() / 2)
        assert not decision.accepted
        assert (decision.llr or 0) < 3


def test_recorded_noise_is_never_accepted(library):
    with Site(library) as site:
        for path in (need_corpus() / "dev/noise").iterdir():
            noise = read_audio(path)
            assert not any(site.verify(name, noise).accepted for name in readers(8))


def test_silence_gives_no_llr_and_ends_at_the_limit(shared_site):
    decision = shared_site.verifier("alice", wait_seconds=3).feed(np.zeros(10 * RATE))
    assert (decision.reason, decision.llr, decision.decided_at) == (Reason.NO_SPEECH, None, 3.0)


def test_a_burst_of_the_members_voice_is_too_little(shared_site):
    decision = shared_site.verifier("alice").feed(
        np.concatenate([clip("member")[: RATE // 2 + 2000], hiss(4)])
    )
    assert decision.reason == Reason.TOO_LITTLE_SPEECH


def test_one_sound_of_the_members_held_for_long_is_not_accepted(shared_site):
    for at in range(4000, 60_000, 4000):
        assert not shared_site.verify("alice", np.tile(clip("member")[at : at + 800], 150)).accepted


def test_speech_that_never_convinces_ends_at_the_limit(household):
    with Site(
        household,
        settings=Settings(
            prior=1e-9, cost_false_accept=1e9, cost_false_reject=1, max_speech_seconds=3
        ),
    ) as site:
        decision = site.verifier("alice").feed(np.tile(clip("member"), 3))
    assert decision.reason == Reason.UNDECIDED
    assert 3 <= decision.speech_seconds <= 3.1


def test_a_lower_rate_or_a_higher_cost_raises_the_threshold(library):
    def upper(**policy):
        with Site(library, settings=Settings(**policy)) as site:
            return site.claim(readers(1)[0])[1].thresholds(4.0)[1]

    assert upper(false_accept=0.01) < upper() < upper(false_accept=1e-5)
    bayes = upper(prior=0.9, cost_false_accept=900, cost_false_reject=2)
    assert bayes == pytest.approx(np.log(900 * 0.1 / (2 * 0.9)), abs=1e-3)


def test_no_costs_are_laxer_than_the_loosest_rate(library):
    def thresholds(**policy):
        with Site(library, settings=Settings(**policy)) as site:
            rule = site.claim(readers(1)[0])[1]
            return [rule.thresholds(seconds) for seconds in (0.75, 4.0, 6.0)]

    reckless = thresholds(prior=0.999, cost_false_accept=1, cost_false_reject=1)
    assert reckless == thresholds(false_accept=0.1)


def test_real_members_get_in_and_real_strangers_do_not(library):
    members, strangers = readers(8), readers(20)[8:]
    with Site(library) as site:
        own = [
            site.verify(name, attempt).accepted for name in members for attempt in reader(name)[1]
        ]
        other = [
            site.verify(name, reader(who)[1][0]).accepted for name in members for who in strangers
        ]
    assert np.mean(own) >= 0.85
    assert not any(other)


def test_a_lone_member_gets_in_under_a_stricter_threshold(tmp_path, library):
    accepted = []
    for name in readers(8):
        with Site(tmp_path / name, create=True) as lone, Site(library) as full:
            enroll(lone, name, [Clip(reader(name)[0])])
            assert lone.claim(name)[1].thresholds(4.0)[1] > full.claim(name)[1].thresholds(4.0)[1]
            accepted += [lone.verify(name, attempt).accepted for attempt in reader(name)[1]]
    assert np.mean(accepted) >= 0.6


def test_the_api_takes_int16_and_names_what_it_cannot_take(shared_site):
    assert shared_site.verify("ALICE", pcm(clip("member"))).accepted
    for samples, cause in (
        (np.zeros((9, 2)), "one channel"),
        ([1, 2], "int64"),
        ([np.nan], "not numbers"),
    ):
        with pytest.raises(RtverifyError, match=cause):
            shared_site.verify("alice", samples)
