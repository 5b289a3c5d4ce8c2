"""When the evidence of an attempt with no prompt is weighed.

No calibration has a say in this, so the same looks can be judged again under any other.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from rtverify.audio import FRAME_RATE
from rtverify.features.endpointer import EndpointerState
from rtverify.verify.engines import Evidence, Scorer
from rtverify.verify.gallery import Voiceprint
from rtverify.verify.outcome import Reason
from rtverify.verify.policy import Limits
from rtverify.verify.utterance import Utterance


class Look(NamedTuple):
    """One weighing of the evidence; or many, as arrays.

    It can accept only if `cleared`, and be rejected before it is the `last` only if `may_reject`.
    A last look is an `aside` if its speech was not meant for the door, and is `worth_asking_again`
    if it tried to answer a prompt.
    """

    evidence: Evidence
    audio_seconds: Any
    cleared: Any
    last: Any
    may_reject: Any = True
    objection: Reason | None = None
    aside: bool = False
    worth_asking_again: bool = False


class LookSchedule:
    """Looks fall at fixed amounts of speech, so a slow machine decides later and no differently."""

    def __init__(self, utterance: Utterance, voiceprint: Voiceprint, limits: Limits) -> None:
        self.utterance, self.voiceprint = utterance, voiceprint
        self._most_frames = round(limits.speech_seconds * FRAME_RATE)
        self._pause_frames = limits.pause_seconds * FRAME_RATE
        looks = utterance.model.parameters.engine.looks
        self._due = sorted((look for look in looks if look < self._most_frames), reverse=True)
        self._scorer: Scorer | None = None

    def looks(self, state: EndpointerState, *, ended: bool) -> Iterator[Look]:
        """Call it for each step in order, and once more if the audio has `ended`."""
        while self._due and self._due[-1] <= state.speech_frames:
            yield self._look(self._due.pop(), state)
        if ended or self._is_over(state):
            count = min(state.speech_frames, self._most_frames)
            is_word = count <= self.utterance.model.parameters.speech.word_frames
            yield self._look(count, state)._replace(last=True, aside=is_word)

    def whole(self, state: EndpointerState) -> Evidence:
        """Of all the speech by `state`, past any limit. Ask only when no more looks are wanted."""
        return self._evidence(state.speech_frames)

    def _is_over(self, state: EndpointerState) -> bool:
        return state.speech_frames >= self._most_frames or state.quiet_frames >= self._pause_frames

    def _evidence(self, count: int) -> Evidence:
        accumulator = self.utterance.accumulator(count)
        self._scorer = self._scorer or accumulator.scorer(self.voiceprint.hypotheses)
        return self._scorer(count)

    def _look(self, count: int, state: EndpointerState) -> Look:
        objection = None if self.utterance.is_speech(count) else Reason.NOT_SPEECH
        evidence = self._evidence(count)
        return Look(evidence, state.audio_seconds, not objection, False, objection=objection)
