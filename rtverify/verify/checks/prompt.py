"""What somebody has said in answer to a prompt."""

import enum
import itertools
from difflib import SequenceMatcher

import numpy as np

from rtverify.numeric.arrays import Ints
from rtverify.verify.checks.digit_search import DigitSearch
from rtverify.verify.checks.templates import DigitTemplates
from rtverify.verify.utterance import Utterance
from rtverify.verify.words import Words


class Said(enum.Enum):
    PROMPT = enum.auto()
    NEARLY = enum.auto()
    """Perhaps the prompt. It passes only if the other answer leaves little doubt in all."""
    BEGINNING = enum.auto()
    SLIP = enum.auto()
    """Most of the prompt, but with a digit wrong, missing or said again."""
    OTHER = enum.auto()


class PromptCheck:
    """The speech must be the prompt, with nothing after it.

    `earlier_shortfall` is that of the first answer, if this is the second.
    """

    def __init__(
        self,
        utterance: Utterance,
        templates: DigitTemplates,
        prompt: str,
        earlier_shortfall: float | None = None,
    ) -> None:
        self._parameters = utterance.model.parameters.prompt
        self.search = DigitSearch(templates, prompt, self._parameters)
        self._utterance, self._prompt, self._earlier = utterance, prompt, earlier_shortfall
        self._searched_step = utterance.first_step

    def catch_up(self, step: int, *, ended: bool = False) -> None:
        store = self._utterance.store
        if self._searched_step < step:
            self.search.add(store.between(self._searched_step, step))
            self._searched_step = step
        if ended:
            self.search.flush(store.between(step - 1, step))

    @property
    def shortfall(self) -> float:
        return self.search.shortfall(self._parameters.other_margin)

    @property
    def passes(self) -> bool:
        """A second answer that stands alone is a second chance, so it is held to more."""
        parameters = self._parameters
        if self._earlier is None:
            return not self.shortfall
        if self._earlier + self.shortfall <= parameters.pooled_shortfall:
            return True
        return not self.search.shortfall(parameters.second_other_margin)

    @property
    def is_attempt(self) -> bool:
        """Whether it may be the prompt, in another voice or in so much noise that it fits badly."""
        return self.search.fit - self.search.free_fit <= self._parameters.attempt_fit

    def aligned(self) -> tuple[Ints, Words]:
        """The utterance's rows of speech that are the prompt's digits, and which digit each is.

        A word or a cough that stands apart, before them or after, is left out.
        """
        words = self.search.prompt_words()
        rows = np.flatnonzero(self._utterance.frames(self._searched_step).speech)
        runs = np.split(rows, np.flatnonzero(np.diff(rows) > self._parameters.pause_frames) + 1)
        kept = [run for run in runs if run[-1] >= words[0].start and run[0] < words[-1].stop]
        rows = np.concatenate(kept or runs)
        borders = [(word.stop + later.start) / 2 for word, later in itertools.pairwise(words)]
        frames = np.diff([0, *np.searchsorted(rows, borders), len(rows)])
        return rows, Words(tuple(word.digit for word in words), tuple(frames.tolist()))

    def said(self) -> Said:
        if self.passes:
            return Said.PROMPT
        heard = "".join(str(word.digit) for word in self.search.free_words())
        if self.shortfall <= self._parameters.pooled_shortfall and len(heard) >= len(self._prompt):
            return Said.NEARLY
        if heard and self._prompt[:-1].startswith(heard):
            return Said.BEGINNING
        runs = SequenceMatcher(None, heard, self._prompt).get_matching_blocks()
        return Said.SLIP if 2 * sum(run.size for run in runs) > len(self._prompt) else Said.OTHER
