"""Guided enrolment at inputs that are not microphones."""

import collections
import os
import queue
import threading
from contextlib import suppress

import numpy as np
import pytest

from rtverify import Site
from rtverify.enrolment.enrol import Application
from rtverify.enrolment.session import rehearse_at_door
from rtverify.errors import AudioError
from rtverify.store.home import Home
from tests.speech import CLIPS, clip, hiss, pcm, say_digits


class Person:
    """A screen that answers what it is asked, into a named pipe."""

    def __init__(self, pipe):
        self.told, self._takes, self._to_say = [], collections.Counter(), queue.Queue()
        threading.Thread(target=self._speak, args=[pipe], daemon=True).start()

    def ask(self, text):
        digits = text.partition("Say:")[2].split()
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
    clips, origin = rehearse_at_door(Home(empty_home), None, None, person, apply)
    assert origin == ("door", "hall") and person.told[-1].startswith("The trial: accept")
    with Site(create=True) as site:
        assert apply(site, clips).store(origin).person.digits


def test_an_input_that_ends_too_soon_says_so(home):
    with pytest.raises(AudioError, match="ended before"):
        source = str(CLIPS / "member/said/1.opus")
        rehearse_at_door(Home(home), None, source, Person(home / "unused"), apply)
