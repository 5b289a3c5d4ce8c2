"""Asking again, through real sockets."""

import json
import subprocess

import numpy as np

from rtverify import Client
from tests.rig import RTVERIFY
from tests.speech import hiss, say_digits, write


def with_slip(prompt):
    return np.concatenate([say_digits("member", prompt[:2] + prompt[:3] + prompt[4:]), hiss(3)])


def said(prompt):
    return np.concatenate([say_digits("member", prompt), hiss(1)])


def test_it_is_one_attempt_with_one_decision(run, home, serve):
    daemon = serve("--input", "-")
    granted = daemon.claim(prompts=2)
    daemon.write(with_slip(granted["prompt"]))
    again = daemon.next("prompt")
    assert (again["attempt"], again["door"], again["speaker"]) == (
        granted["attempt"],
        "front",
        "Alice",
    )
    assert not set(again["prompt"]) & set(granted["prompt"])
    daemon.write(said(again["prompt"]))
    decision = daemon.next("decision")
    assert (decision["decision"], decision["answers"]) == ("accept", 2)
    assert not daemon.finish()
    (entry,) = map(json.loads, run("log", "--json", "--decision", "accept").stdout.splitlines())
    assert entry["detail"] == "asked again"


def test_two_bad_answers_are_one_failure(run, home, serve):
    daemon = serve("--input", "-")
    daemon.write(with_slip(daemon.claim(prompts=9)["prompt"]))
    daemon.write(with_slip(daemon.next("prompt")["prompt"]))
    assert daemon.next("decision")["reason"] == "wrong_digits"
    assert {wait["failures"] for wait in json.loads(run("waits", "--json").stdout)} == {1}


def test_a_client_that_knows_nothing_of_it_gets_one_prompt(home, serve):
    daemon = serve("--input", "-")
    assert daemon.claim(prompts=0)["error"] == "bad_request"
    daemon.write(with_slip(daemon.claim()["prompt"]))
    assert daemon.next("decision")["reason"] == "wrong_digits"
    assert "prompt" not in {event["topic"] for event in daemon.seen}


def test_the_client_and_the_command_show_the_second_prompt(home, serve):
    daemon = serve("--input", "-")
    with Client(home) as client:
        attempt = client.claim("alice", prompts=2)
        daemon.write(with_slip(attempt.prompt))
        assert client.decision(attempt, on_prompt=lambda e: daemon.write(said(e.prompt))).accepted

    with subprocess.Popen(
        [*RTVERIFY, "claim", "alice"], stderr=subprocess.PIPE, text=True
    ) as claim:
        shown = (line.partition("Say:")[2] for line in claim.stderr if "Say:" in line)
        for answer in (with_slip, said):
            daemon.write(answer("".join(next(shown).split())))
        assert claim.wait(30) == 0


def test_score_reads_a_second_answer_only_if_it_is_asked_for(run, home, tmp_path):
    for name, samples in (
        ("good", said("47291")),
        ("slip", with_slip("47291")),
        ("b", said("80356")),
    ):
        write(tmp_path / f"{name}.wav", samples)
    (tmp_path / "trials.csv").write_text(
        "claimed,path,label,prompt,path 2,prompt 2\n"
        "alice,good.wav,target,47291,missing.wav,80356\n"
        "alice,slip.wav,target,47291,b.wav,80356\n"
        "alice,slip.wav,target,47291,,\n"
        "alice,slip.wav,target,47291,missing.wav,80356\n"
    )
    lines = list(map(json.loads, run("score", tmp_path / "trials.csv", code=2).stdout.splitlines()))
    assert [(line["reason"], line.get("answers")) for line in lines] == [
        ("match", 1),
        ("match", 2),
        ("wrong_digits", 1),
        ("unreadable", None),
    ]
    assert lines[1]["decided_at"] > lines[2]["decided_at"] + 3
