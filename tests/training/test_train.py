import json
import subprocess
import sys

import numpy as np
import pytest

from rtverify import Clip, Site, enroll
from rtverify.audio.corpus import read_corpus
from rtverify.features.augmentation import Augmentation
from rtverify.features.frontend import FeatureConfig, FrontEndParameters
from rtverify.training import background, shards
from rtverify.training.enhancer import train_enhancer
from rtverify.training.train import train_engine
from rtverify.verify.model import SHIPPED, Model
from tests.needs import need_corpus
from tests.rig import free_port, until
from tests.speech import clip, hiss, reader, readers


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    for speaker in sorted(p for p in (need_corpus() / "background/books").iterdir() if p.is_dir())[
        :24
    ]:
        (folder / speaker.name).symlink_to(speaker)
    (folder / "broken.wav").write_text("not sound")
    (folder / ".DS_Store").touch()
    return folder


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


def test_the_shipped_model_is_small_and_gives_credit():
    assert SHIPPED.stat().st_size <= 10_000_000
    assert "LibriSpeech" in Model.load().credits


@pytest.mark.parametrize("options", ["gmm", "vq", "vq --distortion euclidean", "gaussian"])
def test_each_kind_of_model_makes_a_safe_site(run, empty_home, corpus, cache, tmp_path, options):
    done = run(
        "train",
        corpus,
        "--model",
        *options.split(),
        "--components",
        32,
        "--cache",
        cache,
        "-o",
        tmp_path / "m.npz",
        "--json",
    )
    assert "broken.wav" in json.loads(done.stdout)["skipped"][0]
    run("init", "--model", tmp_path / "m.npz")
    members, strangers = readers(6), readers(14)[6:]
    with Site() as site:
        assert site.model.engine.name == options.split()[0]
        for name in members:
            enroll(site, name, [Clip(reader(name)[0])])
        own = [site.verify(name, reader(name)[1][0]) for name in members]
        other = [site.verify(name, reader(who)[1][0]) for name in members for who in strangers]
    assert not any(decision.accepted for decision in other)
    assert np.median([d.llr for d in own]) > np.median([d.llr for d in other]) + 1


def engine_arrays(corpus, cache, **where):
    recipe = background.Recipe(components=16, iterations=3)
    work = shards.Shards(**where)
    return train_engine(
        [read_corpus([corpus])], recipe, Model.load().features.enhancer, Augmentation(), work, cache
    ).engine.arrays()


def test_an_interrupted_run_resumes_and_gives_the_same_model(corpus, cache, monkeypatch):
    whole, stages = engine_arrays(corpus, cache), []

    def interrupt(stage, *_):
        if stage.startswith("EM, pass 3"):
            raise KeyboardInterrupt

    monkeypatch.setattr(FeatureConfig, "of", None)  # features now have to come from the cache
    with pytest.raises(KeyboardInterrupt):
        engine_arrays(corpus, cache, report=interrupt)
    resumed = engine_arrays(
        corpus, cache, mapper=map, report=lambda stage, *_: stages.append(stage)
    )
    assert {stage for stage in stages if stage.startswith("EM")} == {"EM, pass 3 of 3"}
    np.testing.assert_equal(resumed, whole)


def test_dask_gives_the_same_model_though_a_worker_is_killed(corpus, cache, tmp_path):
    from rtverify.training.cluster import cluster

    address, dask = f"tcp://127.0.0.1:{free_port()}", [sys.executable, "-m"]
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    commands = [["distributed.cli.dask_scheduler", "--port", address.rpartition(":")[2], *local]]
    commands += [
        ["distributed.cli.dask_worker", address, "--no-nanny", "--nthreads", "1", *local]
    ] * 2
    with (tmp_path / "log").open("w") as log:
        processes = [
            subprocess.Popen(dask + command, cwd=tmp_path, stderr=log) for command in commands
        ]
    try:
        until(lambda: (tmp_path / "log").read_text().count("Registered to") == 2, 90)
        with cluster(address) as mapper:
            spread = engine_arrays(
                corpus,
                tmp_path / "cache",
                mapper=mapper,
                report=lambda stage, *_: stage.startswith("EM, pass 2") and processes[1].kill(),
            )
        assert processes[1].poll() is not None
    finally:
        for process in processes:
            process.kill()
            process.wait()
    for name, array in engine_arrays(corpus, cache).items():
        np.testing.assert_allclose(spread[name], array, atol=1e-3, err_msg=name)


def test_a_new_enhancer_learns_speech_from_noise(corpus):
    enhancer = train_enhancer(read_corpus([corpus]), Augmentation(), scenes=100, steps=500)
    features = FeatureConfig(enhancer, FrontEndParameters())
    assert features.of(clip("member")).speech.mean() > 0.5
    assert features.of(hiss(5, 0.1)).speech.mean() < 0.05


def test_too_small_a_corpus_is_refused_and_writes_nothing(run, corpus, cache, tmp_path):
    one = next(path for path in corpus.iterdir() if path.is_dir())
    assert (
        "--components"
        in run(
            "train", one, "--components", 4096, "--cache", cache, "-o", tmp_path / "m.npz", code=2
        ).stderr
    )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("split", ["--folds 2", "--folds 3 --by recording"])
def test_cross_validation_is_better_than_chance(run, corpus, cache, split):
    found = json.loads(
        run(
            "crossval", corpus, "--model", "gaussian", "--cache", cache, "--json", *split.split()
        ).stdout
    )
    assert found["by_speaker"][0] <= found["eer"] <= found["by_speaker"][1] < 0.3


def test_the_jackknife_leaves_out_each_speaker(run, corpus, cache, tmp_path):
    for speaker in sorted(path for path in corpus.iterdir() if path.is_dir())[:5]:
        (tmp_path / speaker.name).symlink_to(speaker)
    found = json.loads(
        run(
            "crossval", tmp_path, "--model", "gaussian", "--jackknife", "--cache", cache, "--json"
        ).stdout
    )
    assert found["folds"] == 5 and found["eer"] < 0.3


def test_a_sweep_gives_both_errors_for_each_setting(run, corpus, cache, tmp_path):
    settings = [
        "--components",
        "8",
        "--cepstra",
        "20",
        "--seconds",
        "2,16",
        "-o",
        tmp_path / "s.svg",
    ]
    points = json.loads(run("sweep", corpus, "--cache", cache, "--json", *settings).stdout)
    assert [(point["setting"], point["value"]) for point in points] == [
        ("components", 8),
        ("cepstra", 20),
        ("seconds", 2),
        ("seconds", 16),
    ]
    assert all(max(point["training"], point["held_out"]) < 0.2 for point in points)
    assert "held out" in (tmp_path / "s.svg").read_text()
