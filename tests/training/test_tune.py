import dataclasses
import json

import msgspec
import numpy as np
import pytest

from rtverify import Clip, Site, enroll, learn, read_audio
from rtverify.evaluation.scoring import score
from rtverify.evaluation.trials import read_trials
from rtverify.training.calibrate import scaled, with_uppers
from rtverify.training.discriminative import METHODS
from rtverify.training.refine import refine
from rtverify.training.tune import hear_trials, refit, tune
from rtverify.verify.engines import Evidence
from rtverify.verify.looks import Look
from rtverify.verify.model import Band
from rtverify.verify.peers import Likenesses
from rtverify.verify.policy import Policy
from rtverify.verify.scale import ScoreStatistics
from rtverify.verify.stopping import StoppingRule
from tests.needs import need_corpus
from tests.speech import clip, hiss, reader, readers, say_digits, write


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    folder, members, lines = tmp_path_factory.mktemp("trials"), readers(8), []
    for who in readers(24):
        for at, attempt in enumerate(reader(who)[1]):
            write(
                folder / f"{who}-{at}.wav",
                attempt + hiss(5, attempt.std() * at / 8)[: len(attempt)],
            )
            lines += (
                [f"{who} {who}-{at}.wav target"]
                if who in members
                else [f"{name} {who}-{at}.wav nontarget" for name in members]
            )
    (folder / "list").write_text("\n".join(lines))
    return folder / "list"


@pytest.fixture(scope="module")
def heard(library, trials):
    with Site(library) as site:
        return hear_trials(site, site.backend(), read_trials(trials))


def llr():
    with Site() as site:
        return site.verify(name := readers(1)[0], reader(name)[1][0]).llr


def assert_sees_the_doors_decisions(site, path):
    heard = hear_trials(site, site.backend(), read_trials(path)).trials
    lines = list(score(site, read_trials(path)))
    accepted, at = heard.decide(site.backend().calibrations[Band.WIDE], site.settings)
    assert accepted.tolist() == [line.decision == "accept" for line in lines]
    decided_at = heard.looks.audio_seconds[np.arange(len(at)), at]
    np.testing.assert_allclose(decided_at, [line.decided_at for line in lines], rtol=1e-6)
    return lines


def test_calibration_sees_the_decisions_that_the_door_makes(library, trials):
    with Site(library) as site:
        assert_sees_the_doors_decisions(site, trials)


def test_tune_covers_prompted_trials_and_fits_to_those_of_the_voice(run, home, tmp_path):
    digits = [Clip(clip("impostor", f"said/{digit}"), digit=digit) for digit in range(10)]
    random, lines = np.random.default_rng(0), []
    for number in range(12):
        prompt, other = ("".join(map(str, random.permutation(10)[:5])) for _ in range(2))
        for name, rival, voice in (("alice", "ivy", "member"), ("ivy", "alice", "impostor")):
            path = write(
                tmp_path / f"{voice}{number}.wav", np.append(say_digits(voice, prompt), hiss(3))
            )
            lines += [
                f"{name} {path.name} target {prompt}",
                f"{rival} {path.name} nontarget {prompt}",
                f"{name} {path.name} replay {other}",
            ]
    (tmp_path / "list").write_text("\n".join(lines))
    with Site() as site:
        enroll(site, "ivy", [Clip(clip("impostor", "enrol")), *digits])
        scored = assert_sees_the_doors_decisions(site, tmp_path / "list")
    assert {line.reason for line in scored if line.label == "replay"} == {"wrong_digits"}
    found = json.loads(run("tune", tmp_path / "list", "--json", stdin="").stdout)
    for outcome in (found["now"], found["tuned"]):
        assert (outcome["false_accept"]["errors"], outcome["false_accept"]["trials"]) == (0, 48)
        assert outcome["false_reject"]["rate"] < 0.2


def test_tune_shows_first_asks_survives_enrolment_and_can_be_undone(run, library_home, trials):
    before = llr()
    shown = run("tune", trials, stdin="")
    assert (
        "False accepts" in shown.stdout
        and "too few impostor trials" in shown.stderr
        and llr() == before
    )
    found = json.loads(run("tune", trials, "--yes", "--json").stdout)
    assert found["tuned"]["false_accept"]["errors"] <= found["now"]["false_accept"]["errors"]
    assert llr() != before
    with Site() as site:
        enroll(site, "newcomer", [Clip(reader(readers(25)[-1])[0])])
        assert (
            site.backend().calibrations[Band.WIDE].weights.score
            == found["calibration"]["weights"]["score"]
        )
        site.roster.remove("newcomer")
    run("tune", "--undo")
    assert llr() == before


def test_with_enough_trials_the_threshold_follows_the_rate(run, library_home, trials):
    (library_home / "settings.toml").write_text("false_accept = 0.1")
    found = json.loads(run("tune", trials, "--json", stdin="").stdout)
    assert found["supported"]
    assert 0.01 < found["tuned"]["false_accept"]["rate"] <= 0.1


def passing_scores(calibration, statistics, policy):
    """The least score that is accepted, at each site size and look."""
    seconds = np.array([0.75, 1.5, 3.0, 4.0, 6.0])
    scores = []
    for others in range(10):
        rule = StoppingRule(calibration, statistics._replace(others=others), policy)
        zero, one = (rule.read(Look(Evidence(seconds, s), 0, True, False)) for s in (0.0, 1.0))
        scores.append((zero.upper - zero.llr) / (one.llr - zero.llr))
    return np.array(scores)


def assert_no_laxer(library, tuned, now, policy):
    with Site(library) as site:
        statistics = site.claim(readers(1)[0]).voiceprints[Band.WIDE].statistics
    after, before = (passing_scores(c, statistics, policy) for c in (tuned, now))
    assert np.all(after >= before - 1e-6)


@pytest.mark.parametrize(
    ("asked", "kept"),
    [
        (0.001, (0.1, 0.01, 0.005, 0.001, 1e-4, 1e-6)),
        (0.005, (0.1, 0.01, 0.005, 0.001, 1e-4, 1e-6)),
        (0.1, (0.001, 1e-4, 1e-6)),
    ],
)
def test_too_few_trials_never_lower_what_an_earlier_tune_raised(
    library, heard, shared_site, asked, kept
):
    base = shared_site.model.calibration
    raised = scaled(with_uppers(base, np.array(base.uppers) + 4), 1.0, 1.5)
    tuned = tune(heard, raised, Policy(false_accept=asked)).calibration
    for rate in kept:
        assert_no_laxer(library, tuned, raised, Policy(false_accept=rate))


def test_too_few_trials_never_lower_a_threshold_that_costs_set(library, heard, shared_site):
    base = shared_site.model.calibration
    wary = scaled(base, -4.0, 1.0)
    costs = Policy(prior=0.5, cost_false_accept=1000, cost_false_reject=1)
    assert_no_laxer(library, tune(heard, wary, costs).calibration, wary, costs)


def test_tune_understands_other_tools_labels(library, trials, heard):
    text = trials.read_text().replace(" nontarget", " 0").replace(" target", " TGT")
    trials.with_name("numbered").write_text(text)
    with Site(library) as site:
        again = hear_trials(site, site.backend(), read_trials(trials.with_name("numbered")))
    assert again.trials.target.tolist() == heard.trials.target.tolist()


def test_swapped_labels_are_refused(run, library_home, trials):
    swapped = trials.read_text().replace(" target", " x").replace("nontarget", "target")
    trials.with_name("swapped").write_text(swapped)
    assert "check the labels" in run("tune", trials.with_name("swapped"), "--yes", code=2).stderr


@pytest.mark.parametrize("method", ["mmi", "mmi-gradient", "mce"])
def test_a_refinement_is_kept_only_if_no_worse_and_stays_safe(run, library_home, trials, method):
    def false_accepts():
        with Site() as site:
            return sum(
                line.decision == "accept"
                for line in score(site, read_trials(trials))
                if line.label != "target"
            )

    before, let_in = llr(), false_accepts()
    found = json.loads(run("refine", "--method", method, "--json").stdout)
    no_worse = all(found["after"][name] <= found["before"][name] for name in ("eer", "smoothed"))
    assert found["kept"] == no_worse == (llr() != before)
    assert false_accepts() <= let_in + 1
    run("refine", "--undo")
    assert llr() == before


def test_a_harmful_refinement_is_not_kept(run, library_home, monkeypatch):
    monkeypatch.setitem(METHODS, "mmi", lambda task, models, step: np.roll(models, 1, axis=1))
    before = llr()
    assert "nothing was changed" in run("refine").stdout and llr() == before


def test_a_change_of_members_drops_a_refinement_and_says_so(run, library_home, monkeypatch):
    monkeypatch.setitem(METHODS, "mmi", lambda task, models, step: models)
    assert "Kept" in run("refine").stdout
    with Site() as site:
        assert "dropped" in str(
            enroll(site, "newcomer", [Clip(reader(readers(9)[-1])[0])]).warnings
        )
    run("refine")
    assert "dropped" in run("members", "remove", "newcomer").stderr
    assert "no refinement" in run("refine", "--undo").stdout


def test_it_hears_a_second_answer_as_the_door_would(site, tmp_path):
    said = {"slip": ("member", "47231"), "b": ("member", "80356"), "other": ("impostor", "80356")}
    for name, (voice, digits) in said.items():
        write(tmp_path / f"{name}.wav", np.append(say_digits(voice, digits), hiss(3)))
    (tmp_path / "list").write_text(
        "alice slip.wav target 47291 b.wav 80356\n"
        "alice slip.wav nontarget 47291 other.wav 80356\n"
        "alice b.wav target 80356 slip.wav 47291\n"
    )
    lines = assert_sees_the_doors_decisions(site, tmp_path / "list")
    assert [(x.decision, x.answers) for x in lines] == [("accept", 2), ("reject", 2), ("accept", 1)]


@pytest.mark.parametrize("answers", [0, 1])
def test_a_small_sites_tuning_does_not_fall_as_it_gains_peers(heard, shared_site, answers):
    now = msgspec.structs.replace(shared_site.model.calibration, least_caution=1.0)
    lone = heard.trials.statistics_table.copy()
    lone[:, len(Likenesses._fields)] = 0  # no others
    small = dataclasses.replace(heard.trials, statistics_table=lone)
    tuned = refit(small, now, policy := Policy(false_accept=0.05))
    seen = Likenesses(own=8.0, contrast=1.5, digits=1.0, mean=0.25, mean_square=0.0625)
    grown = ScoreStatistics(seen._replace(others_contrast=1.5), others=20, own=8.0)
    assert tuned.scale(grown).known == 1
    before, after = (
        StoppingRule(tuned, statistics, policy).thresholds(Evidence(3.0, 0, answers=answers))[1]
        for statistics in (small.statistics, grown)
    )
    assert after >= before.min() - 1e-4


def test_refining_trains_the_mixtures_and_chooses_its_step_on_learnt_speech(tmp_path):
    speakers = sorted((need_corpus() / "dev/digits").iterdir())[:5]
    with Site(tmp_path, create=True) as site:
        answers = {}
        for s in speakers:
            takes = [[read_audio(p) for p in sorted((s / str(d)).iterdir())[:4]] for d in range(10)]
            enroll(site, s.name, [Clip(t, digit=d) for d in range(10) for t in takes[d][:3]])
            answers[s.name] = np.concatenate([takes[int(d)][3] for d in "47291"])
        for name, samples in answers.items():
            (verifier := site.verifier(name, "47291")).finish(samples)
            learn(site, verifier)

        def means():
            return site.claim(speakers[0].name).voiceprints[Band.WIDE].hypotheses.target_means

        before, found = means(), refine(site, "mmi", jobs=1)
        assert found.on_learnt and max(tried.step for tried in found.tried) > 0.1
        assert found.kept and not np.allclose(means(), before)
