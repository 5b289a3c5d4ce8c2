"""Recording an enrolment at any input: some talk, and then each digit three times."""

import random
from collections import deque
from typing import NamedTuple

import numpy as np

from rtverify.audio import FRAME_RATE, RATE
from rtverify.audio.levels import CLIPPED_SHARE, clipped_share, level_db
from rtverify.audio.steps import STEP
from rtverify.enrolment.conversation import PATIENCE_SECONDS, Conversation
from rtverify.enrolment.takes import odd_takes
from rtverify.errors import EnrolmentError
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
MOST_RETAKES = 3
WORD_PAUSE_SECONDS = 0.4


class _Step(NamedTuple):
    samples: Floats
    frames: Frames


class _Take(NamedTuple):
    samples: Floats
    template_features: Floats


class Guide:
    def __init__(self, model: Model, conversation: Conversation) -> None:
        self._model, self._conversation, self._screen = model, conversation, conversation.screen
        self._done = 0.0
        self._listen_afresh()

    async def record(self) -> list[Clip]:
        await self._conversation.ask(
            "Talk for ten seconds or so, in any language: say how your day has been.", ["talk"]
        )
        talk = await self._talk()
        self._conversation.tell(
            "Now say each digit as it is shown, in the language that you will use at the door.",
            "enough",
            "digits",
        )
        order = [d for _ in range(ROUNDS) for d in random.sample(range(len(DIGITS)), len(DIGITS))]
        takes = []
        for digit in order:
            takes.append(await self._take(digit))
            self._done += (1 - TALK_SHARE) / len(order)
        for at in odd_takes(order, [take.template_features for take in takes]):
            self._screen.tell(f"One {order[at]} did not sound like the others.")
            takes[at] = await self._take(order[at])
        pairs = zip(order, takes, strict=True)
        digits = (Clip(take.samples, f"a take of {digit}", digit) for digit, take in pairs)
        return [Clip(talk, "the talk"), *digits]

    def _listen_afresh(self) -> None:
        speech = self._model.parameters.speech
        self._front_end = FrontEnd(self._model.features)
        self._endpointer = Endpointer(speech.onset_frames, speech.blip_pause_frames)

    async def _hear(self) -> _Step:
        samples = await self._conversation.hear()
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
                if self._conversation.is_aloud:  # they will talk until the door breaks in
                    self._listen_afresh()
                    break
        return np.concatenate(steps)

    async def _take(self, digit: int) -> _Take:
        for retakes in range(MOST_RETAKES + 1):
            await self._conversation.ask(f"Say: {digit}", [str(digit)])
            samples, frames = await self._word()
            rows = word_in(frames)
            if len(rows) not in DIGIT_FRAMES:
                self._conversation.tell("That did not sound like one digit.", "again")
            elif not retakes and clipped_share(samples) > 5 * CLIPPED_SHARE:
                self._conversation.tell("That was too loud. Stand back a little.", "again")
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
