import csv
import json
import os
import subprocess
import sys

import pytest

from rtverify.cli.main import MODULES
from rtverify.store.audit import Audit, Entry
from rtverify.store.home import Home
from tests.rig import RTVERIFY
from tests.speech import CLIPS


@pytest.mark.parametrize("command", MODULES)
def test_each_commands_help_has_an_example(run, command):
    assert f"    rtverify {command}" in run(command, "--help").stdout


@pytest.mark.parametrize(
    "arguments",
    [
        "--help",
        "members",
        "log",
        "waits",
        "claim alice --events tcp://127.0.0.1:1",
        "watch --events tcp://127.0.0.1:1",
    ],
)
def test_quick_commands_load_nothing_numerical(run, home, arguments):
    run("members")  # it measures the doors once, as the command to enrol would have
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *RTVERIFY[1:], *arguments.split()],
        capture_output=True,
        text=True,
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "click" in loaded and not loaded & {"numpy", "numba", "rich"}


def test_verify_exits_with_0_1_or_2(run, home):
    assert run("verify", "alice", CLIPS / "member/attempt.opus").stdout.startswith("accept")
    assert (
        json.loads(
            run("verify", "alice", CLIPS / "impostor/attempt.opus", "--json", code=1).stdout
        )["reason"]
        == "wrong_voice"
    )
    for arguments, cause in (
        (["bob", CLIPS / "member/attempt.opus"], "nobody named"),
        (["alice", "gone.wav"], "No such file"),
        (["alice", CLIPS], "folder"),
        (["alice", CLIPS / "member/attempt.opus", "--prompt", "abc"], "digits"),
    ):
        failed = run("verify", *arguments, code=2)
        assert cause in failed.stderr and not failed.stdout


@pytest.mark.parametrize(
    "arguments", ["members", "log", "serve", "refine", "keys", "backup b.zip", "verify a a.wav"]
)
def test_with_no_site_a_command_says_how_to_make_one(run, empty_home, arguments):
    assert "rtverify enroll" in run(*arguments.split(), code=2).stderr


def test_a_claim_with_no_daemon_is_an_error(run, home):
    assert "rtverify serve" in run("claim", "alice", code=2).stderr


def test_a_first_enrolment_says_what_the_site_lacks(run, empty_home):
    assert "no digits" in run("enroll", "alice", CLIPS / "member/enrol.opus").stderr
    assert [(p["name"], p["digits"]) for p in json.loads(run("members", "--json").stdout)] == [
        ("alice", False)
    ]
    said = run("enroll", "alice", CLIPS / "member/digits", "--door", "front").stderr
    assert "stricter with alice" in said and "Enrolling 7 more" in said


def test_limits_on_a_member_show_and_bite(run, home):
    assert (
        "expired on 2020-01-31" in run("members", "set", "alice", "--expires", "2020-01-31").stdout
    )
    assert "expired" in run("verify", "alice", CLIPS / "member/attempt.opus", code=2).stderr
    run("members", "set", "alice", "--expires", "01/02/2030", code=2)
    run("members", "set", "alice", "--expires", "never", "--door", "front")
    assert "Access:   front" in run("members", "show", "ALICE").stdout


def test_the_log_filters_and_keeps_formulas_as_text(run, home):
    with Audit(Home(home)) as audit:
        for day, name in enumerate(["=cmd|' /C x'!A0", 'Zoë, "Z"', 'Zoë, "Z"'], 20_000):
            audit.add(
                Entry(day * 86_400, "front", "a", name, "reject", "wrong_voice", True, -4.5, 1.0)
            )
    rows = list(csv.DictReader(run("log", "--csv", "--decision", "reject").stdout.splitlines()))
    assert [(row["speaker"], row["llr"]) for row in rows[:2]] == [
        ("'=cmd|' /C x'!A0", "-4.5"),
        ('Zoë, "Z"', "-4.5"),
    ]
    for options, count in (
        (["--speaker", 'zoë, "z"'], 2),
        (["--last", 1], 1),
        (["--decision", "accept"], 0),
        (["--until", "2024-01-01"], 0),
    ):
        assert len(run("log", "--json", *options).stdout.splitlines()) == count


def test_a_closed_pipe_is_quiet_and_is_not_a_reject(home):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*RTVERIFY, "members"], stdout=writer, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (141, b"")


def test_the_shell_can_complete_commands():
    env = os.environ | {
        "_RTVERIFY_COMPLETE": "bash_complete",
        "COMP_WORDS": "rtverify enr",
        "COMP_CWORD": "1",
    }
    assert subprocess.run(RTVERIFY, env=env, capture_output=True).stdout == b"plain,enroll\n"
