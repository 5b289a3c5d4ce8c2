"""Making and reading the digits that a speaker is asked to say."""

import re
import secrets

from rtverify.errors import RtverifyError

DIGITS = "0123456789"
PROMPT_LENGTH = 5


def new_prompt(digits: str = DIGITS) -> str:
    """Five different ones of `digits`, by the system's secure random source."""
    while is_counting(prompt := "".join(secrets.SystemRandom().sample(digits, PROMPT_LENGTH))):
        pass
    return prompt


def second_prompt(first: str) -> str:
    """The digits that `first` lacks, in a fresh order, so that two answers say every digit."""
    return new_prompt("".join(digit for digit in DIGITS if digit not in first))


def is_counting(prompt: str) -> bool:
    """Whether a recording of somebody counting, up or down, might begin with these digits."""
    return prompt in DIGITS * 2 or prompt[::-1] in DIGITS * 2


def parse_prompt(text: str) -> str:
    """The digits in `text`, which may be spaced as a display shows them."""
    digits = re.sub(r"[\s,-]", "", text)
    if not re.fullmatch("[0-9]{4,10}", digits):
        raise RtverifyError(f"a prompt is 4 to 10 digits, such as 47291, not {text!r}")
    return digits
