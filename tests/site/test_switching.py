"""`rtverify engine`."""

import dataclasses
import json
import os
import shutil
import signal

import msgspec
import numpy as np
import pytest

from rtverify import Clip, Site, enroll, read_clips
from rtverify.site import switching
from rtverify.site.making import choose_model, make_site
from rtverify.store.home import Home
from rtverify.store.models import Models
from rtverify.store.store import Store
from rtverify.verify.model import Band, Model
from tests.needs import need_campplus
from tests.rig import assert_dies
from tests.speech import CLIPS, clip, hiss, say_digits


def decisions(home):
    with Site(home) as site:
        return [
            site.verify("alice", clip("member")),
            site.verify("alice", clip("impostor")),
            site.verify("alice", say_digits("member", "47291"), "47291"),
        ]


def model_files(home):
    return sorted(path.name for path in home.iterdir() if path.suffix in (".npz", ".onnx"))


@pytest.fixture(scope="module")
def other_gmm(tmp_path_factory):
    """The shipped model with another relevance factor, and so other scores."""
    model = Model.load()
    engine = msgspec.structs.replace(model.parameters.engine, relevance=9.0)
    parameters = msgspec.structs.replace(model.parameters, engine=engine)
    path = tmp_path_factory.mktemp("model") / "other.npz"
    path.write_bytes(dataclasses.replace(model, parameters=parameters).to_bytes())
    return path


def test_a_gmm_site_becomes_neural_and_back_under_a_running_daemon(run, home, serve, tmp_path):
    def attempt():
        assert daemon.claim()["ok"]
        daemon.write(np.concatenate([clip("member"), hiss(3)]))
        assert daemon.next("decision")["reason"] == "match"
        return [event for event in daemon.seen if event["topic"] == "progress"][-1]["frame_llr"]

    (home / "settings.toml").write_text("false_accept = 0.01\nlearn = false\n")
    born = Home(tmp_path / "born")
    make_site(born, file=need_campplus())
    shutil.copy(home / "settings.toml", born.settings)
    with Site(born.root) as site:
        enroll(site, "Alice", read_clips([CLIPS / "member/enrol.opus", CLIPS / "member/digits"]))
        enroll(site, "Gus", read_clips([CLIPS / "guest/enrol.opus"]), guest=True)

    as_gmm, daemon = decisions(home), serve("--input", "-", "--no-prompt")
    assert attempt() > 0
    moved = run("engine", "neural", "--model", need_campplus())
    assert "engine is neural" in moved.stdout and "Making voiceprints" in moved.stderr
    assert decisions(home) == decisions(born.root) != as_gmm
    assert attempt() is None
    run("engine", "gmm")
    assert decisions(home) == as_gmm and attempt() > 0
    assert model_files(home) == ["model.npz"]
    assert run("log").stdout.count("model_set") == 2


def test_somebody_with_no_audio_is_named_and_keeps_working_until_they_enrol_again(
    run, home, tmp_path
):
    run("members", "erase-audio", "alice", "--yes")
    before, neural = decisions(home), ("engine", "neural", "--model", need_campplus())
    assert "enrol again: Alice." in run(*neural, code=2, stdin="").stderr
    assert "engine is gmm" in run("engine").stdout and model_files(home) == ["model.npz"]
    assert "enrol again to move: Alice." in run(*neural, "--yes").stderr
    run("backup", tmp_path / "b.zip")
    run("restore", tmp_path / "b.zip", "--yes")
    assert decisions(home) == before

    run("members", "set", "gus", "--member")
    (tmp_path / "list").write_text(
        "".join(
            f"{name} {CLIPS}/{v}/attempt.opus\n"
            for name in ("alice", "gus")
            for v in ("member", "guest")
        )
    )
    lines = map(json.loads, run("score", tmp_path / "list").stdout.splitlines())
    assert [line["decision"] for line in lines] == ["accept", "reject", "reject", "accept"]

    assert "not Alice's" in run("enroll", "alice", CLIPS / "impostor/enrol.opus", code=2).stderr
    assert "to move: Alice" in run("enroll", "alice", CLIPS / "member/enrol.opus").stderr
    assert "to move" not in run("enroll", "alice", CLIPS / "member/digits").stderr
    assert [d.accepted for d in decisions(home)] == [True, False, True]
    run(*neural)
    assert model_files(home) == ["model.npz", "network.onnx"]


def test_features_alone_move_to_a_model_that_hears_alike(run, home, other_gmm, tmp_path):
    before, twin = decisions(home), shutil.copytree(home, tmp_path / "twin")
    run("members", "erase-audio", "--yes")
    assert "enrol again" not in run("engine", "gmm", "--model", other_gmm).stderr
    with Store(Home(twin)) as store:
        switching.switch_model(store, choose_model(file=other_gmm))
    assert decisions(home) == decisions(twin) != before


def test_a_tuning_is_not_lost_unasked(run, home, other_gmm):
    with Site() as site:
        site.backend().calibrations[Band.WIDE] = site.model.calibration
    assert "tuning" in run("engine", "--model", other_gmm, code=2, stdin="").stderr
    assert "tuning" not in run("engine", "gmm").stderr


def test_people_who_change_meanwhile_are_moved_as_they_are_by_then(home, other_gmm, tmp_path):
    def change(root):
        with Site(root) as site:
            enroll(site, "alice", [Clip(clip("member"))])
            enroll(site, "Ivy", [Clip(clip("impostor", "enrol"))])
            site.roster.remove("gus")

    twin, changes = shutil.copytree(home, tmp_path / "twin"), [change]
    with Store(Home(home)) as store, Store(Home(twin)) as other:
        choice = choose_model(file=other_gmm)
        done = switching.switch_model(
            store, choice, report=lambda *_: changes and changes.pop()(home)
        )
        switching.switch_model(other, choice)
    change(twin)
    assert done.left_behind == [] and decisions(home) == decisions(twin)


@pytest.mark.parametrize(
    ("moment", "moves"),
    [
        ((Models, "add"), False),
        ((switching.Voices, "save"), False),
        ((Models, "use"), False),
        ((Models, "tidy"), True),
    ],
    ids=["copying", "deriving", "committing", "tidying"],
)
def test_a_kill_leaves_the_old_site_or_the_new(run, home, other_gmm, moment, moves):
    def move_and_die():
        real = getattr(*moment)

        def die(*arguments):
            if not moves:
                real(*arguments)
            os.kill(os.getpid(), signal.SIGKILL)

        setattr(*moment, die)
        run("engine", "--model", other_gmm)

    old = decisions(home)
    assert_dies(move_and_die)
    found = decisions(home)
    run("engine", "--model", other_gmm)
    assert found == (decisions(home) if moves else old) and decisions(home) != old
    assert model_files(home) == ["model.npz"]


def test_a_model_that_cannot_be_used_changes_nothing(run, home, tmp_path):
    (tmp_path / "bad.npz").write_bytes(b"no")
    before = (home / "voices.db").read_bytes()
    assert "bad.npz" in run("engine", "gmm", "--model", tmp_path / "bad.npz", code=2).stderr
    assert (home / "voices.db").read_bytes() == before
