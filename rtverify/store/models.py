"""Which models the site has: its own, and any under which somebody is still verified."""

from typing import NamedTuple

from rtverify.errors import DamageError
from rtverify.store import model_files
from rtverify.store.changes import record_change
from rtverify.store.database import Database
from rtverify.store.facts import MODEL, Facts
from rtverify.store.home import Home


class ModelBytes(NamedTuple):
    """A model file, and the ONNX network that goes with it if one does."""

    model: bytes
    network: bytes | None = None

    @property
    def key(self) -> str:
        return model_files.digest(self.model)

    @property
    def network_key(self) -> str | None:
        return None if self.network is None else model_files.digest(self.network)


class Models:
    """A model's key is the SHA-256 of its file."""

    def __init__(self, database: Database, facts: Facts, home: Home) -> None:
        self._database, self._facts, self._home = database, facts, home

    @property
    def current(self) -> str:
        if (key := self._facts.get(MODEL)) is None:
            raise DamageError(f"{self._home.voices} is damaged (it names no model): restore it")
        return key

    def all(self) -> dict[str, str | None]:
        """Each model's key, and that of its network."""
        return dict(self._database.read("SELECT key, network FROM models"))

    def read(self, key: str) -> ModelBytes:
        """The very files that the voiceprints under `key` were made with."""
        with self._database.transaction():
            network = self.all().get(key)
            return ModelBytes(
                model_files.read(self._home.model, key),
                None if network is None else model_files.read(self._home.network, network),
            )

    def add(self, files: ModelBytes) -> None:
        """Keep the files where no change of the site's model can overwrite them."""
        model_files.add(self._home.model, files.model)
        if files.network is not None:
            model_files.add(self._home.network, files.network)
        query = "INSERT OR IGNORE INTO models (key, network) VALUES (?, ?)"
        self._database.write(query, files.key, files.network_key)

    def use(self, key: str) -> None:
        with self._database.transaction(write=True):
            self._facts.set(MODEL, key)
            self._facts.revise()

    def tidy(self) -> None:
        """Delete the models that nobody is under, and give the site's own its usual name."""
        current = self.current
        query = "DELETE FROM models WHERE key != ? AND key NOT IN (SELECT model FROM people)"
        self._database.write(query, current)
        others = self.all()
        network = others.pop(current)
        model_files.arrange(self._home.model, current, others)
        model_files.arrange(self._home.network, network, set(filter(None, others.values())))

    def tuning(self, key: str) -> str | None:
        rows = self._database.read("SELECT tuning FROM models WHERE key = ?", key)
        return rows[0][0] if rows else None

    def set_tuning(self, key: str, tuning: str | None) -> None:
        """None goes back to the model's own calibration."""
        with self._database.transaction(write=True):
            self._database.write("UPDATE models SET tuning = ? WHERE key = ?", tuning, key)
            self._facts.revise()
            record_change(self._home, "tuned" if tuning else "tuning_undone")
