"""What a trial's label means: a true claim, a plain impostor, or a kind of impostor by name."""

import difflib
import functools
import re

from rtverify.errors import RtverifyError

TARGET = "target"
NONTARGET = "nontarget"
OWN_VOICE_LABELS = ("replay", "near-miss", "spliced")
"""These should be rejected although the voice is the member's, and so are no test of the voice."""

SPELLINGS = {
    TARGET: (
        *("target", "tgt", "tar", "genuine", "client", "same", "match", "mated"),
        *("1", "+1", "true", "t", "yes", "y", "positive", "pos", "accept"),
    ),
    NONTARGET: (
        *("nontarget", "non-target", "non_target", "non target", "non", "imp", "impostor"),
        *("imposter", "different", "diff", "nonmatch", "non-match", "mismatch", "nonmated"),
        *("0", "-1", "false", "f", "no", "n", "negative", "neg", "reject"),
    ),
}
_TELLING_WORDS = ("target", "genuine")
"""Unlike the `same` of `same-sex`, these suggest a true claim even when misspelt or qualified."""

_ZERO_DECIMALS = re.compile(r"(?<=\d)[.,]0+$")
_NEGATIONS = {"no", "non", "not", "off"}
_ONE_SLIP = 0.8
"""One wrong or swapped letter in six leaves a `difflib` ratio of 0.83."""


@functools.lru_cache(1024)
def meaning(label: str) -> str:
    """`TARGET`, `NONTARGET`, or else the label in lower case, which names a kind of impostor.

    A label that may be a slip for a true claim is refused: it would count as a false accept.
    """
    word = label.strip().casefold()
    for kind, spellings in SPELLINGS.items():
        if _ZERO_DECIMALS.sub("", word) in spellings:
            return kind
    if _resembles_target(word):
        raise RtverifyError(
            f"the label {label!r} is ambiguous: write {TARGET} for a true claim, or {NONTARGET}"
            " for an impostor"
        )
    return word


def _resembles_target(label: str) -> bool:
    words = re.findall(r"[^\W\d_]+|\d+", label)
    if _NEGATIONS.intersection(words):
        return False
    letters = sorted("".join(words))
    if any(letters == sorted(spelling) for spelling in SPELLINGS[TARGET]):
        return True  # with stray punctuation, or its letters swapped
    return any(_is_nearly(word, telling) for word in words for telling in _TELLING_WORDS)


def _is_nearly(word: str, other: str) -> bool:
    similar = difflib.SequenceMatcher(None, word, other).ratio() >= _ONE_SLIP
    return similar and abs(len(word) - len(other)) <= 1
