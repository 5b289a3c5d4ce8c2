"""The sequential probability ratio test (Wald 1945): one claim, weighed as the speech comes."""

import sys
from typing import NamedTuple

from rtverify.audio import FRAME_RATE
from rtverify.audio.steps import STEP_FRAMES
from rtverify.verify.challenge import is_counting
from rtverify.verify.checks.prompt import PromptCheck
from rtverify.verify.checks.templates import Digits
from rtverify.verify.engines import Scorer
from rtverify.verify.gallery import Voiceprint
from rtverify.verify.outcome import Decision, Progress, Reason
from rtverify.verify.pipeline import Hearing, Moment
from rtverify.verify.stopping import Rule

LONGEST_SECONDS = 25.0
"""An attempt ends this long after its speech began, whatever noise has kept it going."""

PROMPT_PAUSE_FRAMES = 15
SETTLED_PAUSE_FRAMES = 90
"""The pause after which a prompt has been said; and that after which no more digits will come."""

CHECK_STEPS = 4
"""Between pauses, the prompt check takes its frames this many steps at a time."""


class Limits(NamedTuple):
    """In seconds of audio: of speech, of a pause in it, and of the wait for it, if that has one."""

    speech: float
    pause: float
    wait: float | None = None


class Look(NamedTuple):
    """One weighing of the evidence, after `seconds` of speech and `audio_seconds` in all."""

    seconds: float
    score: float
    audio_seconds: float
    llr: float
    lower: float
    upper: float


class SequentialTest:
    """Call `advance` whenever `hearing` has been fed, and `conclude` when the audio ends.

    With a prompt, the voice must pass on all the speech that said it. Passing on the first second
    alone would let a recording's voice vouch for somebody else's digits.
    """

    def __init__(
        self,
        hearing: Hearing,
        voiceprint: Voiceprint,
        rule: Rule,
        limits: Limits,
        prompt: tuple[Digits, str] | None = None,
    ) -> None:
        self.looks: list[Look] = []
        self.decision: Decision | None = None
        self._hearing, self._rule, self._limits = hearing, rule, limits
        self._score: Scorer = hearing.stream.scorer(voiceprint.target, voiceprint.anti)
        self._wait_steps = (
            sys.maxsize if limits.wait is None else round(limits.wait * FRAME_RATE / STEP_FRAMES)
        )
        self._most = round(limits.speech * FRAME_RATE)
        self._due = [count for count in hearing.engine.looks if count < self._most][::-1]
        self._check = PromptCheck(*prompt) if prompt else None
        self._pause = (
            SETTLED_PAUSE_FRAMES if prompt and is_counting(prompt[1]) else PROMPT_PAUSE_FRAMES
        )
        self._now, self._taken, self._checked = Moment(0, 0, 0), 0, 0

    @property
    def progress(self) -> Progress:
        last = self.looks[-1] if self.looks else None
        lower, upper = (
            (last.lower, last.upper) if last else self._rule.thresholds(self._rule.least_seconds)
        )
        return Progress(
            last and last.llr, upper, lower, self._now.speech / FRAME_RATE, self._seconds
        )

    def advance(self) -> Decision | None:
        hearing, moments = self._hearing, self._hearing.moments
        if self.decision:
            return self.decision
        silent_steps = moments[0].step - 1 if moments else hearing.steps
        if not moments or silent_steps >= self._wait_steps:
            self._now = Moment(min(silent_steps, self._wait_steps), 0, 0)
            return self.stop(self._why_nothing()) if silent_steps >= self._wait_steps else None
        while self._taken < len(moments):
            self._now = moments[self._taken]
            self._taken += 1
            if reason := self._weigh():
                return self.stop(reason)
        return None

    def conclude(self) -> Decision:
        if decision := self.advance():
            return decision
        return self.stop(self._last_word(ended=True) if self._now.speech else self._why_nothing())

    def stop(self, reason: Reason) -> Decision:
        """End for `reason`, unless it has already ended."""
        if not self.decision:
            if reason in (Reason.WRONG_VOICE, Reason.WRONG_DIGITS, Reason.UNDECIDED):
                quality = self._hearing.quality(round(self.looks[-1].seconds * FRAME_RATE))
                if not quality.is_speech:
                    reason = Reason.NOT_SPEECH
                elif quality.is_narrow_band:
                    reason = Reason.NARROW_BAND
            llr = self.looks[-1].llr if self.looks else None
            speech = self._now.speech / FRAME_RATE
            self.decision = Decision(reason, llr, self._seconds, speech, self._check is not None)
        return self.decision

    def final_llr(self) -> float | None:
        """What the LLR would be after all the speech heard. Ask only once it has ended."""
        return (
            self._measure(self._hearing.moments[-1].speech).llr if self._hearing.moments else None
        )

    @property
    def _seconds(self) -> float:
        return self._now.step * STEP_FRAMES / FRAME_RATE

    def _weigh(self) -> Reason | None:
        step, speech, quiet = self._now
        while self._due and self._due[-1] <= speech:
            look = self._look(self._due.pop())
            if look.llr <= look.lower:
                return Reason.WRONG_VOICE
            if not self._check and self._passes(look):
                return Reason.MATCH
        lasted = (step - self._hearing.moments[0].step) * STEP_FRAMES / FRAME_RATE
        if (
            speech >= self._most
            or quiet >= self._limits.pause * FRAME_RATE
            or lasted >= LONGEST_SECONDS
        ):
            return self._last_word(ended=False)
        if self._check and (quiet >= self._pause or step % CHECK_STEPS == 0):
            self._check_digits(self._check)
            if quiet >= self._pause and self._check.said:
                if self._passes(self._look(speech)):
                    return Reason.MATCH
                if quiet >= SETTLED_PAUSE_FRAMES:
                    return self._last_word(ended=False)
        return None

    def _last_word(self, *, ended: bool) -> Reason:
        """No more speech will be heard. `ended` if that is because the audio has."""
        look = self._look(min(self._now.speech, self._most))
        said = True
        if self._check:
            self._check_digits(self._check)
            if ended:
                self._check.flush(self._hearing.frames(self._now.step - 1, self._now.step))
            said = self._check.said and (ended or self._now.quiet >= self._pause)
        if said and self._passes(look):
            return Reason.MATCH
        if look.seconds < self._rule.least_seconds:
            return Reason.TOO_LITTLE_SPEECH
        if look.llr < 0:
            return Reason.WRONG_VOICE
        return Reason.UNDECIDED if said else Reason.WRONG_DIGITS

    def _passes(self, look: Look) -> bool:
        if look.seconds < self._rule.least_seconds or not look.llr >= look.upper:
            return False
        return self._hearing.quality(round(look.seconds * FRAME_RATE)).is_speech

    def _look(self, count: int) -> Look:
        if not self.looks or self.looks[-1].seconds < count / FRAME_RATE:
            self.looks.append(self._measure(count))
        return self.looks[-1]

    def _measure(self, count: int) -> Look:
        seconds, score = count / FRAME_RATE, self._score(count)
        return Look(
            seconds,
            score,
            self._seconds,
            self._rule.llr(score, seconds),
            *self._rule.thresholds(seconds),
        )

    def _check_digits(self, check: PromptCheck) -> None:
        if self._checked < self._now.step:
            check.add(self._hearing.frames(self._checked, self._now.step))
            self._checked = self._now.step

    def _why_nothing(self) -> Reason:
        return Reason.NOT_SPEECH if self._hearing.noisy_at <= self._now.step else Reason.NO_SPEECH
