"""`voices.db`, open. Loads nothing numerical."""

from collections.abc import Mapping, Sequence
from typing import Self

from rtverify.store.cache import Cache
from rtverify.store.cards import Cards, Kind
from rtverify.store.database import Database
from rtverify.store.facts import Facts
from rtverify.store.home import Home
from rtverify.store.invitations import Invitations
from rtverify.store.models import Models
from rtverify.store.recordings import Recordings
from rtverify.store.roster import Person, Roster
from rtverify.store.schema import SCHEMA


class Store:
    """Every call reads what is there now. Calls inside one `transaction` act as one."""

    def __init__(self, home: Home) -> None:
        home.require()
        self.home = home
        self.database = Database(home.voices, SCHEMA)
        self.transaction = self.database.transaction
        self.facts = Facts(self.database)
        self.cache = Cache(self.database, self.facts, home)
        self.models = Models(self.database, self.facts, home)
        self.recordings = Recordings(self.database, self.cache)
        self.roster = Roster(self.database, self.cache, home)
        self.cards = Cards(self.database, self.facts, self.roster, home)
        self.invitations = Invitations(self.database, self.roster, home)

    def change_member(
        self, name: str, limits: Mapping[str, object], numbers: Mapping[Kind, Sequence[str]]
    ) -> Person:
        """All or nothing."""
        with self.transaction(write=True):
            self.cards.set(name, numbers)
            return self.roster.change(name, **limits) if limits else self.roster.listed(name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()
