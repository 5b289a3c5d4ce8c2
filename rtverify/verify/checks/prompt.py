"""Whether the speech so far is the prompt and nothing else, frame by frame.

One Viterbi search over the member's own digits is held to the prompt. Others are free to hear any
digits: as many as the prompt has, fewer, or more. All may pass over a cough or an "um" at a price.
The prompt has been said when none of the others explains the speech much better.
"""

from typing import NamedTuple

import numpy as np

from rtverify.features.frontend import Delay, Frames
from rtverify.numeric.arrays import Floats, Ints, single
from rtverify.numeric.dense import Dense
from rtverify.numeric.jit import kernel
from rtverify.verify.challenge import DIGITS
from rtverify.verify.checks.templates import LAG, Digits, Distances, Sounds

# A frame costs its distance from a state, less that from its nearest state.
FILLER_COST = 0.5
"""For a frame of speech that is in no digit."""

SILENCE_COST = 0.1
"""For a frame in a digit that is not speech."""

PACE_COST = 0.025
"""For a frame that is slower or quicker than at enrolment."""

CHANNEL_FRAMES = 70.0
"""After this much speech, half of any steady difference from enrolment is taken off."""

_NEVER = 1e9


class Lead(NamedTuple):
    """How much less than the prompt the best other digits cost: as many, fewer, and more."""

    other: float
    fewer: float
    more: float


ALLOWED = Lead(other=3.5, fewer=-1.5, more=14.0)
WORST_FIT = 0.34
"""The most that the prompt may cost for each frame of speech. Other words cost more."""


class PromptCheck:
    def __init__(self, digits: Digits, prompt: str) -> None:
        self._metric, self._distances = Dense(digits.metric), Distances(digits.states)
        self._usual, self._bounds = digits.states.mean(axis=0), digits.bounds
        lengths = np.diff(self._bounds)
        if (
            len(lengths) != len(DIGITS)
            or self._bounds[0]
            or self._bounds[-1] != len(digits.states)
            or lengths.min() < 1
        ):
            raise ValueError(f"digits cannot have the bounds {self._bounds}")
        # A word is a digit that leads from one gap to another. Gap n is reached by any n digits,
        # up to one more than the prompt has; the prompt's own gaps come after those.
        self._length = size = len(prompt)
        free = [(digit, n, n + 1) for digit in range(len(DIGITS)) for n in range(size + 1)]
        more = [(digit, size + 1, size + 1) for digit in range(len(DIGITS))]
        held = [
            (DIGITS.index(digit), size + 1 + n if n else 0, size + 2 + n)
            for n, digit in enumerate(prompt)
        ]
        self._words = np.array(free + more + held)
        self._states = np.full((len(self._words), lengths.max()), _NEVER, np.float32)
        self._gaps = single(np.array([0] + [_NEVER] * (2 * size + 1)))
        self._sounds: Sounds | None = None
        self._weights = Delay(np.zeros(LAG, np.float32))
        self._speech, self._drift = np.float32(0), np.zeros_like(self._usual)

    def add(self, frames: Frames) -> None:
        self._sounds = self._sounds or Sounds(frames.mfcc.shape[1] // 2)
        sounds = self._metric(self._sounds(frames.mfcc))
        weights = self._weights(
            single(frames.voiced / (1 + np.exp(-np.clip(frames.odds, -20, 20))))
        )
        drift = self._drift + np.cumsum((sounds - self._usual) * weights[:, None], axis=0)
        speech = self._speech + np.cumsum(weights)
        self._speech, self._drift = speech[-1], drift[-1]
        distances = self._distances(sounds - drift / (speech + CHANNEL_FRAMES)[:, None])
        distances -= distances.min(axis=1, keepdims=True)
        costs = weights[:, None] * distances + ((1 - weights) * SILENCE_COST)[:, None]
        _search(
            costs,
            weights * FILLER_COST,
            PACE_COST,
            self._bounds,
            self._words,
            self._states,
            self._gaps,
        )

    def flush(self, last: Frames) -> None:
        """The audio has ended with `last`: push out the frames that are still held back."""
        held = last.select(np.full(LAG, -1))
        self.add(held._replace(voiced=np.zeros(LAG, bool)))

    @property
    def lead(self) -> Lead:
        *free, same, more = (self._gaps[-1] - self._gaps[: self._length + 2]).tolist()
        return Lead(same, max(free), more)

    @property
    def fit(self) -> float:
        return float(self._gaps[-1] / max(self._speech, 1))

    @property
    def said(self) -> bool:
        return self.fit <= WORST_FIT and all(
            a <= b for a, b in zip(self.lead, ALLOWED, strict=True)
        )


@kernel("void(f4[:, ::1], f4[::1], f4, i8[::1], i8[:, ::1], f4[:, ::1], f4[::1])")
def _search(
    costs: Floats,
    filler: Floats,
    pace: float,
    bounds: Ints,
    words: Ints,
    states: Floats,
    gaps: Floats,
) -> None:
    """A frame stays in its state or moves on by up to three, for speech up to thrice as quick."""
    before, entering = np.empty(states.shape[1] + 3, np.float32), np.empty_like(gaps)
    for t in range(len(costs)):
        for g in range(len(gaps)):
            entering[g] = gaps[g]
            gaps[g] += filler[t]
        for w in range(len(words)):
            digit, source, sink = words[w, 0], words[w, 1], words[w, 2]
            first, length = np.uint64(bounds[digit]), bounds[digit + 1] - bounds[digit]
            before[0] = before[1] = before[2] = entering[source]
            for s in range(length):
                before[s + 3] = states[w, s]
            for s in range(length):
                uneven = min(min(before[s + 3], before[s + 1]), before[s] + np.float32(3) * pace)
                states[w, s] = min(before[s + 2], uneven + pace) + costs[t, first + np.uint64(s)]
            gaps[sink] = min(gaps[sink], states[w, length - 1])
