"""What the first release wrote still opens, whole. Its own code, from git, writes it here."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import onnx
import pytest
import soxr

from rtverify import Client, Site
from rtverify.site.voices import Voices
from rtverify.store import database
from rtverify.verify.model import Band
from tests.needs import need, need_campplus
from tests.rig import assert_dies, free_port
from tests.speech import CLIPS, RATE, clip, hiss, pcm, say_digits, write

RELEASE = "3c05b31"
pytestmark = pytest.mark.xdist_group("released")

# Runs each command of a JSON list in one process, and prints what each printed.
DRIVER = """
import json, os, sys
from click.testing import CliRunner
import rtverify.cli.main as cli
assert cli.__file__.startswith(os.getcwd())
import rtverify.training.refine as refine
refine.STEPS = (0.05, 0.05)  # a step is kept if it is no worse than the first
printed = {}
for label, home, *arguments in json.load(sys.stdin):
    os.environ["RTVERIFY_HOME"] = home
    result = CliRunner().invoke(cli.rtverify, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    printed[label] = result.stdout
print(json.dumps(printed))
"""


def with_relu(source, target):
    """The export of CAM++ that the release was calibrated on, and so recognises."""
    network = onnx.load(source)
    (output,) = network.graph.output
    next(node for node in network.graph.node if output.name in node.output).output[0] = "linear"
    network.graph.node.append(onnx.helper.make_node("Relu", ["linear"], [output.name]))
    onnx.save(network, target)
    return target


def write_speech(folder):
    """The demo's three voices, and a fourth made from one of them, as `refine` needs."""
    voices = {"alice": "member", "gus": "guest", "ivy": "impostor", "low": "member"}
    for name, voice in voices.items():
        for what in ("enrol", "attempt"):
            samples = soxr.resample(clip(voice, what), RATE, RATE * (1.15 if name == "low" else 1))
            write(folder / f"{name}-{what}.wav", pcm(samples))
    write(folder / "said.wav", pcm(np.append(say_digits("member", "47291"), hiss(1))))
    lines = [
        f"{name} {other}-attempt.wav {'target' if name == other else 'nontarget'}"
        for name in ("alice", "ivy")
        for other in voices
    ]
    lines += ["alice said.wav target 47291", "alice said.wav replay 47391"]
    (folder / "trials").write_text("\n".join(lines * 10))


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """A folder with each site, its backup and its key; and what the release printed for each."""
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.run(
        ["git", "archive", RELEASE, "rtverify"], cwd=Path(__file__).parents[2], capture_output=True
    )
    need(archive.returncode == 0, f"git, and the commit {RELEASE}")
    subprocess.run(["tar", "x"], input=archive.stdout, cwd=folder, check=True)
    write_speech(folder)
    networks = {
        "neural": with_relu(need_campplus(), folder / "relu.onnx"),
        "published": need_campplus(),
    }
    commands = [["", site, "init", "--model", network] for site, network in networks.items()]
    commands.append(["", "published", "enroll", "alice", "alice-enrol.wav"])
    for site in ("gmm", "neural"):
        commands += [
            ["", site, "enroll", "Alice", "alice-enrol.wav", CLIPS / "member/digits"],
            ["", site, "enroll", "Ivy", "ivy-enrol.wav"],
            ["", site, "enroll", "Gus", "gus-enrol.wav", "--guest"],
            ["", site, "enroll", "Low", "low-enrol.wav", "--guest", "--force"],
            ["", site, "members", "set", "ivy", "--expires", "2099-01-01", "--door", "front"],
            [f"{site} refine", site, "refine", "--json", "--jobs", "1"],
            ["", site, "tune", "trials", "--yes", "--jobs", "1"],
            ["", site, "keys", "add", "relay", f"{site}.key"],
            [f"{site} log", site, "log"],
            [f"{site} members", site, "members", "--json"],
            [f"{site} score", site, "score", "trials", "--jobs", "1"],
            ["", site, "backup", f"{site}.zip"],
        ]
    done = subprocess.run(
        [sys.executable, "-c", DRIVER],
        input=json.dumps(commands, default=str),
        cwd=folder,
        env=os.environ | {"ORT_DISABLE_TELEMETRY": "1", "PYTHONPATH": str(folder)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    with closing(sqlite3.connect(folder / "gmm/audit.db")) as log, log:
        row = ("front", "ivy", 2e9, "front", "a", "Ivy", "reject", "wrong_voice", 1, -4.5, 1.5)
        log.execute(f"INSERT INTO log VALUES (1{', ?' * len(row)})", row)
    return folder, json.loads(done.stdout)


@pytest.fixture
def copy_of(released, empty_home):
    return lambda site: shutil.copytree(released[0] / site, empty_home)


def assert_decides_as_it_did(run, released, site):
    folder, printed = released
    then, now = (
        list(map(json.loads, text.splitlines()))
        for text in (printed[f"{site} score"], run("score", folder / "trials").stdout)
    )
    assert {line["decision"] for line in then if line["label"] == "target"} == {"accept"}
    assert [line["decision"] for line in now] == [line["decision"] for line in then]
    # The evidence is as it was. Only what is expected of impostors has changed.
    alice = [(a["final_llr"], b["final_llr"]) for a, b in zip(then, now, strict=True)][:4]
    assert np.corrcoef(np.transpose(alice))[0, 1] > 0.999


@pytest.mark.parametrize("restored", [False, True], ids=["site", "backup"])
@pytest.mark.parametrize("site", ["gmm", "neural"])
def test_a_tuned_and_refined_site_decides_as_it_did(run, released, copy_of, site, restored):
    folder, printed = released
    assert json.loads(printed[f"{site} refine"])["kept"]
    if restored:
        run("restore", folder / f"{site}.zip", "--yes")
    else:
        copy_of(site)
    assert_decides_as_it_did(run, released, site)
    people = zip(
        json.loads(printed[f"{site} members"]),
        json.loads(run("members", "--json").stdout),
        strict=True,
    )
    assert all(old.items() <= new.items() for old, new in people)
    assert "as enrolled" in run("refine", "--undo").stdout


def test_it_is_cautious_with_a_member_whose_impostors_it_does_not_know(run, copy_of):
    copy_of("gmm")
    run("tune", "--undo")
    with Site() as site:
        claimed = site.claim("alice")
    assert (
        claimed.rules[Band.WIDE].settled_upper
        > claimed.rules[Band.WIDE].calibration.settled_upper(0.001) + 0.5
    )


def test_its_log_and_its_key_file_still_work(run, released, copy_of, serve):
    copy_of("gmm")
    ends = {name: f"tcp://127.0.0.1:{free_port()}" for name in ("events", "requests")}
    daemon = serve("--input", "-", "--events", ends["events"], "--requests", ends["requests"])
    with Client(key=released[0] / "gmm.key", **ends) as client:
        attempt = client.claim("alice")
        daemon.write(np.append(say_digits("member", attempt.prompt), hiss(1)))
        assert client.decision(attempt).accepted
    old, new = run("log").stdout.splitlines()
    assert "Ivy: reject after 1.5 s" in old and "Alice: accept" in new


def test_it_keeps_no_audio_until_told_to_and_names_who_must_enrol_again(run, released, copy_of):
    def kept_as_audio(name):
        shown = json.loads(run("members", "show", name, "--json").stdout)
        return [(r["origin"], r["audio"]) for r in shown["recordings"]]

    home, talk = copy_of("gmm"), released[0] / "ivy-enrol.wav"
    run("enroll", "ivy", talk)
    with (home / "settings.toml").open("a") as settings:
        settings.write("keep_audio = true\n")
    run("enroll", "ivy", talk)
    assert kept_as_audio("ivy") == [("unknown", False), ("file", False), ("file", True)]
    said = run("engine", "neural", "--model", need_campplus(), "--yes").stderr
    assert "enrol again to move: Alice, Gus, Low." in said
    for name in ("alice", "ivy"):
        run("verify", name, released[0] / f"{name}-attempt.wav")


def test_its_people_move_to_todays_gmm_with_nobody_enrolling_again(run, released, copy_of):
    copy_of("gmm")
    assert "enrol again" not in run("engine", "gmm", "--yes").stderr
    run("verify", "alice", released[0] / "said.wav", "--prompt", "47291")


def test_a_site_made_with_the_published_network_gets_its_calibration(run, released, copy_of):
    copy_of("published")
    run("verify", "alice", released[0] / "alice-attempt.wav")
    run("verify", "alice", released[0] / "ivy-attempt.wav", code=1)


def die_at_statement(number):
    connect, seen = sqlite3.connect, []

    def trace(statement):
        seen.append(statement)
        if len(seen) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA cache_size=1")  # so that half-done work reaches the file
        connection.set_trace_callback(trace)
        return connection

    database.sqlite3.connect = traced
    Site()


def die_after_one_voice(_):
    save = Voices.save
    Voices.save = lambda *a: (save(*a), a[1].name == "Gus" and os.kill(os.getpid(), signal.SIGKILL))
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    Site()


@pytest.mark.parametrize(
    ("die", "number", "version"),
    [*((die_at_statement, n, 1) for n in (8, 17, 19)), (die_after_one_voice, 0, 3)],
)
def test_a_kill_in_mid_migration_leaves_the_old_site_or_the_new(
    run, released, copy_of, die, number, version
):
    home = copy_of("gmm")
    assert_dies(lambda: die(number))
    with closing(sqlite3.connect(home / "voices.db")) as left:
        assert left.execute("PRAGMA user_version").fetchone() == (version,)
    unchanged = (home / "voices.db").read_bytes() == (released[0] / "gmm/voices.db").read_bytes()
    assert unchanged == (version == 1)
    assert_decides_as_it_did(run, released, "gmm")
