"""`voices.db`, open. Loads nothing numerical."""

from typing import Self

from rtverify.store.cache import Cache
from rtverify.store.database import Database
from rtverify.store.facts import Facts
from rtverify.store.home import Home
from rtverify.store.models import Models
from rtverify.store.recordings import Recordings
from rtverify.store.roster import Roster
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

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()
