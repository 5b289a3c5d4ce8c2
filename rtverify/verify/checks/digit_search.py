"""Whether the speech so far is the prompt and nothing else, frame by frame.

One Viterbi search over the member's own digits is held to the prompt. Others are free to hear any
digits: as many as the prompt has, fewer, or more. All may pass over a cough or an "um" at a price.
The prompt has been said when none of the others explains the speech much better.
"""

import math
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
_NO_ARC = -1
LONGEST_WORD_FRAMES = 60


class CompetitorMargins(NamedTuple):
    """How much less than the prompt the best other digits cost: as many, fewer, and more."""

    other: float
    fewer: float
    more: float


class Word(NamedTuple):
    """A digit, and the frames in which it was said."""

    digit: int
    start: int
    stop: int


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
        self._relief = parameters.hub_share * self._distances(templates.states).mean(axis=0)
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
        self._began = np.zeros(self._states.shape, np.int32)
        self._links = [np.full((1, 2 * size + 2, 3), _NO_ARC, np.int32)]
        self._frames = 0
        self._speech_weights: list[Floats] = []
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
        distances = self._distances(features - channel) - self._relief
        distances -= distances.min(axis=1, keepdims=True)
        costs = weights[:, None] * distances + ((1 - weights) * parameters.silence_cost)[:, None]
        filler, pace = weights * parameters.filler_cost, parameters.pace_cost
        links = self._links[-1][-1:].repeat(len(costs), axis=0)
        tokens = (self._states, self._began, self._nodes, links)
        _search(costs, filler, pace, self._bounds, self._arcs, self._frames, *tokens)
        self._links.append(links)
        self._speech_weights.append(weights)
        self._frames += len(costs)

    def flush(self, last: Frames) -> None:
        """The audio has ended with `last`: push out the frames that are still held back."""
        held = last.select(np.full(LAG, -1))
        self.add(held._replace(voiced=np.zeros(LAG, bool)))

    @property
    def margins(self) -> CompetitorMargins:
        *fewer, other, more = (self._nodes[-1] - self._nodes[: self._length + 2]).tolist()
        return CompetitorMargins(other, max(fewer), more)

    def shortfall(self, other_margin: float) -> float:
        """How far the speech is from passing for the prompt, which is 0 if it does."""
        parameters, margins = self._parameters, self.margins
        if self.fit > parameters.worst_fit:
            return math.inf
        more_margin = parameters.more_margin
        if margins.more > more_margin:  # a word before the answer may sound like one more digit
            more_margin += parameters.lead_in_margin * min(self._lead_in / LONGEST_WORD_FRAMES, 1)
        allowed = (other_margin, parameters.fewer_margin, more_margin)
        return max(0.0, *(found - most for found, most in zip(margins, allowed, strict=True)))

    @property
    def fit(self) -> float:
        """What the prompt costs for each frame of speech."""
        return self._fit(-1)

    @property
    def free_fit(self) -> float:
        """What the best digits cost for each frame of speech."""
        return self._fit(self._best_free_node)

    def prompt_words(self) -> list[Word]:
        """The forced alignment to the prompt."""
        return self._traceback(-1)

    def free_words(self) -> list[Word]:
        """The digits that explain the speech best."""
        return self._traceback(self._best_free_node)

    @property
    def _lead_in(self) -> float:
        """How many frames of speech come before the prompt."""
        start = LAG + self.prompt_words()[0].start
        return float(np.concatenate(self._speech_weights)[:start].sum())

    @property
    def _best_free_node(self) -> int:
        return int(self._nodes[: self._length + 2].argmin())

    def _fit(self, node: int) -> float:
        return float(self._nodes[node] / max(self._speech, 1))

    def _traceback(self, node: int) -> list[Word]:
        self._links = [links := np.concatenate(self._links)]
        words, frames = [], self._frames
        while (link := links[frames, node].tolist())[0] != _NO_ARC:
            arc, frames, stop = link
            digit, node, _ = self._arcs[arc].tolist()
            words.append(Word(digit, max(0, frames - LAG), max(0, stop - LAG)))
        return words[::-1]


@kernel(
    "void(f4[:, ::1], f4[::1], f4, i8[::1], i8[:, ::1], i8,"
    " f4[:, ::1], i4[:, ::1], f4[::1], i4[:, :, ::1])"
)
def _search(
    costs: Floats,
    filler: Floats,
    pace: float,
    bounds: Ints,
    arcs: Ints,
    first_frame: int,
    states: Floats,
    began: Ints,
    nodes: Floats,
    links: Ints,
) -> None:
    """Token passing (Young, Russell and Thornton 1989).

    A frame stays in its state or moves on by up to three, for speech up to thrice as quick. Each
    state knows when its word `began`. After each frame, `links` has each node's last word: its arc,
    its start and its stop.
    """
    before, entering = np.empty(states.shape[1] + 3, np.float32), np.empty_like(nodes)
    since = np.empty(len(before), np.int32)
    for t in range(len(costs)):
        for g in range(len(nodes)):
            entering[g] = nodes[g]
            nodes[g] += filler[t]
            for field in range(3):
                links[t, g, field] = links[max(t - 1, 0), g, field]
        for w in range(len(arcs)):
            digit, source, sink = arcs[w, 0], arcs[w, 1], arcs[w, 2]
            first, length = np.uint64(bounds[digit]), bounds[digit + 1] - bounds[digit]
            before[0] = before[1] = before[2] = entering[source]
            since[0] = since[1] = since[2] = first_frame + t
            for s in range(length):
                before[s + 3], since[s + 3] = states[w, s], began[w, s]
            for s in range(length):
                stay, skip, leap = before[s + 3] + pace, before[s + 1] + pace, before[s] + pace
                leap += np.float32(3) * pace
                stayed, stepped, skipped, leapt = since[s + 3], since[s + 2], since[s + 1], since[s]
                slow, quick = min(before[s + 2], stay), min(skip, leap)
                slowly = stayed if stay < before[s + 2] else stepped
                quickly = leapt if leap < skip else skipped
                began[w, s] = quickly if quick < slow else slowly
                states[w, s] = min(slow, quick) + costs[t, first + np.uint64(s)]
            if states[w, length - 1] < nodes[sink]:
                nodes[sink] = states[w, length - 1]
                links[t, sink, 0], links[t, sink, 1] = w, began[w, length - 1]
                links[t, sink, 2] = first_frame + t + 1
