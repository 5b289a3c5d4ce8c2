"""What has been worked out from each person's recordings, keyed by the model that did it."""

from rtverify.store.changes import record_change
from rtverify.store.database import Database
from rtverify.store.facts import Facts
from rtverify.store.home import Home

VOICE = "voice"
"""The kind that everybody has under their own model."""

REFINEMENT = "refinement"
"""The only kind that is made from more than one person's voice, and that cannot be made again."""


class Cache:
    def __init__(self, database: Database, facts: Facts, home: Home) -> None:
        self._database, self._facts, self._home = database, facts, home

    def get(self, person: str, model: str, kind: str) -> bytes | None:
        query = "SELECT data FROM cache WHERE person = ? AND model = ? AND kind = ?"
        rows = self._database.read(query, person, model, kind)
        return bytes(rows[0][0]) if rows else None

    def put(self, person: str, model: str, kind: str, data: bytes) -> None:
        self._database.write("REPLACE INTO cache VALUES (?, ?, ?, ?)", person, model, kind, data)

    def drop(self, person: str, kind: str, model: str | None = None) -> None:
        """Under `model`, or under every model."""
        query = "DELETE FROM cache WHERE person = ? AND kind = ? AND model = coalesce(?, model)"
        self._database.write(query, person, kind, model)

    def holders(self, model: str, kind: str = VOICE) -> set[str]:
        """The ids of the people who have `kind` under `model`."""
        query = "SELECT person FROM cache WHERE kind = ? AND model = ?"
        return {person for (person,) in self._database.read(query, kind, model)}

    def forget(self, person: str) -> bool:
        """Drop all that came from a person's voice. True if that took a refinement with it."""
        with self._database.transaction(write=True):
            refined = self.drop_refinement()
            self._database.write("DELETE FROM cache WHERE person = ?", person)
        return refined

    def drop_refinement(self, model: str | None = None) -> bool:
        """Under `model`, or under every model. True if there was one."""
        with self._database.transaction(write=True):
            self._facts.revise()
            query = "DELETE FROM cache WHERE kind = ? AND model = coalesce(?, model)"
            return self._database.write(query, REFINEMENT, model) > 0

    def undo_refinement(self) -> bool:
        """As an operator asks for it. True if there was one."""
        with self._database.transaction(write=True):
            if refined := self.drop_refinement():
                record_change(self._home, "refinement_undone")
        return refined
