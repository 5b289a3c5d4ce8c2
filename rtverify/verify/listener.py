"""Finding the visitor's speech among whatever else the door hears."""

import sys
from collections.abc import Collection, Iterator, Mapping

from rtverify.audio import FRAME_RATE
from rtverify.audio.steps import STEP_FRAMES
from rtverify.features.endpointer import EndpointerState
from rtverify.features.foreground import RISE_STEPS
from rtverify.numeric.arrays import Floats
from rtverify.verify.answers import Answer, AnswerSchedule, Question
from rtverify.verify.checks.prompt import PromptCheck
from rtverify.verify.checks.templates import DigitTemplates
from rtverify.verify.gallery import Voiceprint
from rtverify.verify.looks import Look, LookSchedule
from rtverify.verify.model import Band, Model
from rtverify.verify.pipeline import FeaturePipeline
from rtverify.verify.policy import Limits
from rtverify.verify.utterance import Excerpt, Utterance
from rtverify.verify.words import Words

LONGEST_STEPS = 250
"""It gives up 25 s after the first speech, whatever noise has kept it going."""


class Listener:
    """Takes one claim through a `pipeline`, which other claims may share, an utterance at a time.

    A new utterance begins where a much louder voice does, and after an aside. `schedule` is that of
    the latest one in which speech began.
    """

    def __init__(
        self,
        pipeline: FeaturePipeline,
        voiceprints: Mapping[Band, Voiceprint],
        limits: Limits,
        question: Question | None = None,
    ) -> None:
        self.pipeline, self.step = pipeline, 0
        self.schedule: LookSchedule | None = None
        self.state = EndpointerState(0, 0, 0)
        self._voiceprints, self._limits, self._question = voiceprints, limits, question
        self._awaited: Utterance | None = pipeline.utterance()
        self._following = False
        self._last_step = self._wait_steps = sys.maxsize
        if limits.wait_seconds is not None:
            self._wait_steps = round(limits.wait_seconds * FRAME_RATE / STEP_FRAMES)

    @property
    def has_given_up(self) -> bool:
        """Whether nobody is speaking, and it is too late to begin."""
        is_speaking = self._following or (self._awaited and self._awaited.state(self.step))
        return not is_speaking and self.step >= min(self._wait_steps, self._last_step)

    @property
    def needed_step(self) -> int:
        """No audio before this step will be looked at again."""
        if self.schedule:
            return 0
        assert self._awaited, "until there is speech, it is awaited"
        return min(self._awaited.first_step, self.step - RISE_STEPS)

    def due(self, *, ended: bool = False) -> Iterator[Look]:
        """The looks at what the pipeline has heard since the last call."""
        while self.step < self.pipeline.steps and not self.has_given_up:
            self.step += 1
            is_onset = self.step in self.pipeline.onsets
            # An answer that has been weighed stands, or saying it louder would be another chance.
            ends_answer = is_onset and self._following and self.answer is not None
            if is_onset and not ends_answer:
                self._following = False
                self._awaited = self.pipeline.utterance(self.step - RISE_STEPS)
            self._follow_if_begun(ended=False)
            if self._following:
                yield from self._looks(ended=ends_answer or self.step >= self._last_step)
        if ended:
            self._follow_if_begun(ended=True)
        if ended and self._following:
            yield from self._looks(ended=True)

    @property
    def answer(self) -> Answer | None:
        return self.schedule.answer if isinstance(self.schedule, AnswerSchedule) else None

    def await_louder_voice(self) -> None:
        """Weigh no more of the voice that is speaking."""
        self._following = False

    def _follow_if_begun(self, *, ended: bool) -> None:
        if not (self._awaited and (state := self._awaited.state(self.step))):
            return
        if self._question and not ended:
            parameters = self._awaited.model.parameters.prompt
            if (
                state.speech_frames < parameters.band_frames
                and state.quiet_frames < parameters.settled_pause_frames
            ):
                return
        count = state.speech_frames
        self._awaited = utterance = _in_own_band(
            self.pipeline, self._awaited, count, self._voiceprints
        )
        if not utterance.state(self.step):
            return
        voiceprint = self._voiceprints[utterance.model.band]
        if self._question:
            self.schedule = AnswerSchedule(utterance, voiceprint, self._limits, self._question)
        else:
            self.schedule = LookSchedule(utterance, voiceprint, self._limits)
        self._awaited, self._following = None, True
        self._last_step = min(self._last_step, self.step + LONGEST_STEPS)

    def _looks(self, *, ended: bool) -> Iterator[Look]:
        assert self.schedule, "it is following speech"
        state = self.schedule.utterance.state(self.step)
        assert state, "that speech has begun"
        self.state = state
        for look in self.schedule.looks(state, ended=ended):
            if look.last:
                self._following = False
                self._awaited = self.pipeline.utterance(self.step) if look.aside else None
            yield look
            if not self._following:
                return


def _in_own_band(
    pipeline: FeaturePipeline, heard: Utterance, count: int, bands: Collection[Band]
) -> Utterance:
    """The first `count` frames of speech choose one of `bands`, for one chance and not two."""
    if heard.model.band is Band.TELEPHONE or Band.TELEPHONE not in bands:
        return heard
    if Band.WIDE in bands and not heard.is_narrow_band(count):
        return heard
    return pipeline.on_telephone(heard)


def aligned_answer(
    model: Model, samples: Floats, templates: Mapping[Band, DigitTemplates], prompt: str
) -> tuple[Words, Excerpt] | None:
    """The digits in a recording that is known to be an answer to `prompt`, if it has speech."""
    pipeline = FeaturePipeline.of(model, samples, prompted=True)
    utterance = pipeline.utterance(max(pipeline.onsets, default=RISE_STEPS) - RISE_STEPS)
    if not (templates and utterance.state(pipeline.steps)):
        return None
    utterance = _in_own_band(pipeline, utterance, model.parameters.prompt.band_frames, templates)
    if not utterance.state(pipeline.steps):
        return None
    check = PromptCheck(utterance, templates[utterance.model.band], prompt)
    check.catch_up(pipeline.steps, ended=True)
    if not check.search.prompt_words():
        return None
    rows, words = check.aligned()
    return words, utterance.excerpt(rows)
