"""Single values that belong to the whole site."""

import secrets

from rtverify.store.database import Database

MODEL = "model"
"""The key of the site's model."""

KEEPS_AUDIO = "keeps_audio"
"""Set if the site was made with the promise that it keeps audio. Its settings can say otherwise."""

CARD_SECRET = "card_secret"
"""What the digests of cards and PINs are made with."""


class Facts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def get(self, key: str) -> str | None:
        rows = self._database.read("SELECT value FROM facts WHERE key = ?", key)
        return str(rows[0][0]) if rows else None

    def set(self, key: str, value: str) -> None:
        self._database.write("REPLACE INTO facts VALUES (?, ?)", key, value)

    @property
    def revision(self) -> str | None:
        """Differs whenever anything that voiceprints are made from has changed."""
        return self.get("revision")

    def revise(self) -> None:
        self.set("revision", secrets.token_hex(8))

    @property
    def learning_revision(self) -> str | None:
        """Differs whenever a door has learnt something, which leaves `revision` as it is."""
        return self.get("learning_revision")

    def revise_learning(self) -> None:
        self.set("learning_revision", secrets.token_hex(8))
