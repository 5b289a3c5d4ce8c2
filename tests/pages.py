"""`rtverify web`, and Chromium with a virtual microphone, for tests and for tools/."""

import collections
import os
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager

import httpx
import numpy as np
from playwright.sync_api import sync_playwright

from rtverify.store.home import Home
from rtverify.store.keys import Keys
from rtverify.web.passwords import hashed
from tests.needs import need_program
from tests.rig import RTVERIFY, free_port, until
from tests.speech import RATE

OPERATOR, PASSWORD = "sam", "a long password"
REACTION_SECONDS = 0.4


class WebServer:
    """`operator` is a client that has signed in, and `stranger` one that has not."""

    def __init__(self, home, host="127.0.0.1", scheme="http", **client):
        self.port, self._log = free_port(), tempfile.TemporaryFile()  # noqa: SIM115
        self.url = f"{scheme}://127.0.0.1:{self.port}"
        with Keys(Home(home)) as keys:
            keys.logins.set_operator(OPERATOR, hashed(PASSWORD))
        self.process = subprocess.Popen(
            [*RTVERIFY, "web", "--listen", f"{host}:{self.port}"],
            stderr=self._log,
            stdout=self._log,
            env={**os.environ, "RTVERIFY_HOME": str(home)},
        )
        until(lambda: "ready at" in self.log or self.process.poll() is not None, 120)
        assert self.process.poll() is None, self.log
        options = {"base_url": self.url, "headers": {"Origin": self.url}, "trust_env": False}
        self.operator, self.stranger = (httpx.Client(**options | client, timeout=60) for _ in "12")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        assert self.process.wait(30) == 0 and "Traceback" not in self.log, self.log

    @property
    def log(self):
        return os.pread(self._log.fileno(), 1 << 20, 0).decode()

    def sign_in(self, client=None, password=PASSWORD):
        return (client or self.operator).post(
            "/sign-in", data={"name": OPERATOR, "password": password}
        )


@contextmanager
def chromium(sound=None):
    """With a `sound` server, its microphone hears what is played there, its own sound too."""
    need_program("chromium")
    if sound:  # Chromium does not list a sink's monitor as a microphone
        sound.pactl("load-module", "module-remap-source", "master=mic.monitor", "source_name=heard")
        sound.pactl("set-default-source", "heard")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--use-fake-ui-for-media-stream", "--disable-gpu", "--disable-quic"],
            ignore_default_args=["--mute-audio"],
            env={**os.environ, **(sound.env if sound else {})},
        )
        yield browser
        browser.close()


def open_page(browser, url, problems, **options):
    """What goes wrong in its scripts, or against its content policy, is added to `problems`."""
    page = browser.new_context(**options).new_page()
    page.on("pageerror", problems.append)
    page.on("console", lambda line: "Policy" in line.text and problems.append(line.text))
    page.goto(url)
    return page


def sign_in(page, name=OPERATOR, password=PASSWORD):
    """By keyboard alone."""
    page.get_by_label("Name").wait_for()
    page.get_by_label("Name").focus()
    page.keyboard.type(name)
    page.keyboard.press("Tab")
    page.keyboard.type(f"{password}\n")
    page.get_by_role("heading", name="Doors").wait_for()


def follow_enrolment(page, sound, talk, answer, on_question=lambda _: None):
    """Consent, and say all that is asked, up to the review. Returns the questions.

    `answer` is given the digits, and how often the first of them has been asked for.
    """
    page.get_by_role("checkbox").check()
    page.get_by_role("button", name="Start").click()
    page.get_by_text("Talk for ten seconds").wait_for()
    page.evaluate(
        """() => new MutationObserver(() => (window.asked ??= []).push(
            [ask.textContent, digits.textContent])).observe(ask, {childList: true})"""
    )
    talking, taken, questions = sound.play(talk), collections.Counter(), []
    while True:
        page.wait_for_function("() => window.asked?.length || recording.hidden", timeout=60_000)
        if not (question := page.evaluate("() => window.asked?.shift()")):
            return questions
        questions.append(question[0])
        on_question(question[0])
        talking.kill()
        if digits := question[1].split():
            taken.update(digits[0])
            time.sleep(REACTION_SECONDS)
            sound.play(from_first_sound(answer(digits, taken[digits[0]])))


def from_first_sound(samples):
    first = np.argmax(np.abs(samples) > np.abs(samples).max() / 30)
    return samples[max(0, first - RATE // 20) :]
