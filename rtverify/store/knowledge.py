"""How well the site knows each door's impostors, as last measured, and what would help.

Measuring takes the model. The result is kept so that listing the members need not load that.
"""

from typing import NamedTuple

import msgspec

from rtverify.common.text import some
from rtverify.store.settings import Settings
from rtverify.store.store import Store

ENOUGH_VOICES = 8
"""About so many voices from one place give each of them enough peers."""

_FACT = "knowledge"


class Measured(msgspec.Struct):
    """At one `revision`, by id: whether a person's impostors are known, in talk and in digits."""

    revision: str | None
    talk: dict[str, bool]
    digits: dict[str, bool]

    @classmethod
    def load(cls, store: Store) -> "Measured | None":
        """None if voiceprints have changed since."""
        try:
            measured = msgspec.json.decode(store.facts.get(_FACT) or "", type=cls)
        except msgspec.MsgspecError:
            return None
        return measured if measured.revision == store.facts.revision else None

    def save(self, store: Store) -> None:
        store.facts.set(_FACT, msgspec.json.encode(self).decode())


class DoorKnowledge(NamedTuple):
    """The names of the members whose impostors are `known` and `unknown`, by measurement.

    At a large site they are a sample. `enrolled_here` counts everybody who was recorded there.
    """

    door: str
    prompts: bool
    known: list[str]
    unknown: list[str]
    enrolled_here: int

    def __str__(self) -> str:
        measured = (
            f"At {self.door}, the site knows the impostors of {len(self.known)} of"
            f" {len(self.known) + len(self.unknown)} members"
        )
        if not self.unknown:
            return f"{measured}."
        more = ENOUGH_VOICES - self.enrolled_here
        who = f"{more} more, as members or guests," if more > 0 else "them again with --replace,"
        how = "at that door's microphone" + ", with digits" * self.prompts
        return (
            f"{measured}, so it is stricter with {some(self.unknown)}. Enrolling {who} {how} will"
            " help. Voices from elsewhere will not."
        )


def by_door(store: Store, settings: Settings, measured: Measured) -> list[DoorKnowledge]:
    """For each door that some member may use. Until somebody has digits, talk stands for them."""
    people, enrolled, found = store.roster.people(), store.recordings.people_by_door(), []
    for door in settings.doors:
        prompts = settings.prompts_at(door)
        is_known = measured.digits if prompts and measured.digits else measured.talk
        members = [
            person for person in people if person.id in is_known and not person.refusal(door)
        ]
        known = [person.name for person in members if is_known[person.id]]
        unknown = [person.name for person in members if not is_known[person.id]]
        if members:
            found.append(DoorKnowledge(door, prompts, known, unknown, enrolled.get(door, 0)))
    return found
