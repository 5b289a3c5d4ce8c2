"""Whether each digit's takes are of one word, and of another word than the other digits'.

The words themselves are unknown, since they may be in any language.
"""

from collections.abc import Sequence

import numpy as np

from rtverify.errors import EnrolmentError
from rtverify.numeric.arrays import Floats, Ints
from rtverify.verify.checks.templates import features_of_take, warp
from rtverify.verify.parameters import PromptParameters

# These were chosen on the dev tests. They refuse or warn, and shape no score.
MOST_ODD_SHARE = 0.6
"""In noise, up to half of honest takes are odd. Shuffled, seven in ten are at least."""

STRAY = 1.25
"""A take is astray if it is this many times as far from its own digit's as from another's."""

ONE_WORD, DISTINCT_WORDS, ONE_RECORDING = 1.07, 1.15, 0.8
"""The distance between two digits' takes, over that among each one's own."""


def strayness(digits: Ints, distances: Floats) -> Floats:
    """For each take, how far the nearest of its own digit's is, over the nearest of another's."""
    same = digits[:, None] == digits
    own = np.nanmin(np.where(same, distances, np.inf), axis=1)
    return np.asarray(own / (np.where(same, np.inf, distances).min(axis=1) + 1e-9))


def are_words(by_digit: Sequence[Sequence[Floats]], parameters: PromptParameters) -> bool:
    """Whether every digit's takes resemble each other, as stretches of noise do not."""
    if any(len(takes) < 2 for takes in by_digit):
        return False
    digits = [digit for digit, takes in enumerate(by_digit) for _ in takes]
    features = [features_of_take(take[0], parameters) for takes in by_digit for take in takes]
    return len(_odd(np.array(digits), distances_between(features))) <= MOST_ODD_SHARE * len(digits)


def check_takes(by_digit: Sequence[Sequence[Floats]], parameters: PromptParameters) -> list[str]:
    """Refuse takes that are mixed up, and warn of any that are astray."""
    compared = [digit for digit, takes in enumerate(by_digit) if len(takes) > 1]
    if len(compared) < len(by_digit) / 2:
        return []
    digits = np.array([digit for digit in compared for _ in by_digit[digit]])
    distances = distances_between(
        [features_of_take(take[0], parameters) for digit in compared for take in by_digit[digit]]
    )
    to_digit = np.array([np.nanmean(distances[:, digits == d], axis=1) for d in compared])
    between = np.array([to_digit[:, digits == d].mean(axis=1) for d in compared])
    rows, columns = np.triu_indices(len(compared), 1)
    ratios = between[rows, columns] / ((between[rows, rows] + between[columns, columns]) / 2 + 1e-9)
    nearest, next_nearest = np.argsort(ratios)[:2]
    pair = f"takes of {compared[rows[nearest]]} and {compared[columns[nearest]]}"
    if ratios[nearest] < ONE_RECORDING:
        raise EnrolmentError(f"the {pair} are the same word: check those folders, or add --force")
    if len(_odd(digits, distances)) > MOST_ODD_SHARE * len(digits):
        raise EnrolmentError(
            "the takes of the digits are mixed up: most sound like another digit than their own."
            " Check the folders, or add --force"
        )
    to_own = to_digit[np.searchsorted(compared, digits), np.arange(len(digits))]
    warnings = [
        f"A take of {digits[at]} sounds more like {compared[to_digit[:, at].argmin()]}. Check it."
        for at in np.flatnonzero(to_own > STRAY * to_digit.min(axis=0))
    ]
    # Some languages have two digits that are nearly one word, so this is no cause to refuse.
    if ratios[nearest] < ONE_WORD and ratios[next_nearest] > DISTINCT_WORDS:
        warnings.append(f"The {pair} sound like one word. Check those folders.")
    return warnings


def distances_between(takes: Sequence[Floats]) -> Floats:
    """Between each two, by dynamic time warping. From a take to itself it is not a number."""
    spread = np.concatenate(takes).std(axis=0)
    scaled = [take / spread for take in takes]
    distances = np.full((len(takes), len(takes)), np.nan)
    for a, b in zip(*np.triu_indices(len(takes), 1), strict=True):
        distances[a, b] = distances[b, a] = warp(scaled[a], scaled[b])[1]
    return distances


def _odd(digits: Ints, distances: Floats) -> list[int]:
    """The takes that are nearer to another digit's takes than to any of their own digit's."""
    return [int(at) for at in np.flatnonzero(digits[np.nanargmin(distances, axis=1)] != digits)]
