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
from rtverify.verify.checks.templates import LAG, DigitTemplates, Distances, TemplateFeatures
from rtverify.verify.parameters import PromptParameters

_NEVER = 1e9


class CompetitorMargins(NamedTuple):
    """How much less than the prompt the best other digits cost: as many, fewer, and more."""

    other: float
    fewer: float
    more: float


class DigitSearch:
    """Over a grammar whose arcs are digits.

    Node n is reached by any n digits, up to one more than the prompt has. The nodes along the
    prompt itself come after those.
    """

    def __init__(
        self, templates: DigitTemplates, prompt: str, parameters: PromptParameters
    ) -> None:
        self._parameters, self._bounds = parameters, templates.bounds
        self._metric, self._distances = Dense(templates.metric), Distances(templates.states)
        self._usual = templates.states.mean(axis=0)
        lengths = np.diff(self._bounds)
        ends = (self._bounds[0], self._bounds[-1])
        if len(lengths) != len(DIGITS) or ends != (0, len(templates.states)) or lengths.min() < 1:
            raise ValueError(f"digits cannot have the bounds {self._bounds}")
        self._length = size = len(prompt)
        free = [(digit, n, n + 1) for digit in range(len(DIGITS)) for n in range(size + 1)]
        more = [(digit, size + 1, size + 1) for digit in range(len(DIGITS))]
        held = [
            (DIGITS.index(digit), size + 1 + n if n else 0, size + 2 + n)
            for n, digit in enumerate(prompt)
        ]
        self._arcs = np.array(free + more + held)
        self._states = np.full((len(self._arcs), lengths.max()), _NEVER, np.float32)
        self._nodes = single(np.array([0] + [_NEVER] * (2 * size + 1)))
        self._features: TemplateFeatures | None = None
        self._weights = Delay(np.zeros(LAG, np.float32))
        self._speech, self._drift = np.float32(0), np.zeros_like(self._usual)

    def add(self, frames: Frames) -> None:
        parameters = self._parameters
        self._features = self._features or TemplateFeatures(frames.mfcc.shape[1] // 2, parameters)
        features = self._metric(self._features(frames.mfcc))
        chance_of_speech = frames.voiced / (1 + np.exp(-np.clip(frames.odds, -20, 20)))
        weights = self._weights(single(chance_of_speech))
        drift = self._drift + np.cumsum((features - self._usual) * weights[:, None], axis=0)
        speech = self._speech + np.cumsum(weights)
        self._speech, self._drift = speech[-1], drift[-1]
        channel = drift / (speech + parameters.channel_frames)[:, None]
        distances = self._distances(features - channel)
        distances -= distances.min(axis=1, keepdims=True)
        costs = weights[:, None] * distances + ((1 - weights) * parameters.silence_cost)[:, None]
        filler, pace = weights * parameters.filler_cost, parameters.pace_cost
        _search(costs, filler, pace, self._bounds, self._arcs, self._states, self._nodes)

    def flush(self, last: Frames) -> None:
        """The audio has ended with `last`: push out the frames that are still held back."""
        held = last.select(np.full(LAG, -1))
        self.add(held._replace(voiced=np.zeros(LAG, bool)))

    @property
    def margins(self) -> CompetitorMargins:
        *fewer, other, more = (self._nodes[-1] - self._nodes[: self._length + 2]).tolist()
        return CompetitorMargins(other, max(fewer), more)

    @property
    def heard_prompt(self) -> bool:
        parameters, margins = self._parameters, self.margins
        return (
            float(self._nodes[-1] / max(self._speech, 1)) <= parameters.worst_fit
            and margins.other <= parameters.other_margin
            and margins.fewer <= parameters.fewer_margin
            and margins.more <= parameters.more_margin
        )


@kernel("void(f4[:, ::1], f4[::1], f4, i8[::1], i8[:, ::1], f4[:, ::1], f4[::1])")
def _search(
    costs: Floats,
    filler: Floats,
    pace: float,
    bounds: Ints,
    arcs: Ints,
    states: Floats,
    nodes: Floats,
) -> None:
    """A frame stays in its state or moves on by up to three, for speech up to thrice as quick."""
    before, entering = np.empty(states.shape[1] + 3, np.float32), np.empty_like(nodes)
    for t in range(len(costs)):
        for g in range(len(nodes)):
            entering[g] = nodes[g]
            nodes[g] += filler[t]
        for w in range(len(arcs)):
            digit, source, sink = arcs[w, 0], arcs[w, 1], arcs[w, 2]
            first, length = np.uint64(bounds[digit]), bounds[digit + 1] - bounds[digit]
            before[0] = before[1] = before[2] = entering[source]
            for s in range(length):
                before[s + 3] = states[w, s]
            for s in range(length):
                uneven = min(min(before[s + 3], before[s + 1]), before[s] + np.float32(3) * pace)
                states[w, s] = min(before[s + 2], uneven + pace) + costs[t, first + np.uint64(s)]
            nodes[sink] = min(nodes[sink], states[w, length - 1])
