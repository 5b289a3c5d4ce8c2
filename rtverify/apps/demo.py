"""A temporary site and a real daemon, with synthetic voices to speak into its pipe."""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from rtverify.audio import RATE
from rtverify.audio.files import read_audio
from rtverify.client import Client
from rtverify.enrolment.clips import read_clips
from rtverify.enrolment.enrol import enroll
from rtverify.errors import RtverifyError
from rtverify.numeric.arrays import Floats
from rtverify.site.site import Site
from rtverify.verify.model import DATA

CLIPS = DATA / "demo"
MEMBER = "member"
START_SECONDS = 120
BLOCK = RATE // 50


def say_digits(voice: str, digits: str) -> Floats:
    return np.concatenate(
        [read_audio(CLIPS / voice / "said" / f"{digit}.opus") for digit in digits]
    )


class Loudspeaker:
    """Writes to the daemon's pipe in real time: what it is given, and otherwise silence."""

    def __init__(self, pipe: int) -> None:
        self._pipe = pipe
        self._blocks: Iterator[Floats] = iter(())
        self.closing = threading.Event()

    def play(self, samples: Floats) -> None:
        self._blocks = iter(np.pad(samples, (0, -len(samples) % BLOCK)).reshape(-1, BLOCK))

    def hush(self) -> None:
        self._blocks = iter(())
        time.sleep(0.1)  # what is already in the pipe must not reach the next attempt

    def run(self) -> None:
        due = time.monotonic()
        with suppress(BrokenPipeError):
            while not self.closing.wait(max(0, (due := due + BLOCK / RATE) - time.monotonic())):
                block = next(self._blocks, np.zeros(BLOCK))
                os.write(self._pipe, (np.clip(block, -1, 1) * 32767).astype("<i2").tobytes())


@contextmanager
def door() -> Iterator[tuple[Client, Loudspeaker]]:
    with tempfile.TemporaryDirectory(prefix="rtverify-") as home:
        with Site(home, create=True) as site:
            enroll(
                site, MEMBER, read_clips([CLIPS / MEMBER / "enrol.opus", CLIPS / MEMBER / "digits"])
            )
            enroll(site, "guest", read_clips([CLIPS / "guest" / "enrol.opus"]), guest=True)
        command = [sys.executable, "-P", "-m", "rtverify", "serve", "--input", "-"]
        pipe, environment = subprocess.PIPE, {**os.environ, "RTVERIFY_HOME": home}
        with (
            subprocess.Popen(command, stdin=pipe, stderr=pipe, env=environment) as daemon,
            Client(home) as client,
        ):
            assert daemon.stdin and daemon.stderr
            speaker = Loudspeaker(daemon.stdin.fileno())
            thread = threading.Thread(target=speaker.run)
            try:
                deadline = time.monotonic() + START_SECONDS
                while not client.receive(0.2):
                    if daemon.poll() is not None or time.monotonic() > deadline:
                        daemon.kill()
                        raise RtverifyError(
                            f"the daemon did not start: {daemon.stderr.read().decode()}"
                        )
                thread.start()
                yield client, speaker
            finally:
                speaker.closing.set()
                daemon.terminate()
                if thread.ident:
                    thread.join()
