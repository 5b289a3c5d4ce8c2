import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtverify import Reason, RtverifyError, Site
from rtverify.features import noises
from rtverify.store.settings import Settings
from rtverify.verify.engines import Evidence
from rtverify.verify.looks import Look
from rtverify.verify.model import Band
from rtverify.verify.pipeline import FeaturePipeline
from tests.needs import need_corpus
from tests.speech import (
    RATE,
    clip,
    colleagues,
    hiss,
    on_telephone,
    pcm,
    read_audio,
    reader,
    readers,
    say_digits,
)


@given(
    cuts=st.lists(st.integers(0, 7 * RATE), max_size=40),
    voice=st.sampled_from(["member", "impostor"]),
    prompt=st.sampled_from([None, "47291"]),
    narrow=st.booleans(),
)
def test_how_the_audio_is_cut_never_changes_the_decision(shared_site, cuts, voice, prompt, narrow):
    samples = say_digits(voice, prompt) if prompt else clip(voice)
    if narrow:
        samples = on_telephone(np.concatenate([hiss(3.7), samples]))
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


def test_the_linear_score_is_the_one_that_the_site_calibrates_on(shared_site):
    backend, person = shared_site.backend(), shared_site.roster.get("alice")
    pipeline = FeaturePipeline.of(backend.model, clip("member"))
    count = pipeline.utterance().state(pipeline.steps).speech_frames
    accumulator = pipeline.utterance().accumulator(count)
    voice = backend.voices.voice(person, Band.WIDE)
    scorer = accumulator.scorer(backend.voiceprints(person)[Band.WIDE].hypotheses)
    difference = voice.model.vector - backend.gallery(Band.WIDE).anti_model(person.id, voice).vector
    expected = difference @ accumulator.summary().embedding
    assert scorer(count).score == pytest.approx(expected, rel=1e-3)


def test_progress_carries_a_running_sum_that_rises_for_the_member_and_falls_for_others(shared_site):
    sums = {}
    for voice in ("member", "guest"):
        verifier = shared_site.verifier("alice", "47291")
        verifier.finish(clip(voice))
        sums[voice] = [look.evidence.frame_llr for look, _ in verifier.history]
        assert verifier.progress.frame_llr == pytest.approx(sums[voice][-1], abs=1e-3)
    assert len(sums["member"]) > 5 and np.all(np.diff([0, *sums["member"]]) >= 0)
    assert sums["guest"][-1] < 0


def test_a_claims_evidence_does_not_depend_on_which_others_shared_its_recording(shared_site):
    def last_evidence(*orders):
        pipeline = FeaturePipeline.of(shared_site.model, clip("member"))
        pipeline.utterance().state(pipeline.steps)
        accumulator = pipeline.utterance().accumulator(300)
        for counts in orders:
            scorer = accumulator.scorer(
                shared_site.claim("alice").voiceprints[Band.WIDE].hypotheses
            )
            found = [scorer(count) for count in counts]
        return found[-1]

    assert last_evidence([211]) == last_evidence([50, 137, 300], [20, 75, 211])


def test_both_kinds_of_evidence_move_the_llr(office):
    with Site(office) as site:
        rule = site.claim(colleagues()[0]).rules[Band.WIDE]
    plain, linear, framed = (
        rule.read(Look(Evidence(3.0, *evidence), 3.0, True, False)).llr
        for evidence in ((0, 0), (1, 0), (0, 100))
    )
    assert linear > plain and framed > plain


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
    decision = shared_site.verifier("alice", wait_seconds=5).feed(
        np.concatenate([clip("member")[: RATE // 2 + 2000], hiss(6)])
    )
    assert (decision.reason, decision.decided_at) == (Reason.TOO_LITTLE_SPEECH, 5.0)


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


def test_a_lower_rate_or_a_higher_cost_raises_the_threshold(office):
    def upper(**policy):
        with Site(office, settings=Settings(**policy)) as site:
            return min(
                site.claim(name).rules[Band.WIDE].thresholds(Evidence(4.0, 0))[1]
                for name in colleagues()[:12]
            )

    assert upper(false_accept=0.01) < upper() < upper(false_accept=1e-5)
    bayes = upper(prior=0.9, cost_false_accept=900, cost_false_reject=2)
    assert bayes == pytest.approx(np.log(900 * 0.1 / (2 * 0.9)), abs=1e-3)


def test_no_costs_are_laxer_than_the_loosest_rate(library):
    def thresholds(**policy):
        with Site(library, settings=Settings(**policy)) as site:
            rule = site.claim(readers(1)[0]).rules[Band.WIDE]
            return [rule.thresholds(Evidence(seconds, 0)) for seconds in (0.75, 4.0, 6.0)]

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
    assert np.mean(own) >= 0.6  # each has their own microphone, so none is another's peer
    assert not any(other)


def test_the_api_takes_int16_and_names_what_it_cannot_take(shared_site):
    assert shared_site.verify("ALICE", pcm(clip("member"))).accepted
    for samples, cause in (
        (np.zeros((9, 2)), "one channel"),
        ([1, 2], "int64"),
        ([np.nan], "not numbers"),
    ):
        with pytest.raises(RtverifyError, match=cause):
            shared_site.verify("alice", samples)
