"""Members' cards and PINs. Only a digest is kept, under a secret that is not in the log."""

import hmac
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Literal

import msgspec

from rtverify.common.names import name_key
from rtverify.errors import RtverifyError, SiteError
from rtverify.store.changes import record_change
from rtverify.store.database import Database
from rtverify.store.facts import CARD_SECRET, Facts
from rtverify.store.home import Home
from rtverify.store.roster import Person, Roster

Kind = Literal["card", "pin"]
MOST_OF_A_KIND = 16
_FORMS: dict[Kind, tuple[str, str]] = {
    "card": (
        "[0-9a-z]{4,64}",
        "a card's number is 4 to 64 letters and digits, as its reader types",
    ),
    "pin": ("[0-9]{4,16}", "a PIN is 4 to 16 digits"),
}


class Card(msgspec.Struct, frozen=True):
    kind: Kind
    digest: str

    def __str__(self) -> str:
        return f"{self.kind} {label(self.digest)}"


def label(digest: str) -> str:
    """Enough to tell one card from another in the log. It says nothing of the number."""
    return digest[:8]


def plain(number: str) -> str:
    """Without the separators and the letter case that readers differ in. Leading zeros count."""
    return re.sub(r"[\s:-]", "", unicodedata.normalize("NFKC", number)).casefold()


class Cards:
    """A reader types a card and a keypad a PIN alike, so no two may be the same."""

    def __init__(self, database: Database, facts: Facts, roster: Roster, home: Home) -> None:
        self._database, self._facts, self._roster, self._home = database, facts, roster, home

    def digest(self, number: str) -> str:
        if (secret := self._facts.get(CARD_SECRET)) is None:
            raise SiteError(f"{self._database.path} has lost its secret: restore a backup")
        typed = plain(number).encode(errors="replace")
        return hmac.new(secret.encode(), typed, "sha256").hexdigest()

    def holder(self, digest: str) -> Person | None:
        rows = self._database.read("SELECT person FROM cards WHERE digest = ?", digest)
        return self._roster.find_listed(rows[0][0]) if rows else None

    def of(self, name: str) -> list[Card]:
        query = "SELECT kind, digest FROM cards WHERE person = ? ORDER BY kind, digest"
        return self._database.read_as(Card, query, name_key(name))

    def set(self, name: str, numbers: Mapping[Kind, Sequence[str]]) -> None:
        """Any others that they had of each kind given stop working."""
        if not numbers:
            return
        with self._database.transaction(write=True):
            person = self._roster.listed(name)
            key, had = name_key(person.name), self.of(person.name)
            for kind in numbers:
                self._database.write("DELETE FROM cards WHERE person = ? AND kind = ?", key, kind)
            for kind, typed in numbers.items():
                for digest in self._digests(kind, typed):
                    if other := self.holder(digest):
                        raise RtverifyError(f"{other.name} already has that number")
                    self._database.write("INSERT INTO cards VALUES (?, ?, ?)", digest, key, kind)
            held = self.of(person.name)
            record_change(
                self._home,
                "cards_set",
                person=person.name,
                detail=", ".join(map(str, held)) or "none",
                shuts_out=all(card in had for card in held),
            )

    def _digests(self, kind: Kind, numbers: Sequence[str]) -> list[str]:
        pattern, rule = _FORMS[kind]
        if not all(re.fullmatch(pattern, plain(number)) for number in numbers):
            raise RtverifyError(rule)
        if len(numbers) > MOST_OF_A_KIND:
            raise RtverifyError(f"a member has at most {MOST_OF_A_KIND} of them")
        return list(dict.fromkeys(map(self.digest, numbers)))
