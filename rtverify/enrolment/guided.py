"""Recording an enrolment at any input: some talk, and then each digit three times."""

import asyncio
import random
from collections import deque
from typing import NamedTuple, Protocol

import numpy as np

from rtverify.audio import FRAME_RATE, RATE
from rtverify.audio.levels import CLIPPED_SHARE, clipped_share, level_db
from rtverify.audio.sources import Block, Source, Stream
from rtverify.audio.steps import STEP
from rtverify.enrolment.takes import odd_takes
from rtverify.errors import AudioError, EnrolmentError
from rtverify.features.endpointer import Endpointer
from rtverify.features.frontend import Frames, FrontEnd
from rtverify.numeric.arrays import Floats
from rtverify.verify.challenge import DIGITS
from rtverify.verify.checks.templates import features_of_take
from rtverify.verify.model import Model
from rtverify.verify.speech import DIGIT_FRAMES, Clip, word_in

ROUNDS = 3
TALK_SECONDS = 10
TALK_SHARE = 0.25
PATIENCE_SECONDS = 20
MOST_RETAKES = 3
WORD_PAUSE_SECONDS = 0.4


class Screen(Protocol):
    def ask(self, text: str) -> None: ...
    def tell(self, text: str) -> None: ...
    def meter(self, level_db: float, done: float) -> None:
        """`done` is the share of the enrolment that is behind."""


class _Step(NamedTuple):
    samples: Floats
    frames: Frames


class _Take(NamedTuple):
    samples: Floats
    template_features: Floats


async def next_step(source: Source, stream: Stream) -> Floats:
    """A gap matters only if the input has failed: a noise gate is silent between words too."""
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            async for heard in stream:
                if isinstance(heard, Block) and len(heard.samples) == STEP:
                    return heard.samples
                if not source.open:
                    break
    except TimeoutError:
        raise AudioError(f"no audio came for {PATIENCE_SECONDS} s") from None
    raise AudioError(source.fault or "the input ended before the enrolment did")


class Guide:
    def __init__(self, model: Model, source: Source, screen: Screen) -> None:
        speech = model.parameters.speech
        self._model, self._source, self._screen = model, source, screen
        self._stream = source.listen()
        self._front_end = FrontEnd(model.features)
        self._endpointer = Endpointer(speech.onset_frames, speech.blip_pause_frames)
        self._done = 0.0

    async def record(self) -> list[Clip]:
        self._screen.ask("Talk for ten seconds or so, in any language: say how your day has been.")
        talk = await self._talk()
        self._screen.tell(
            "Now say each digit as it is shown, in the language that you will use at the door."
        )
        order = [d for _ in range(ROUNDS) for d in random.sample(range(len(DIGITS)), len(DIGITS))]
        takes = []
        for digit in order:
            takes.append(await self._take(digit))
            self._done += (1 - TALK_SHARE) / len(order)
        for at in odd_takes(order, [take.template_features for take in takes]):
            self._screen.tell(f"One {order[at]} did not sound like the others.")
            takes[at] = await self._take(order[at])
        self._stream.close()
        pairs = zip(order, takes, strict=True)
        digits = (Clip(take.samples, f"a take of {digit}", digit) for digit, take in pairs)
        return [Clip(talk, "the talk"), *digits]

    async def _hear(self) -> _Step:
        samples = await next_step(self._source, self._stream)
        frames = self._front_end.feed(samples)
        self._endpointer.feed(frames)
        self._screen.meter(level_db(samples), self._done)
        if self._endpointer.state.quiet_seconds > PATIENCE_SECONDS:
            raise EnrolmentError(
                f"no speech was heard for {PATIENCE_SECONDS} s: check the microphone with"
                " rtverify doctor"
            )
        return _Step(samples, frames)

    @property
    def _paused(self) -> bool:
        return self._endpointer.state.quiet_seconds >= WORD_PAUSE_SECONDS

    async def _talk(self) -> Floats:
        steps, spoken = [], 0.0
        while spoken <= 3 * TALK_SECONDS and not (spoken >= TALK_SECONDS and self._paused):
            step, had_enough = await self._hear(), spoken >= TALK_SECONDS
            steps.append(step.samples)
            spoken += float(step.frames.speech.sum()) / FRAME_RATE
            self._done = TALK_SHARE * min(1, spoken / TALK_SECONDS)
            if spoken >= TALK_SECONDS and not had_enough:
                self._screen.ask("Thank you, that is enough.")
        return np.concatenate(steps)

    async def _take(self, digit: int) -> _Take:
        for retakes in range(MOST_RETAKES + 1):
            self._screen.ask(f"Say: {digit}")
            samples, frames = await self._word()
            rows = word_in(frames)
            if len(rows) not in DIGIT_FRAMES:
                self._screen.tell("That did not sound like one digit.")
            elif not retakes and clipped_share(samples) > 5 * CLIPPED_SHARE:
                self._screen.tell("That was too loud. Stand back a little.")
            else:
                parameters = self._model.parameters.prompt
                return _Take(samples, features_of_take(frames.mfcc[rows], parameters))
        raise EnrolmentError(f"no clear take of {digit} was heard: try again when it is quieter")

    async def _word(self) -> _Step:
        """The next stretch of speech, with a little of the quiet around it."""
        recent: deque[_Step] = deque(maxlen=4 * RATE // STEP)
        spoken = 0
        while spoken <= 2 * DIGIT_FRAMES.stop:
            recent.append(await self._hear())
            spoken += int(recent[-1].frames.speech.sum())
            if self._paused:
                if spoken >= DIGIT_FRAMES.start:
                    break
                spoken, recent = 0, deque(list(recent)[-3:], recent.maxlen)
        samples = np.concatenate([step.samples for step in recent])
        return _Step(samples, Frames.join([step.frames for step in recent]))
