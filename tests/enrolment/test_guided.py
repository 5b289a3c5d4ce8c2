"""Guided enrolment at inputs that are not microphones."""

import collections
import os
import queue
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

from rtverify import Site
from rtverify.enrolment.enrol import Application
from rtverify.enrolment.session import rehearsed_at_door
from rtverify.errors import AudioError
from rtverify.store.home import Home
from rtverify.talkback.clips import Clips
from rtverify.verify.challenge import DIGITS
from tests.intercom import PipedDoor
from tests.rig import RTVERIFY
from tests.speech import CLIPS, RATE, clip, counters, hiss, pcm, real_answer, say_digits


class Person:
    """A screen that answers what it is asked, into a named pipe."""

    def __init__(self, pipe):
        self.told, self._takes, self._to_say = [], collections.Counter(), queue.Queue()
        threading.Thread(target=self._speak, args=[pipe], daemon=True).start()

    def ask(self, text, digits=""):
        if text.startswith("Talk"):
            self._to_say.put(clip("member", "enrol")[:-60_000])
        elif len(digits) == 1:
            self._takes.update(digits)
            self._to_say.put(clip("member", f"digits/{digits[0]}/{self._takes[digits[0]] % 3}"))
        elif digits:
            self._to_say.put(say_digits("member", digits))

    def tell(self, text):
        self.told.append(text)

    def meter(self, level_db, done):
        pass

    def _speak(self, pipe):
        with suppress(BrokenPipeError), pipe.open("wb", buffering=0) as writer:
            while True:
                writer.write(pcm(np.append(self._to_say.get(), hiss(0.8))))


def apply(site, clips):
    return Application(site, "Zoë", clips)


def test_a_door_whose_input_is_a_pipe_guides_an_enrolment(empty_home, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    empty_home.mkdir()
    (empty_home / "settings.toml").write_text(f'[doors.hall]\ninput = "{pipe}"\n')
    person = Person(pipe)
    with rehearsed_at_door(Home(empty_home), None, None, person, apply) as (clips, origin):
        assert origin == ("door", "hall") and person.told[-1].startswith("The trial: accept")
        with Site(create=True) as site:
            assert apply(site, clips).store(origin).person.digits


def test_an_input_that_ends_too_soon_says_so(home):
    with pytest.raises(AudioError, match="ended before"):
        source = str(CLIPS / "member/said/1.opus")
        with rehearsed_at_door(Home(home), None, source, Person(home / "unused"), apply):
            pass


def test_two_people_enrol_by_ear_alone_at_two_doors_at_once(empty_home, tmp_path, serve, run):
    def speak(name, door, pipe):
        """They hear the door, and see no screen."""
        taken, heard = collections.Counter(), []
        with pipe.open("wb") as writer:
            door.write = lambda samples: (writer.write(pcm(samples)), writer.flush())
            while not heard or heard[-1] not in ("enrolled", "not-enrolled"):
                heard += (said := door.next()).words
                if said.words == ["talk"]:
                    answer = [real_answer(name, "3141592687", take) for take in (7, 8, 9)] * 2
                    door.write(np.concatenate(answer)[: 40 * RATE])
                elif said.digits:
                    taken.update(said.digits)
                    answer = real_answer(name, said.digits, taken[said.digits[0]] % 7)
                    door.write(np.append(answer, hiss(1)))
        return heard

    run("init")
    with PipedDoor() as hall, PipedDoor() as yard, ThreadPoolExecutor() as pool:
        doors, people = (
            {"hall": hall, "yard": yard},
            dict(zip(("hall", "yard"), counters()[2:], strict=False)),
        )
        (empty_home / "settings.toml").write_text(
            "".join(
                f'[doors.{name}]\ninput = "{tmp_path / name}"\noutput = "{door.url}"\n'
                for name, door in doors.items()
            )
        )
        for name in doors:
            os.mkfifo(tmp_path / name)
        daemon = serve()
        heard = [pool.submit(speak, people[n], doors[n], tmp_path / n) for n in doors]
        commands = [
            subprocess.Popen([*RTVERIFY, "enroll", people[n], "--door", n], stderr=subprocess.PIPE)
            for n in doors
        ]
        daemon.next("status", lambda e: {d["state"] for d in e["doors"]} == {"enrolling"})
        assert "already being enrolled" in run("enroll", "x", "--door", "hall", code=2).stderr
        for command, words in zip(commands, heard, strict=True):
            shown = command.communicate()[1].decode()
            assert command.returncode == 0, shown
            assert words.result()[:3] == ["talk", "enough", "digits"]
            assert words.result()[-1] == "enrolled"
    with Site() as site:
        for name in people.values():
            assert site.roster.get(name).digits
            assert not site.verify(name, Clips(None, DIGITS).joined("47291"), "47291").accepted
            assert site.verify(name, real_answer(name, "47291", 9), "47291").llr > 0


class Forgetful(Person):
    """They fall silent for a minute before the fifth digit, and then say the wrong one."""

    def __init__(self, pipe):
        super().__init__(pipe)
        self.asked = []

    def ask(self, text, digits=""):
        self.asked.append((text, digits))
        if text.startswith("5 of 30"):
            wrong = clip("member", f"said/{(int(digits) + 3) % 10}")
            self._to_say.put(np.append(hiss(60), wrong))
        else:
            super().ask(text, digits)


def test_a_long_silence_is_survived_and_one_wrong_digit_costs_one_retake(home, tmp_path, run):
    run("members", "remove", "alice")
    os.mkfifo(pipe := tmp_path / "pipe")
    person = Forgetful(pipe)
    with rehearsed_at_door(Home(home), None, str(pipe), person, apply):
        asked = dict(person.asked)
    retakes = [digits for text, digits in person.asked if text.startswith("Once more")]
    assert retakes[0] == asked["5 of 30. Say:"] and len(retakes) <= 2
    assert any("Nothing is being heard" in told for told in person.told)
