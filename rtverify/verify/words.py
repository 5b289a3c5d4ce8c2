"""Digit-dependent scoring: each digit said is compared with the member's own takes of that digit.

An engine that does not score words gives them statistics and vectors of no width.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rtverify.numeric.arrays import Floats, single
from rtverify.verify.challenge import DIGITS
from rtverify.verify.engines import Accumulator, Engine

NO_DIGITS = np.empty((len(DIGITS), 0), np.float16)


class Words(NamedTuple):
    """Which `digits` some speech is, one after another, and how many `frames` each has."""

    digits: tuple[int, ...] = ()
    frames: tuple[int, ...] = ()

    def then(self, more: "Words") -> "Words":
        return Words(self.digits + more.digits, self.frames + more.frames)


def digit_vectors(
    engine: Engine[Any], sessions: Iterable[tuple[Words, Accumulator[Any]]]
) -> Floats:
    """A row for each digit, from each session's words and their speech. Zeros if never said."""
    totals: Any = 0
    for words, accumulator in sessions:
        is_digit = np.arange(len(DIGITS))[:, None] == np.array(words.digits)
        totals = totals + single(is_digit) @ accumulator.word_statistics(words.frames)
    return engine.word_vectors(totals).astype(np.float16)


def enrolled_digit_vectors(engine: Engine[Any], takes: Sequence[Sequence[Floats]]) -> Floats:
    """Each round of 0 to 9 is a session, and so is each of its noisy copies."""
    if not engine.scores_words:
        return NO_DIGITS
    sessions = []
    for round_ in range(max(map(len, takes))):
        said = {digit: theirs[round_] for digit, theirs in enumerate(takes) if round_ < len(theirs)}
        words = Words(tuple(said), tuple(take.shape[1] for take in said.values()))
        for copy in zip(*said.values(), strict=False):
            accumulator = engine.accumulator()
            accumulator.add(single(np.concatenate(copy)))
            sessions.append((words, accumulator))
    return digit_vectors(engine, sessions)


def word_scores(directions: Floats, words: Words, vectors: Floats) -> Floats:
    """Of each of `words`, whose `vectors` these are, along its digit's row of `directions`."""
    return single(np.einsum("ij,ij->i", single(directions[list(words.digits)]), vectors))
