import hashlib
import http.server
import os
import subprocess
import sys
import threading

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from rtverify import ClaimError, Clip, Reason, Site, enroll, read_clips
from rtverify.errors import ModelError
from rtverify.features.filterbank import power_spectra
from rtverify.features.frontend import DELAY, NETWORK_MEL
from rtverify.models.network import Network, load_onnxruntime
from rtverify.site.download import CAMPPLUS
from rtverify.verify import model as models
from tests.needs import need_campplus
from tests.rig import RTVERIFY
from tests.speech import CLIPS, clip, hiss, on_telephone, pcm, reader, readers, say_digits

ATTEMPT = CLIPS / "member/attempt.opus"
METADATA = {
    "framework": "3d-speaker",
    "sample_rate": "16000",
    "normalize_samples": "0",
    "output_dim": "80",
}


def averager(path, pooling="ReduceMean", bands=80, **metadata):
    """A crude speaker model: the shape of the mean spectrum."""
    nodes = [
        helper.make_node(pooling, ["feats"], ["mean"], axes=[1], keepdims=0),
        helper.make_node("MatMul", ["mean", "ripple"], ["embs"]),
    ]
    ripple = np.eye(bands) - np.roll(np.eye(bands), 2, axis=0)
    graph = helper.make_graph(
        nodes,
        "averager",
        [helper.make_tensor_value_info("feats", onnx.TensorProto.FLOAT, [1, "T", bands])],
        [helper.make_tensor_value_info("embs", onnx.TensorProto.FLOAT, [1, bands])],
        [numpy_helper.from_array((ripple + 1e-3 * np.eye(bands)).astype(np.float32), "ripple")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    helper.set_model_props(model, METADATA | metadata)
    onnx.save(model, path)
    return path


@pytest.fixture
def neural_home(run, empty_home):
    run("init", "--engine", "neural", "--model", need_campplus())
    run("enroll", "alice", CLIPS / "member/enrol.opus", CLIPS / "member/digits")
    return empty_home


def test_campplus_is_recognised_and_decides_with_and_without_prompts(neural_home, serve):
    with Site() as site:
        assert site.model.calibration.is_fitted
        whole = site.verify("alice", pcm(clip("member")))
        assert whole.accepted
        assert site.verify("alice", clip("impostor")).reason == Reason.WRONG_VOICE
        assert site.verify("alice", say_digits("member", "47291"), "47291").accepted
        assert (
            site.verify("alice", say_digits("member", "47391"), "47291").reason
            == Reason.WRONG_DIGITS
        )
        narrow = [site.verify("alice", on_telephone(clip(v))) for v in ("member", "impostor")]
        assert [decision.reason for decision in narrow] == [Reason.MATCH, Reason.WRONG_VOICE]
    daemon = serve("--input", "-", "--speaker", "alice", "--no-prompt")
    daemon.write(
        np.concatenate([clip("member"), hiss(2), clip("impostor")])
    )  # far faster than it can listen
    first, second = daemon.finish()
    assert (first["llr"], first["decided_at"], second["decision"]) == (
        whole.llr,
        whole.decided_at,
        "reject",
    )


def test_a_site_made_before_its_network_was_recognised_gets_the_calibration(
    run, empty_home, tmp_path, monkeypatch, caplog
):
    def make():
        run("init", "--model", need_campplus())
        run("enroll", "alice", CLIPS / "member/enrol.opus")

    with monkeypatch.context() as earlier:
        earlier.setattr(models, "KNOWN_NETWORKS", ())
        make()
        assert "accepts nobody" in run("verify", "alice", ATTEMPT, code=2).stderr
    mended = run("verify", "alice", ATTEMPT).stdout
    assert "made again" in caplog.text and "model_set" in run("log").stdout
    monkeypatch.setenv("RTVERIFY_HOME", str(tmp_path / "fresh"))
    make()
    assert run("verify", "alice", ATTEMPT).stdout == mended


@pytest.mark.parametrize("calibrated", [False, True])
def test_a_site_made_while_its_network_was_computed_wrongly_is_mended_or_told_how(
    run, empty_home, tmp_path, monkeypatch, caplog, calibrated
):
    embed = Network.embed
    with monkeypatch.context() as earlier:
        earlier.setattr(Network, "embed", lambda self, energies: np.roll(embed(self, energies), 1))
        if calibrated:
            earlier.setattr(models, "SITE_ALONE", models.Model.load().calibration)
        run("init", "--model", averager(tmp_path / "m.onnx"))
        run("enroll", "alice", CLIPS / "member/enrol.opus")
    said = run("verify", "alice", ATTEMPT, code=2).stderr
    if calibrated:
        assert "onnxruntime before 1.29" in said and "rtverify engine neural" in said
        run("engine", "neural", "--model", empty_home / "network.onnx")
        assert "8 voices" in run("verify", "alice", ATTEMPT, code=2).stderr
    else:
        assert "8 voices" in said and "made again" in caplog.text


def test_an_onnxruntime_that_computes_wrongly_is_refused(run, empty_home, tmp_path, monkeypatch):
    monkeypatch.setattr(load_onnxruntime(), "__version__", "1.28.1")
    said = run("init", "--model", averager(tmp_path / "m.onnx"), code=2).stderr
    assert "onnxruntime>=1.29" in said


def test_telemetry_is_off_before_onnxruntime_loads(empty_home, tmp_path):
    spy = "import os; raise SystemExit(os.environ.get('ORT_DISABLE_TELEMETRY'))"
    (tmp_path / "onnxruntime.py").write_text(spy)
    env = os.environ | {"PYTHONPATH": str(tmp_path), "ORT_DISABLE_TELEMETRY": "0"}
    command = [*RTVERIFY, "init", "--model", averager(tmp_path / "m.onnx")]
    assert subprocess.run(command, env=env, capture_output=True).stderr == b"1\n"


def test_a_wespeaker_model_hears_a_hamming_window_with_the_mean_removed(run, empty_home, tmp_path):
    run("init", "--model", averager(tmp_path / "m.onnx", "ReduceMax", framework="wespeaker"))
    samples = clip("member")[:32_000]
    with Site() as site:
        heard, network = site.model.features.of(samples).features, site.model.engine.network
    hamming = NETWORK_MEL(power_spectra(samples[80:], "hamming"))
    np.testing.assert_allclose(heard[DELAY + 2 :], hamming[: len(heard) - DELAY - 2], atol=1e-3)
    tilt = np.linspace(0, 9, 80, dtype=np.float32)
    np.testing.assert_allclose(network.embed(hamming + tilt), network.embed(hamming), atol=1e-4)


def test_an_unknown_model_accepts_nobody_until_the_site_can_calibrate_it(run, empty_home, tmp_path):
    assert "accepts nobody" in run("init", "--model", averager(tmp_path / "m.onnx")).stderr
    names = readers(16)
    with Site() as site:
        for count, name in enumerate(names[:8]):
            if count:
                with pytest.raises(ClaimError, match=f"8 voices, and it has {count}"):
                    site.verifier(names[0])
            enroll(site, name, [Clip(reader(name)[0])])
        own = [site.verify(name, reader(name)[1][0]) for name in names[:8]]
        other = [site.verify(name, reader(who)[1][0]) for name in names[:8] for who in names[8:]]
    assert not any(decision.accepted for decision in other)
    assert np.mean([d.llr for d in own]) > np.mean([d.llr for d in other]) + 2


def test_the_metadata_says_how_features_are_scaled(tmp_path):
    energies = np.random.default_rng(0).normal(20, 1, (50, 80)).astype(np.float32)
    raw, scaled = (
        Network(averager(tmp_path / "m.onnx", normalize_samples=n).read_bytes(), "m") for n in "01"
    )
    np.testing.assert_allclose(
        scaled.embed(energies), raw.embed(energies - 2 * np.log(32768)), atol=1e-4
    )
    assert not np.allclose(scaled.embed(energies), raw.embed(energies), atol=1e-3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"framework": "nemo"}, "framework"),
        ({"sample_rate": "8000"}, "sample_rate"),
        ({"bands": 40}, "80 filterbank"),
        ({"output_dim": "192"}, "does not give"),
    ],
)
def test_a_wrong_model_is_refused_and_makes_no_site(run, empty_home, tmp_path, options, cause):
    assert cause in run("init", "--model", averager(tmp_path / "m.onnx", **options), code=2).stderr
    assert not empty_home.exists()


def test_a_missing_extra_is_named(run, empty_home, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert '".[neural]"' in run("init", "--engine", "neural", code=2).stderr
    assert not empty_home.exists()


def test_init_leaves_a_site_with_voiceprints_alone(run, home, tmp_path):
    assert "rtverify engine" in run("init", "--model", averager(tmp_path / "m.onnx"), code=2).stderr
    with Site() as site:
        assert site.verify("alice", clip("member")).accepted


def test_a_swapped_network_is_refused(run, empty_home, tmp_path):
    run("init", "--model", averager(tmp_path / "m.onnx"))
    averager(empty_home / "network.onnx", normalize_samples="1")
    with pytest.raises(ModelError, match=r"network\.onnx"):
        Site()


@pytest.fixture
def hub(tmp_path):
    data = averager(tmp_path / "m.onnx").read_bytes()
    authorisations = []

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            authorisations.append(self.headers["Authorization"])
            self.send_response(
                404 if "missing" in self.path or "/resolve/" not in self.path else 200
            )
            for header in (
                ("X-Repo-Commit", self.path.split("/")[-2]),
                ("ETag", '"e"'),
                ("Content-Length", len(data)),
            ):
                self.send_header(*header)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(data)

    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}
        yield os.environ | env | {"HF_TOKEN": "hf_private"}, data, authorisations
        server.shutdown()


def test_a_download_is_checked_and_kept_in_the_site(hub, empty_home):
    env, data, authorisations = hub

    def init(**published):
        code = (
            "from rtverify.site import download as d; from rtverify.cli.main import main;"
            f"d.download.__defaults__ = (d.CAMPPLUS._replace(**{published}),); main()"
        )
        command = [sys.executable, "-c", code, "init", "--engine", "neural"]
        return subprocess.run(
            command, env=env | {"RTVERIFY_HOME": str(empty_home)}, capture_output=True, text=True
        )

    address = CAMPPLUS._replace(file="missing").address
    assert address.startswith("https://huggingface.co/")
    for failed, cause in ((init(), "wrong SHA-256"), (init(file="missing"), address)):
        assert (failed.returncode, cause in failed.stderr, empty_home.exists()) == (
            2,
            True,
            False,
        ), failed.stderr
    assert init(sha256=hashlib.sha256(data).hexdigest()).returncode == 0
    assert (empty_home / "network.onnx").read_bytes() == data
    assert set(authorisations) == {None}
    with Site() as site:
        assert (
            enroll(site, "alice", read_clips([CLIPS / "member/enrol.opus"])).person.speech_seconds
            > 10
        )
