"""Recording an enrolment at any input: some talk, and then each digit three times."""

import asyncio
import random
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rtverify.audio import FRAME_RATE, RATE
from rtverify.audio.levels import CLIPPED_SHARE, clipped_share, level_db
from rtverify.audio.steps import STEP
from rtverify.enrolment.conversation import PATIENCE_SECONDS, REMINDER_SECONDS, Conversation
from rtverify.enrolment.takes import distances_between, strayness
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
MOST_RETAKES = 5
WORD_PAUSE_SECONDS = 0.35
TALK_PAUSE_SECONDS = 0.5
"""Longer than a breath, or the end of their sentence would be taken for the first digit."""

KEPT_PAUSE_SECONDS = 1.0

RETAKE_STRAYNESS = (1.2, 1.35, 1.35)
"""The most stray take is asked for again if it is this stray; then the next, and one more.

On the dev tests, 15 to 24% of clean runs reach the first, and 62 to 91% of wrong digits.
"""


class _Step(NamedTuple):
    samples: Floats
    frames: Frames


class _Take(NamedTuple):
    samples: Floats
    template_features: Floats


class Guide:
    """`check_talk` raises if the talk cannot be theirs. It runs while they say the first digits."""

    def __init__(
        self, model: Model, conversation: Conversation, check_talk: Callable[[Clip], object]
    ) -> None:
        self._model, self._conversation, self._screen = model, conversation, conversation.screen
        self._check_talk = check_talk
        self._done, self._quiet_steps = 0.0, 0
        self._listen_afresh()

    async def record(self) -> list[Clip]:
        await self._conversation.ask(
            "Talk for ten seconds or so, in any language: say how your day has been.", ["talk"]
        )
        talk = Clip(await self._talk(), "the talk")
        self._conversation.tell(
            "Now say each digit as it is shown, in the language that you will use at the door.",
            "enough",
            "digits",
        )
        order = [d for _ in range(ROUNDS) for d in random.sample(range(len(DIGITS)), len(DIGITS))]
        checked, takes = asyncio.create_task(asyncio.to_thread(self._check_talk, talk)), []
        try:
            for number, digit in enumerate(order, 1):
                if checked.done() or number == len(DIGITS):
                    await checked
                takes.append(await self._take(digit, f"{number} of {len(order)}."))
                self._done += (1 - TALK_SHARE) / len(order)
        finally:
            checked.cancel()
        await self._retake_strays(order, takes)
        pairs = zip(order, takes, strict=True)
        return [talk, *(Clip(take.samples, f"a take of {digit}", digit) for digit, take in pairs)]

    async def _retake_strays(self, order: list[int], takes: list[_Take]) -> None:
        """One at a time, since a wrong take makes the right ones of two digits look odd too."""
        retaken: list[int] = []
        for limit in RETAKE_STRAYNESS:
            distances = distances_between([take.template_features for take in takes])
            astray = strayness(np.array(order), distances)
            astray[retaken] = 0
            if astray[worst := int(astray.argmax())] < limit:
                return
            self._conversation.tell(f"One {order[worst]} did not sound like the others.", "again")
            takes[worst] = await self._take(order[worst], "Once more.")
            retaken.append(worst)

    def _listen_afresh(self) -> None:
        speech = self._model.parameters.speech
        self._front_end = FrontEnd(self._model.features)
        self._endpointer = Endpointer(speech.onset_frames, speech.blip_pause_frames)

    async def _hear(self) -> _Step:
        samples = await self._conversation.hear()
        frames = self._front_end.feed(samples)
        self._endpointer.feed(frames)
        self._screen.meter(level_db(samples), self._done)
        self._quiet_steps = 0 if frames.speech.any() else self._quiet_steps + 1
        if self._quiet_steps * STEP > PATIENCE_SECONDS * RATE:
            raise EnrolmentError(
                f"no speech was heard for {PATIENCE_SECONDS // 60} minutes: check the microphone"
                " with rtverify doctor",
                "Nothing was heard for a long time. Check your microphone.",
            )
        if self._quiet_steps and self._quiet_steps % (REMINDER_SECONDS * RATE // STEP) == 0:
            self._screen.tell("Nothing is being heard. Go on when you are ready.")
            await self._conversation.ask_again()
        return _Step(samples, frames)

    @property
    def _quiet_seconds(self) -> float:
        return self._endpointer.state.quiet_seconds

    async def _talk(self) -> Floats:
        steps, spoken = [], 0.0
        while spoken < (
            TALK_SECONDS if self._quiet_seconds >= TALK_PAUSE_SECONDS else 3 * TALK_SECONDS
        ):
            step, had_enough = await self._hear(), spoken >= TALK_SECONDS
            if self._quiet_seconds <= KEPT_PAUSE_SECONDS or step.frames.speech.any():
                steps.append(step.samples)
            spoken += float(step.frames.speech.sum()) / FRAME_RATE
            self._done = TALK_SHARE * min(1, spoken / TALK_SECONDS)
            if spoken >= TALK_SECONDS and not had_enough:
                self._screen.ask("Thank you, that is enough.")
                if self._conversation.is_aloud:  # they will talk until the door breaks in
                    self._listen_afresh()
                    break
        return np.concatenate(steps)

    async def _take(self, digit: int, place: str) -> _Take:
        for retakes in range(MOST_RETAKES + 1):
            await self._conversation.ask(f"{place} Say:", [str(digit)], str(digit))
            samples, frames = await self._word()
            rows, spoken = word_in(frames), np.flatnonzero(frames.speech)
            # The loudest part of a sentence may be as short as a digit. Asked once more, the rest
            # is taken for somebody else's talk.
            is_sentence = not retakes and len(rows) and np.ptp(spoken) > DIGIT_FRAMES.stop
            if len(rows) not in DIGIT_FRAMES or is_sentence:
                self._conversation.tell("That did not sound like one digit.", "again")
            elif not retakes and clipped_share(samples) > 5 * CLIPPED_SHARE:
                self._conversation.tell("That was too loud. Stand back a little.", "again")
            else:
                parameters = self._model.parameters.prompt
                return _Take(samples, features_of_take(frames.mfcc[rows], parameters))
        problem = f"no clear take of {digit} was heard: try again when it is quieter"
        raise EnrolmentError(problem, f"{problem.capitalize()}.")

    async def _word(self) -> _Step:
        """The next stretch of speech, with a little of the quiet around it."""
        recent: deque[_Step] = deque(maxlen=4 * RATE // STEP)
        spoken = 0
        while spoken <= 2 * DIGIT_FRAMES.stop:
            recent.append(await self._hear())
            spoken += int(recent[-1].frames.speech.sum())
            if self._quiet_seconds >= WORD_PAUSE_SECONDS:
                if spoken >= DIGIT_FRAMES.start:
                    break
                spoken, recent = 0, deque(list(recent)[-3:], recent.maxlen)
        samples = np.concatenate([step.samples for step in recent])
        return _Step(samples, Frames.join([step.frames for step in recent]))
