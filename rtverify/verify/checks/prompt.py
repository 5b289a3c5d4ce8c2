"""The prompt check: the speech must be the prompt, with nothing after it."""

from rtverify.features.endpointer import EndpointerState
from rtverify.verify.challenge import is_counting
from rtverify.verify.checks import Check, LookRequest
from rtverify.verify.checks.digit_search import DigitSearch
from rtverify.verify.checks.templates import DigitTemplates
from rtverify.verify.outcome import Reason
from rtverify.verify.pipeline import FeaturePipeline

SEARCH_STEPS = 4
"""Between pauses the search takes its frames this many steps at a time, which is cheaper."""


class PromptCheck(Check):
    """It objects until the pause after the prompt, so the voice must pass on all that said it.

    Passing on the first second alone would let a recording vouch for somebody else's digits.
    """

    def __init__(self, pipeline: FeaturePipeline, templates: DigitTemplates, prompt: str) -> None:
        parameters = pipeline.model.parameters.prompt
        self._frames, self._search = pipeline.frames, DigitSearch(templates, prompt, parameters)
        self._settled_pause = parameters.settled_pause_frames
        # Somebody who is counting says such a prompt on their way to further digits.
        self._pause = self._settled_pause if is_counting(prompt) else parameters.pause_frames
        self._searched_steps = self._asked_at = 0

    def requests(self, state: EndpointerState) -> list[LookRequest]:
        paused = state.quiet_frames >= self._pause
        if paused or state.step % SEARCH_STEPS == 0:
            self._catch_up(state.step)
        if not (paused and self._search.heard_prompt):
            return []
        settled = state.quiet_frames >= self._settled_pause
        if self._asked_at == state.speech_frames and not settled:
            return []
        self._asked_at = state.speech_frames
        return [LookRequest(state.speech_frames, last=settled)]

    def objection(self, speech_frames: int, state: EndpointerState, ended: bool) -> Reason | None:
        if not ended and state.quiet_frames < self._pause:
            return Reason.WRONG_DIGITS
        self._catch_up(state.step)
        if ended:
            self._search.flush(self._frames.between(state.step - 1, state.step))
        return None if self._search.heard_prompt else Reason.WRONG_DIGITS

    def _catch_up(self, step: int) -> None:
        if self._searched_steps < step:
            self._search.add(self._frames.between(self._searched_steps, step))
            self._searched_steps = step
