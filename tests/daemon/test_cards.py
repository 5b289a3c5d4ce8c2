"""Claims by card, by PIN and with no name, and members' hours."""

import json
from datetime import datetime, timedelta

import msgspec
import numpy as np
import pytest

from rtverify import ClaimError, Client, Site, enroll
from rtverify.verify.search import MOST_MEMBERS
from tests.speech import CLIPS, counters, hiss, real_answer, real_enrolment, say_digits

CARD, PIN = "0012345678", "918273"


def answer(daemon, prompt):
    daemon.write(np.append(say_digits("member", prompt), hiss(1)))


def test_a_card_or_a_pin_stands_for_its_holder_and_is_nowhere_on_disk(home, run, serve):
    printed = run(
        "members", "set", "alice", "--card", CARD, "--pin", "-", stdin=f"{PIN}\r\n"
    ).output
    daemon = serve("--input", "-")
    for number in (CARD, PIN, "00-1234 5678"):
        granted = daemon.ask(op="claim", card=number)
        assert granted["speaker"] == "Alice"
        answer(daemon, granted["prompt"])
        assert daemon.next("decision")["decision"] == "accept"
    assert daemon.ask(op="claim", card=CARD[2:])["error"] == "unknown_card"
    assert daemon.ask(op="claim", card=CARD, speaker="alice")["error"] == "bad_request"
    assert daemon.ask(op="claim")["error"] == "bad_request"
    daemon.next("refusal")
    told = printed + run("log").stdout + run("members", "show", "alice").stdout + daemon.log
    assert "refused (unknown_card), card " in told
    files = [path.read_bytes() for path in home.iterdir() if path.is_file()]
    for text in (*files, told.encode(), json.dumps(daemon.seen).encode()):
        assert CARD[2:].encode() not in text and PIN.encode() not in text


def test_guessing_makes_even_the_right_card_wait(home, run, serve):
    run("members", "set", "alice", "--pin", PIN)
    daemon = serve("--input", "-")
    errors = [daemon.ask(op="claim", card=f"000{n}")["error"] for n in range(7)]
    assert errors == ["unknown_card"] * 5 + ["wait"] * 2
    assert daemon.ask(op="claim", card=PIN)["retry_after"] > 20
    assert run("log").stdout.count("unknown_card") == 5
    run("waits", "clear", "front")
    assert daemon.ask(op="claim", card=PIN)["ok"]


def test_a_new_card_ends_the_old_one_even_in_mid_attempt(home, run, serve, tmp_path):
    run("members", "set", "alice", "--card", CARD)
    run("enroll", "alice", CLIPS / "member/enrol.opus", CLIPS / "member/digits", "--replace")
    run("backup", tmp_path / "site.zip")
    daemon = serve("--input", "-")
    prompt = daemon.ask(op="claim", card=CARD)["prompt"]
    run("members", "set", "alice", "--card", "04:A2:2B:1C")
    answer(daemon, prompt)
    assert daemon.next("decision")["reason"] == "revoked"
    assert daemon.ask(op="claim", card=CARD)["error"] == "unknown_card"
    assert daemon.ask(op="claim", card="04a22b1c")["ok"]
    daemon.finish()
    assert "would work again" in run("restore", tmp_path / "site.zip", code=2).stderr


def test_a_number_belongs_to_one_person_and_goes_with_them(home, run):
    run("members", "set", "alice", "--card", CARD)
    assert "Alice already" in run("members", "set", "gus", "--pin", CARD, "--member", code=2).stderr
    assert json.loads(run("members", "show", "gus", "--json").stdout)["guest"]
    assert "4 to 16" in run("members", "set", "alice", "--pin", "12", code=2).stderr
    run("members", "remove", "alice")
    run("members", "set", "gus", "--card", CARD)
    assert "card" not in run("members", "set", "gus", "--card", "none").stdout


def test_a_member_gets_in_only_within_their_hours(home, run, serve, tmp_path):
    def span(start, end):
        first, last = (datetime.now() + timedelta(hours=hours) for hours in (start, end))
        return f"{first:%a %H:%M}-{last:%H:%M}"

    run("backup", tmp_path / "site.zip")
    run("members", "set", "alice", "--hours", span(1, 2))
    assert "back in: Alice" in run("restore", tmp_path / "site.zip", code=2).stderr
    daemon = serve("--input", "-")
    assert "only at these hours" in daemon.claim()["message"]
    with Site() as site, pytest.raises(ClaimError, match="hours"):
        site.verifier("alice")
    run("members", "set", "alice", "--hours", span(1, 2), "--hours", span(-1, 1))
    answer(daemon, daemon.claim()["prompt"])
    assert daemon.next("decision")["decision"] == "accept"


@pytest.fixture
def family(empty_home, serve):
    with Site(create=True) as site:
        for name in counters()[:8]:
            enroll(site, name, real_enrolment(name), guest=name not in counters()[:3])
    (empty_home / "settings.toml").write_text("[doors.front]\nanyone = true\n")
    return serve("--input", "-")


def visit(daemon, speaker, claimed=None, on_progress=lambda _: None):
    def say(prompt):
        daemon.write(np.concatenate([hiss(0.3), real_answer(speaker, prompt), hiss(11)]))

    with Client() as client:
        attempt = client.claim(claimed, prompts=2)
        assert attempt.speaker == (claimed or "")
        say(attempt.prompt)
        return client.decision(attempt, on_progress, lambda event: say(event.prompt))


def test_a_door_that_takes_anyone_names_the_member_and_shares_out_the_rate(family, run):
    first, _, third, guest = counters()[:4]
    by_name, with_none = [], []
    assert visit(family, first, first, by_name.append).accepted
    assert visit(family, first, None, with_none.append).speaker == first
    assert with_none[-1].upper > by_name[-1].upper + 0.3
    assert visit(family, third).speaker == third
    run("members", "disable", third)
    for speaker in (third, guest, counters()[11]):
        decision = visit(family, speaker)
        assert not decision.accepted and decision.speaker == ""
    assert {wait["kind"] for wait in json.loads(run("waits", "--json").stdout)} == {
        "door",
        "anyone",
    }


def test_claims_with_no_name_are_locked_as_a_stolen_card_is(home, serve, run):
    (home / "settings.toml").write_text("false_accept = 0.01\n[doors.front]\nanyone = true\n")
    daemon = serve("--input", "-")
    for _ in range(5):
        daemon.ask(op="cancel", attempt=daemon.ask(op="claim")["attempt"])
        decision = daemon.next("decision")
    assert decision["locked"] and daemon.ask(op="claim")["error"] == "locked"
    run("waits", "clear", "front")
    assert daemon.ask(op="claim")["ok"]


def test_it_needs_prompts_and_a_small_household(home, serve, run):
    (home / "settings.toml").write_text("[doors.front]\nanyone = true\n")
    assert "must prompt" in run("serve", "--input", "-", "--no-prompt", code=2).stderr
    with Site() as site:
        alice = site.roster.get("alice")
        for number in range(MOST_MEMBERS):
            site.roster.save(msgspec.structs.replace(alice, id=str(number), name=f"m{number}"))
    assert serve("--input", "-").ask(op="claim")["error"] == "too_many_members"
