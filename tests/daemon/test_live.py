"""The daemon at a virtual microphone, in real time."""

import collections
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest

from rtverify import Site
from tests.needs import need_campplus, need_corpus, need_program
from tests.rig import RTVERIFY, until
from tests.speech import CLIPS, clip, hiss, read_audio, reader, readers, say_digits

SUBSCRIBER = """
import json, sys, zmq
events = zmq.Context().socket(zmq.SUB)
events.connect(sys.argv[1])
events.subscribe("")
events.recv_multipart()
print("joined", flush=True)
while True:
    topic, body = events.recv_multipart()
    if topic == b"decision":
        print(json.loads(body)["decision"], flush=True)
"""


def working(door):
    return door["state"] == "idle"


def test_a_plain_subscriber_hears_a_real_member_accepted_and_a_stranger_rejected(
    library_home, sound, serve
):
    member, stranger = readers(9)[::8]
    daemon = serve("--no-prompt", env=sound.env)
    command = [sys.executable, "-c", SUBSCRIBER, daemon.home.endpoint("events")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as subscriber:
        try:
            assert subscriber.stdout.readline() == "joined\n"
            for who, expected in ((member, "accept\n"), (stranger, "reject\n")):
                assert daemon.claim(member)["ok"]
                player = sound.play(np.concatenate(reader(who)[1][:2]))
                assert subscriber.stdout.readline() == expected
                player.kill()
                daemon.door(lambda door: door["attempt"] is None)
        finally:
            subscriber.kill()


@pytest.mark.parametrize("fault", ["killed", "frozen", "muted", "swapped"])
def test_a_failed_microphone_rejects_shows_and_comes_back(home, sound, serve, fault):
    sound.plug("other")
    sound.play(hiss(60, 1e-3))
    sound.play(hiss(60, 1e-3), "other")
    daemon = serve(env=sound.env)
    daemon.door(working)
    daemon.claim()
    time.sleep(0.5)
    {
        "killed": sound.kill,
        "frozen": sound.freeze,
        "muted": lambda: sound.pactl("set-source-mute", "mic.monitor", "1"),
        "swapped": lambda: sound.pactl("unload-module", sound.module),
    }[fault]()
    assert daemon.next("decision")["reason"] == "input_failed"
    assert daemon.door(lambda door: door["state"] == "fault")["fault"]
    {
        "killed": sound.start,
        "frozen": sound.thaw,
        "muted": lambda: sound.pactl("set-source-mute", "mic.monitor", "0"),
        "swapped": lambda: sound.plug("mic"),
    }[fault]()
    sound.hush()
    sound.play(hiss(60, 1e-4))
    daemon.door(working)
    sound.play(say_digits("member", daemon.claim()["prompt"]))
    assert daemon.next("decision")["reason"] == "match"


def test_doctor_judges_the_microphone_and_the_site(home, sound):
    def doctor():
        done = subprocess.run(
            [*RTVERIFY, "doctor", "--json"], env=os.environ | sound.env, capture_output=True
        )
        return done.returncode, {
            f["check"]: f["message"] for f in json.loads(done.stdout) if f["status"] == "fault"
        }

    (home / "voices.db").chmod(0o666)
    code, faults = doctor()
    assert (code, set(faults)) == (2, {"input", "permissions"})
    assert "unmute" in faults["input"] and "chmod" in faults["permissions"]
    (home / "voices.db").chmod(0o660)
    sound.play(hiss(30, 1e-3))
    assert doctor() == (0, {})


class Terminal:
    """A shell in tmux."""

    def __init__(self, sound):
        need_program("tmux")
        self._tmux, self._env = ["tmux", "-S", f"{sound.folder}/tmux"], os.environ | sound.env
        self.tmux("new-session", "-d", "-x", "150", "-y", "200", "sh")

    def tmux(self, *arguments):
        return subprocess.check_output([*self._tmux, *arguments], env=self._env, text=True)

    def run(self, *arguments):
        self.tmux(
            "send-keys", f"clear; {shlex.join([*RTVERIFY, *arguments])}; echo exit=$?", "Enter"
        )
        until(lambda: not re.search(r"exit=\d", self.screen))

    @property
    def screen(self):
        return self.tmux("capture-pane", "-p")

    def shows(self, pattern):
        return until(lambda: re.search(pattern, self.screen), 60)

    def answer(self, say, codes="0"):
        """Call `say` with each list of digits that is asked for, until one of these exit codes."""
        answered = 0
        while not re.search(rf"exit=[{codes}]", screen := self.screen):
            assert not re.search(r"exit=[1-9]", screen), screen
            asked = re.findall(r"Say: ([\d ]+)", screen)
            if len(asked) > answered:
                say(asked[answered].split())
                answered += 1
            time.sleep(0.03)
        return screen


@pytest.fixture
def terminal(home, sound):
    opened = Terminal(sound)
    yield opened
    opened.tmux("kill-server")


def test_guided_enrolment_then_a_prompted_claim_at_a_running_door(
    home, sound, serve, terminal, run
):
    run("members", "remove", "alice")
    sound.play(hiss(280, 1e-4))
    daemon = serve(env=sound.env)
    terminal.run("enroll", "Zoë")
    terminal.shows(r"Talk for[\s\S]*level \[")
    assert "enrolment" in daemon.claim("gus")["message"]
    sound.play(clip("member", "enrol")[:-60_000])
    asked, takes = [], collections.Counter()

    def say(digits):
        asked.append(digits)
        if len(asked) == 2:  # a sentence in place of a digit must be taken again
            sound.play(clip("member")[30_000:62_000])
        elif len(digits) == 1:
            sound.play(read_audio(CLIPS / f"member/digits/{digits[0]}/{takes[digits[0]] % 3}.opus"))
            takes.update(digits)
        else:
            sound.play(say_digits("member", digits))

    screen = terminal.answer(say)
    assert "did not sound like" in screen and "The trial: accept" in screen, screen

    daemon.door(lambda door: door["state"] == "enrolling")
    daemon.door(working)
    assert [e.get("error") for e in daemon.seen if e["topic"] != "status"] == ["busy"]
    terminal.run("claim", "zoë")
    sound.play(say_digits("member", terminal.shows(r"Say: ([\d ]+)")[1].split()))
    terminal.shows(r"LLR[\s\S]*accept after[\s\S]*exit=0")


def test_ctrl_c_leaves_the_site_unchanged(home, sound, terminal):
    before = (home / "voices.db").read_bytes()
    terminal.run("enroll", "alice", "--replace")
    terminal.shows("Talk for")
    sound.play(clip("impostor"))
    terminal.shows(r" [1-9]% done")
    terminal.tmux("send-keys", "C-c")
    terminal.shows("Interrupted")
    assert (home / "voices.db").read_bytes() == before
    with Site() as site:
        assert site.verify("alice", clip("member")).accepted


def test_the_readmes_door_admits_a_lone_members_real_speech_and_not_a_strangers(
    empty_home, sound, serve, terminal, run
):
    member, stranger = sorted((need_corpus() / "dev/digits").iterdir())[1:3]

    def take(speaker, digit, number):
        return read_audio(sorted((speaker / digit).iterdir())[number])

    shutil.rmtree(empty_home)
    run("init", "--engine", "neural", "--model", need_campplus())
    sound.play(hiss(280, 1e-4))
    talk = np.concatenate([take(member, d, n) for n in (8, 9) for d in "3141592687"] * 2)
    taken = collections.Counter()

    def answer(digits):
        if len(digits) > 1:
            return np.concatenate([take(member, digit, 5) for digit in digits])
        taken.update(digits)
        return take(member, digits[0], taken[digits[0]] % 5)

    terminal.run("enroll", "alice")
    terminal.shows("Talk for")
    player = sound.play(talk)
    terminal.shows("that is enough")
    player.kill()
    terminal.answer(lambda digits: sound.play(answer(digits)))
    serve(env=sound.env).door(working)

    def claim(speaker):
        terminal.run("claim", "alice")
        screen = terminal.answer(
            lambda digits: sound.play(np.concatenate([take(speaker, d, 6) for d in digits])),
            codes="01",
        )
        return re.search(r"(?s)(accept|reject) after.*exit=(\d)", screen).groups()

    # A lone member's threshold is strict, and the prompt is random: they may need another try.
    assert any(claim(member) == ("accept", "0") for _ in range(3)), terminal.screen
    assert claim(stranger) == ("reject", "1"), terminal.screen
