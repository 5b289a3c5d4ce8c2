"""Cutting one recording that counts 0 to 9, three times, into its takes.

The words may be in any language. What shows that a cut is right is that the rounds then agree.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from rtverify.audio import RATE
from rtverify.audio.steps import STEP, whole_steps
from rtverify.enrolment.takes import distances_between, strayness
from rtverify.errors import EnrolmentError
from rtverify.features.filterbank import HOP
from rtverify.features.frontend import DELAY, Frames
from rtverify.numeric.arrays import Floats
from rtverify.verify.checks.templates import features_of_take
from rtverify.verify.model import Model
from rtverify.verify.speech import DIGIT_FRAMES, Clip

COUNT = np.tile(np.arange(10), 3)
LONGEST_SECONDS = 180
MOST_EXTRA_SOUNDS = 3
"""Words before and after the count are left out, and one cough within it. With more, a digit that
falls in two could take the place of another in every round."""

FLOORS_DB = (40, 30, 22)
PAUSES_FRAMES = (30, 22, 15, 10, 6)
"""A word is within so many dB of the loud speech, and ends at such a pause. Each pair is tried."""

MARGIN_FRAMES = 25
MOST_STRAYNESS = 1.3
MOST_SLIP = 0.15
MOST_FIRST_SHARE = 0.9
"""Limits for `_most_doubtful`, chosen on the dev tests. They refuse, and shape no score."""

Span = tuple[int, int]


def split_count(model: Model, recording: Clip) -> list[Clip]:
    """Its 30 takes, or an `EnrolmentError` if it cannot be sure of them."""
    samples, name = recording.samples, recording.name
    if len(samples) > LONGEST_SECONDS * RATE:
        raise EnrolmentError(f"{name} is too long for a count: the limit is {LONGEST_SECONDS} s")
    frames = model.features.of(whole_steps(np.pad(samples - samples.mean(), (0, STEP))))
    cuts = list(dict.fromkeys(_cuts(frames)))
    fitting = [cut for cut in cuts if 0 <= len(cut) - len(COUNT) <= MOST_EXTRA_SOUNDS]
    advice = "Count from 0 to 9 three times, with a pause after each digit and nothing else"
    if not fitting:
        heard = int(np.median([len(cut) for cut in cuts]))
        raise EnrolmentError(
            f"cannot be sure of {name}: it has about {heard} words, not 30. {advice}"
        )
    spans = sorted({span for cut in fitting for span in cut})
    prompt = model.parameters.prompt
    distances = distances_between([features_of_take(frames.mfcc[a:b], prompt) for a, b in spans])
    choices = (
        (cut, kept)
        for cut in fitting
        for kept in itertools.combinations(map(spans.index, cut), len(COUNT))
        if cut.index(spans[kept[-1]]) - cut.index(spans[kept[0]]) <= len(COUNT)
    )
    cut, best = min(choices, key=lambda choice: _disagreement(distances, choice[1]))
    if (doubtful := _most_doubtful(distances[np.ix_(best, best)])) is not None:
        raise EnrolmentError(
            f"cannot be sure of {name}: near {spans[best[doubtful]][0] * HOP / RATE:.1f} s, what"
            f" should be {COUNT[doubtful]} is unlike it in the other rounds. {advice}"
        )
    return [
        Clip(samples[_around(spans[at], cut)], f"{digit} in {name}", int(digit))
        for at, digit in zip(best, COUNT, strict=True)
    ]


def _cuts(frames: Frames) -> Iterator[tuple[Span, ...]]:
    if not frames.speech.any():
        yield ()
        return
    loud_db = np.quantile(frames.level_db[frames.speech], 0.95)
    for floor_db, pause in itertools.product(FLOORS_DB, PAUSES_FRAMES):
        spoken = np.flatnonzero(frames.speech & (frames.level_db > loud_db - floor_db))
        runs = np.split(spoken, np.flatnonzero(np.diff(spoken) > pause) + 1)
        spans = ((int(run[0]), int(run[-1]) + 1) for run in runs)
        yield tuple(span for span in spans if span[1] - span[0] in DIGIT_FRAMES)


def _disagreement(distances: Floats, kept: tuple[int, ...]) -> float:
    """The mean distance between two takes of a digit."""
    return float(distances[kept, kept[10:] + kept[:10]].mean())


def _most_doubtful(distances: Floats) -> int | None:
    """The take at which the count seems to go wrong, if there is one."""
    if (astray := strayness(COUNT, distances)).max() > MOST_STRAYNESS:
        return int(astray.argmax())
    takes = np.arange(len(COUNT))
    in_other_rounds = np.where(takes[:, None] // 10 == takes // 10, np.nan, distances)
    to_digit = np.nanmean(in_other_rounds.reshape(len(COUNT), 3, 10), axis=1)
    # How much better each take would fit as the digit after its own, and as the one before.
    later, earlier = (
        np.log(to_digit[takes, COUNT] / to_digit[takes, (COUNT + step) % 10]) for step in (1, -1)
    )
    slips = [later[:-1] + earlier[1:]]  # two that are swapped
    for gain, run in itertools.product((later, earlier), (2, 4, 8)):  # one is missing, or extra
        slips.append(np.convolve(gain, np.ones(run), "valid"))
    if (worst := max(slips, key=np.max)).max() > MOST_SLIP:
        return int(worst.argmax())
    # A word before the count, with its last digit lost, would shift every round alike.
    return 0 if to_digit[0, 0] > MOST_FIRST_SHARE * np.median(to_digit[0]) else None


def _around(span: Span, cut: tuple[Span, ...]) -> slice:
    """The samples of a word, with some of the quiet on each side and nothing of its neighbours."""
    start, end = span
    before = max((e for _, e in cut if e <= start), default=-2 * MARGIN_FRAMES)
    after = min((s for s, _ in cut if s >= end), default=end + 2 * MARGIN_FRAMES)
    first = max(start - MARGIN_FRAMES, (before + start) // 2)
    last = min(end + MARGIN_FRAMES, (end + after) // 2)
    return slice(max(0, first - DELAY) * HOP, (last - DELAY) * HOP)
