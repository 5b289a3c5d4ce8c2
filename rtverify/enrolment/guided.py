"""Enrolment at a door's own microphone: some talk, each digit three times, and a trial attempt."""

import json
import random
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import numpy as np

from rtverify.audio import FRAME_RATE, RATE
from rtverify.audio.microphone import Microphone, level_db
from rtverify.audio.steps import STEP
from rtverify.enrolment.clips import DIGIT_FRAMES, Clip, word_in
from rtverify.enrolment.enrol import Draft
from rtverify.errors import AudioError, EnrolmentError
from rtverify.features.frontend import Frames, FrontEnd
from rtverify.features.quality import CLIPPED_SHARE, clipped_share
from rtverify.numeric.arrays import Floats
from rtverify.site.site import Site
from rtverify.store import locks
from rtverify.verify.challenge import new_prompt
from rtverify.verify.checks.templates import sounds_of_take, warp
from rtverify.verify.looks import SequentialTest
from rtverify.verify.outcome import Decision
from rtverify.verify.pipeline import Hearing
from rtverify.verify.verifier import Verifier

ROUNDS = 3
TALK_SECONDS = 10
PATIENCE_SECONDS = 20
MOST_RETAKES = 3
WORD_PAUSE_SECONDS = 0.4
RELEASE_TRIES = 3


class Screen(Protocol):
    def ask(self, text: str) -> None: ...
    def tell(self, text: str) -> None: ...
    def meter(self, level_db: float, done: float) -> None:
        """`done` is the share of the enrolment that is behind."""


@contextmanager
def borrowing(site: Site, door: str, source: str | None) -> Iterator[str]:
    """Have the daemon, if there is one, let go of the door's microphone. Yields its name."""
    serving = json.loads(locks.holder(site.home, locks.DAEMON) or "{}")
    with locks.holding(site.home, locks.ENROLLING, door):
        yield source or serving.get(door) or site.settings.doors[door].input


class Guide:
    def __init__(self, site: Site, device: str, screen: Screen) -> None:
        self._site, self._device, self._screen = site, device, screen
        self._done = 0.0

    def record(self) -> list[Clip]:
        front = FrontEnd(self._site.model.features)
        with self._steps() as steps:
            heard = ((step, front.feed(step)) for step in steps)
            self._screen.ask(
                "Talk for ten seconds or so, in any language: say how your day has been."
            )
            talk = self._talk(heard, front)
            self._screen.tell(
                "Now say each digit as it is shown, in the language that you will use at the door."
            )
            order = [d for _ in range(ROUNDS) for d in random.sample(range(10), 10)]
            takes = []
            for digit in order:
                takes.append(self._take(heard, front, digit))
                self._done += 0.75 / len(order)
            for at in odd_takes(order, [sounds for _, sounds in takes]):
                self._screen.tell(f"One {order[at]} did not sound like the others.")
                takes[at] = self._take(heard, front, order[at])
        digits = (
            Clip(samples, f"a take of {digit}", digit)
            for digit, (samples, _) in zip(order, takes, strict=True)
        )
        return [Clip(talk, "the talk"), *digits]

    def try_out(self, draft: Draft) -> Decision:
        """An attempt against the new voiceprint, which nobody else hears of."""
        site, prompt = self._site, new_prompt()
        voiceprint = site.gallery_without(draft.person.name).voiceprint(
            draft.person.id, draft.voice, prompted=True
        )
        hearing, limits = (
            Hearing(site.model.features, site.engine),
            site.limits._replace(wait=PATIENCE_SECONDS),
        )
        digits = (draft.digits, prompt) if draft.digits else None
        verifier = Verifier(
            hearing, SequentialTest(hearing, voiceprint, site.rule(voiceprint), limits, digits)
        )
        with self._steps() as steps:
            self._screen.ask(f"A trial attempt. Say: {' '.join(prompt)}")
            return next(filter(None, map(verifier.feed, steps)))

    @contextmanager
    def _steps(self) -> Iterator[Iterator[Floats]]:
        def steps(microphone: Microphone, waiting: Floats) -> Iterator[Floats]:
            while True:
                while len(waiting) < STEP:
                    waiting = np.concatenate([waiting, microphone.wait()])
                step, waiting = waiting[:STEP], waiting[STEP:]
                self._screen.meter(level_db(step), self._done)
                yield step

        for tries_left in reversed(range(RELEASE_TRIES)):  # the daemon takes a moment to let go
            with Microphone(self._device) as microphone:
                try:
                    first = microphone.wait()
                except AudioError:
                    if tries_left:
                        continue
                    raise
                yield steps(microphone, first)
                return

    def _talk(self, heard: Iterator[tuple[Floats, Frames]], front: FrontEnd) -> Floats:
        steps, spoken = [], 0.0
        for step, frames in heard:
            steps.append(step)
            spoken += float(frames.speech.sum()) / FRAME_RATE
            self._done = 0.25 * min(1, spoken / TALK_SECONDS)
            _check_patience(front)
            if (
                spoken >= TALK_SECONDS and front.quiet_seconds >= WORD_PAUSE_SECONDS
            ) or spoken > 3 * TALK_SECONDS:
                break
            if spoken >= TALK_SECONDS > spoken - float(frames.speech.sum()) / FRAME_RATE:
                self._screen.ask("Thank you, that is enough.")
        return np.concatenate(steps)

    def _take(
        self, heard: Iterator[tuple[Floats, Frames]], front: FrontEnd, digit: int
    ) -> tuple[Floats, Floats]:
        """A take's samples, and its sounds."""
        for retakes_left in reversed(range(MOST_RETAKES + 1)):
            self._screen.ask(f"Say: {digit}")
            recent: deque[tuple[Floats, Frames]] = deque(maxlen=4 * RATE // STEP)
            spoken = 0
            for step, frames in heard:
                recent.append((step, frames))
                spoken += int(frames.speech.sum())
                _check_patience(front)
                if front.quiet_seconds >= WORD_PAUSE_SECONDS:
                    if spoken >= DIGIT_FRAMES.start:
                        break
                    spoken, recent = 0, deque(list(recent)[-3:], recent.maxlen)
                elif spoken > 2 * DIGIT_FRAMES.stop:
                    break
            samples = np.concatenate([step for step, _ in recent])
            frames = Frames.join([frames for _, frames in recent])
            rows = word_in(frames)
            if len(rows) not in DIGIT_FRAMES:
                self._screen.tell("That did not sound like one digit.")
            elif retakes_left == MOST_RETAKES and clipped_share(samples) > 5 * CLIPPED_SHARE:
                self._screen.tell("That was too loud. Stand back a little.")
            else:
                return samples, sounds_of_take(frames.mfcc[rows])
        raise EnrolmentError(f"no clear take of {digit} was heard: try again when it is quieter")


def odd_takes(digits: list[int], takes: list[Floats]) -> list[int]:
    """The takes that are nearer to another digit's takes than to any of their own digit's."""
    spread = np.concatenate(takes).std(axis=0)
    scaled = [take / spread for take in takes]
    distances = np.zeros((len(takes), len(takes)))
    for a, b in zip(*np.triu_indices(len(takes), 1), strict=True):
        distances[a, b] = distances[b, a] = warp(scaled[a], scaled[b])[1]
    np.fill_diagonal(distances, np.inf)
    return [
        at for at, nearest in enumerate(distances.argmin(axis=1)) if digits[nearest] != digits[at]
    ]


def _check_patience(front: FrontEnd) -> None:
    if front.quiet_seconds > PATIENCE_SECONDS:
        raise EnrolmentError(
            f"no speech was heard for {PATIENCE_SECONDS} s: check the microphone with"
            " rtverify doctor"
        )
