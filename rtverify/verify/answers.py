"""When an answer to a prompt is weighed, and on which of its speech.

Nothing is decided before the digits are over. Passing on the first second would let a recording
vouch for somebody else's digits, and failing on it would let a radio end the attempt.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from rtverify.audio.steps import STEP_FRAMES
from rtverify.features.endpointer import EndpointerState
from rtverify.numeric.arrays import Ints
from rtverify.verify.challenge import is_counting
from rtverify.verify.checks.prompt import PromptCheck, Said
from rtverify.verify.engines import Evidence
from rtverify.verify.gallery import Voiceprint
from rtverify.verify.looks import Look, LookSchedule
from rtverify.verify.outcome import Reason
from rtverify.verify.policy import Limits
from rtverify.verify.utterance import Excerpt, Utterance
from rtverify.verify.weighing import part_balance, weigh_answers
from rtverify.verify.words import Words

SEARCH_STEPS = 8
PAUSE_LOOKS = 2
"""The search takes its frames many steps at a time, which is cheaper; but one at a time for so many
as a pause begins."""

_OBJECTIONS = {Said.PROMPT: None, Said.BEGINNING: Reason.UNFINISHED}


class Answer(NamedTuple):
    """One whose digits were right, or missed that by a small `shortfall`, and when it was said.

    The voice in wrong digits may be a recording's, so it is never pooled with that in right ones.
    """

    prompt: str
    after_step: int
    to_step: int
    shortfall: float
    speech: Excerpt
    words: Words


class Question(NamedTuple):
    """A prompt. If it `is_second`, the `earlier` answer is pooled with it, should there be one.

    An answer's parts cost much to check, so that is done only if it `could_accept`.
    """

    prompt: str
    is_second: bool = False
    earlier: Answer | None = None
    could_accept: Callable[[Voiceprint, Evidence], bool] = lambda *_: True

    @property
    def earlier_shortfall(self) -> float | None:
        if not self.is_second:
            return None
        return self.earlier.shortfall if self.earlier else math.inf


class AnswerSchedule(LookSchedule):
    """`answer` is what its latest look at a pause found."""

    def __init__(
        self, utterance: Utterance, voiceprint: Voiceprint, limits: Limits, question: Question
    ) -> None:
        super().__init__(utterance, voiceprint, limits)
        assert voiceprint.templates, "a prompt needs the member's digits"
        self._question, self._parameters = question, utterance.model.parameters.prompt
        prompt, shortfall = question.prompt, question.earlier_shortfall
        self._check = PromptCheck(utterance, voiceprint.templates, prompt, shortfall)
        self._settled_pause = self._parameters.settled_pause_frames
        # Somebody who is counting says such a prompt on their way to further digits.
        self._pause = self._settled_pause if is_counting(prompt) else self._parameters.pause_frames
        self._passed_at = self._settled_at = 0
        self.answer: Answer | None = None
        self._latest: Evidence | None = None
        if question.is_second or utterance.model.engine.slow:
            self._due = []

    def looks(self, state: EndpointerState, *, ended: bool) -> Iterator[Look]:
        while self._due and self._due[-1] <= state.speech_frames:  # these only show progress
            evidence = self._evidence(self._due.pop())
            yield Look(evidence, state.audio_seconds, False, False, may_reject=False)
        paused, over = state.quiet_frames >= self._pause, ended or self._is_over(state)
        just_paused = paused and state.quiet_frames < self._pause + PAUSE_LOOKS * STEP_FRAMES
        settled = (
            state.quiet_frames >= self._settled_pause and self._settled_at != state.speech_frames
        )
        if just_paused or settled or over or state.step % SEARCH_STEPS == 0:
            self._check.catch_up(state.step, ended=ended)
        if over or settled:
            self._settled_at = state.speech_frames
            yield self._settled_look(state, over=over, finished=paused or ended)
        elif just_paused and self._passed_at != state.speech_frames and self._check.passes:
            self._passed_at = state.speech_frames
            yield self._answer_look(state, Said.PROMPT)

    def whole(self, state: EndpointerState) -> Evidence:
        """Only the digits count, so nothing after the last look would have changed it."""
        return self._latest or self._evidence(state.speech_frames)

    def _settled_look(self, state: EndpointerState, *, over: bool, finished: bool) -> Look:
        """Somebody who has slipped or stopped short has until the pause's limit to go on."""
        said = self._check.said()
        if said is Said.PROMPT and not finished:
            said = Said.SLIP
        look = self._answer_look(state, said)
        if said in (Said.PROMPT, Said.NEARLY):
            return look._replace(last=True, worth_asking_again=True)
        if said is Said.BEGINNING and not over:
            return look._replace(may_reject=False)
        is_word = state.speech_frames <= self._parameters.aside_frames and said is Said.OTHER
        own = self.voiceprint.statistics.own
        is_other_voice = look.evidence.score < self._parameters.aside_share * own
        if is_word or (is_other_voice and not self._check.is_attempt):
            return look._replace(last=True, aside=True)
        has_tried = said is not Said.OTHER or self._check.is_attempt
        return look._replace(last=over, worth_asking_again=has_tried)

    def _answer_look(self, state: EndpointerState, said: Said) -> Look:
        utterance, prompt = self.utterance, self._question.prompt
        objection = _OBJECTIONS.get(said, Reason.WRONG_DIGITS)
        if not utterance.is_speech(state.speech_frames):
            objection = Reason.NOT_SPEECH
        if said in (Said.PROMPT, Said.NEARLY):
            rows, words = self._check.aligned()
            steps = utterance.first_step + int(rows[0]) // STEP_FRAMES, state.step
            speech = utterance.excerpt(rows)
            self.answer = Answer(prompt, *steps, self._check.shortfall, speech, words)
            evidence = self._pooled_evidence(self.answer, rows, is_cleared=not objection)
        else:
            self.answer, evidence = None, self._evidence(state.speech_frames)
        self._latest = evidence
        return Look(evidence, state.audio_seconds, not objection, False, objection=objection)

    def _pooled_evidence(self, answer: Answer, rows: Ints, *, is_cleared: bool) -> Evidence:
        answers, speech, words = [answer], answer.speech, answer.words
        if earlier := self._question.earlier:
            answers, words = [earlier, answer], earlier.words.then(words)
            speech = self.utterance.excerpt(rows, earlier.speech)
        evidence = weigh_answers(self.voiceprint, speech, words, len(answers))
        if not (is_cleared and self._question.could_accept(self.voiceprint, evidence)):
            return evidence
        balances = [part_balance(self.voiceprint, each.speech, each.words) for each in answers]
        return evidence._replace(part_balance=float(np.mean(balances)))
