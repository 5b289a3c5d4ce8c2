import json

import numpy as np
import pytest

from rtverify import Clip, Site, enroll
from rtverify.evaluation.scoring import score
from rtverify.evaluation.trials import read_trials
from rtverify.training import refine
from rtverify.training.calibrate import scaled, with_uppers
from rtverify.training.tune import hear_trials, tune
from rtverify.verify.policy import Policy
from rtverify.verify.stopping import Rule
from tests.speech import hiss, reader, readers, write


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
        return hear_trials(site, read_trials(trials))


def llr():
    with Site() as site:
        return site.verify(name := readers(1)[0], reader(name)[1][0]).llr


def test_calibration_sees_the_decisions_that_the_door_makes(library, trials):
    with Site(library) as site:
        heard, lines = (
            hear_trials(site, read_trials(trials)),
            list(score(site, read_trials(trials))),
        )
        accepted, at = heard.decide(site.calibration, site.settings)
    assert accepted.tolist() == [line.decision == "accept" for line in lines]
    np.testing.assert_allclose(
        heard.looks[np.arange(len(at)), at, 2], [line.decided_at for line in lines], rtol=1e-6
    )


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
        assert list(site.calibration.weights) == found["calibration"]["weights"]
        site.roster.remove("newcomer")
    run("tune", "--undo")
    assert llr() == before


def test_with_enough_trials_the_threshold_follows_the_rate(run, library_home, trials):
    (library_home / "settings.toml").write_text("false_accept = 0.1")
    found = json.loads(run("tune", trials, "--json", stdin="").stdout)
    assert found["supported"]
    assert 0.01 < found["tuned"]["false_accept"]["rate"] <= 0.1


def passing_scores(calibration, standing, policy):
    """The least score that is accepted, at each site size and look."""
    scores = []
    for others in range(10):
        rule = Rule(calibration, standing._replace(others=others), policy)
        for seconds in (0.75, 1.5, 3.0, 4.0, 6.0):
            offset, one = rule.llr(0.0, seconds), rule.llr(1.0, seconds)
            scores.append((rule.thresholds(seconds)[1] - offset) / (one - offset))
    return np.array(scores)


def assert_no_laxer(library, tuned, now, policy):
    with Site(library) as site:
        standing = site.claim(readers(1)[0])[0].standing
    after, before = (passing_scores(c, standing, policy) for c in (tuned, now))
    assert np.all(after >= before - 1e-3)  # a rule rounds its LLRs to four places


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
    tuned = tune(heard, base, raised, Policy(false_accept=asked)).calibration
    for rate in kept:
        assert_no_laxer(library, tuned, raised, Policy(false_accept=rate))


def test_too_few_trials_never_lower_a_threshold_that_costs_set(library, heard, shared_site):
    base = shared_site.model.calibration
    wary = scaled(base, -4.0, 1.0)
    costs = Policy(prior=0.5, cost_false_accept=1000, cost_false_reject=1)
    assert_no_laxer(library, tune(heard, base, wary, costs).calibration, wary, costs)


def test_tune_understands_other_tools_labels(library, trials, heard):
    text = trials.read_text().replace(" nontarget", " 0").replace(" target", " TGT")
    trials.with_name("numbered").write_text(text)
    with Site(library) as site:
        again = hear_trials(site, read_trials(trials.with_name("numbered")))
    assert again.target.tolist() == heard.target.tolist()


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
    monkeypatch.setitem(
        refine.METHODS, "mmi", lambda task, models, step: np.roll(models, 1, axis=1)
    )
    before = llr()
    assert "nothing was changed" in run("refine").stdout and llr() == before


def test_a_change_of_members_drops_a_refinement_and_says_so(run, library_home, monkeypatch):
    monkeypatch.setitem(refine.METHODS, "mmi", lambda task, models, step: models)
    assert "Kept" in run("refine").stdout
    with Site() as site:
        assert "dropped" in str(
            enroll(site, "newcomer", [Clip(reader(readers(9)[-1])[0])]).warnings
        )
    run("refine")
    assert "dropped" in run("members", "remove", "newcomer").stderr
    assert "no refinement" in run("refine", "--undo").stdout
