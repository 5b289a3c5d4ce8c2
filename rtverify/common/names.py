"""People's names: any text within a length, compared without regard to case or composition."""

import hashlib
import unicodedata

from rtverify.errors import RtverifyError

MAX_NAME_LENGTH = 100
_UNPRINTABLE = {"Cc", "Cs", "Zl", "Zp"}
_REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def clean_name(name: str) -> str:
    """`name` as it is stored and shown: composed, with single spaces."""
    name = unicodedata.normalize("NFC", " ".join(name.split()))
    if not name:
        raise RtverifyError("a name cannot be empty")
    if len(name) > MAX_NAME_LENGTH:
        raise RtverifyError(f"a name has at most {MAX_NAME_LENGTH} characters, not {len(name)}")
    for character in name:
        if (
            unicodedata.category(character) in _UNPRINTABLE
            or unicodedata.bidirectional(character) in _REORDERING
        ):
            raise RtverifyError(f"the name {name!a} holds a control character")
    return name


def name_key(name: str) -> str:
    """What two spellings of one name have in common."""
    folded = unicodedata.normalize("NFD", " ".join(name.split())).casefold()
    return unicodedata.normalize("NFC", folded)


def file_key(name: str) -> str:
    """What stands for a name in a file's own."""
    return hashlib.sha256(name.encode()).hexdigest()[:16]
