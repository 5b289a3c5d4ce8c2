import json

import pytest

from rtverify import RtverifyError
from rtverify.evaluation.labels import meaning
from rtverify.evaluation.trials import read_trials

PAIRS = [
    ("1", "0"),
    ("1,0", "0.00"),
    ("tgt", "imp"),
    ("TRUE", "FALSE"),
    ("Yes", "No"),
    ("genuine", "impostor"),
    ("same", "Different"),
    (1, 0),
    (True, False),
]


def perfect_scores(path, target, *impostors):
    lines = [
        {"speaker": "ann", "label": label, "decision": "accept" if label is target else "reject"}
        for label in (target, *impostors)
    ]
    path.write_text("\n".join(map(json.dumps, lines)))
    return path


@pytest.mark.parametrize(("target", "impostor"), PAIRS)
def test_evaluate_and_compare_understand_other_tools_labels(run, tmp_path, target, impostor):
    theirs = perfect_scores(tmp_path / "theirs", target, impostor, "insider")
    ours = perfect_scores(tmp_path / "ours", "target", "nontarget", "insider")
    for against in ("nontarget", impostor):
        found = json.loads(run("evaluate", theirs, "--against", against, "--json").stdout)
        for rate in (found["false_accept"], found["false_reject"]):
            assert (rate["errors"], rate["trials"]) == (0, 1)
        assert list(found["by_label"]) == [str(impostor).lower()]
    assert json.loads(run("compare", theirs, ours, "--json").stdout)["false_accept"]["a"] == 0


@pytest.mark.parametrize(
    "label",
    ["target.", "targte", "taget", "targets", "target-noisy", "tgt?", "1.", "ture", "genuin"],
)
def test_an_ambiguous_label_is_named_with_its_line_and_the_fix(run, tmp_path, label):
    message = f"line 2: the label {label!r} is ambiguous: write target"
    (tmp_path / "list").write_text(f"ann a.wav target\nann b.wav {label}")
    with pytest.raises(RtverifyError) as refusal:
        list(read_trials(tmp_path / "list"))
    assert message in str(refusal.value)
    scores = perfect_scores(tmp_path / "scores", "target", label)
    assert message in " ".join(run("evaluate", scores, code=2).stderr.split())


@pytest.mark.parametrize(
    "label",
    [
        *("insider", "replay", "near-miss", "handover", "spliced", "x", "same-sex", "sam"),
        *("nontarget.", "nontarget-far", "not target", "targeted", "10", "1272"),
    ],
)
def test_a_free_label_names_a_kind_of_impostor(label):
    assert meaning(label.upper()) == label


def test_evaluate_says_when_it_knows_no_label_as_a_true_claim(run, tmp_path):
    scores = perfect_scores(tmp_path / "scores", "wahr", "falsch")
    assert "No trial is labelled target" in run("evaluate", scores).stdout
    assert "label of impostors" in run("evaluate", scores, "--against", "1", code=2).stderr
