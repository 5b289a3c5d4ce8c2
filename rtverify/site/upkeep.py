"""Loading a site's model, and putting right what an upgrade has left to do."""

import logging
from dataclasses import replace

from rtverify.errors import ModelError
from rtverify.models.network import Network
from rtverify.site.making import Choice
from rtverify.site.switching import cache_voices, switch_model
from rtverify.site.voices import Voices
from rtverify.store.models import ModelBytes
from rtverify.store.store import Store
from rtverify.verify.model import Model, ModelFile

MENDING_PATIENCE_SECONDS = 600

log = logging.getLogger(__name__)


def load_model(store: Store, key: str | None = None, *, mend: bool = False) -> tuple[str, Model]:
    """The model whose key is `key`, by default the site's, and that key.

    With `mend`, a site whose network is now recognised, or is now computed differently, is first
    moved to the model that suits it.
    """
    with store.transaction():
        key = key or store.models.current
        files = store.models.read(key)
    file = ModelFile(files.model, str(store.home.model))
    if files.network is None:
        return key, file.model()
    network = Network(files.network, str(store.home.network))
    if not (mend and (successor := _successor(store, file, network))):
        return key, file.model(network)
    log.warning(
        "The site's network is now recognised or computed differently, so its voiceprints are being"
        " made again. If it was tuned or refined, do that again."
    )
    choice = Choice(successor, ModelBytes(successor.to_bytes(), files.network))
    switch_model(store, choice, patience=MENDING_PATIENCE_SECONDS)
    return choice.files.key, successor


def rebuild_missing_voices(store: Store, voices: Voices) -> None:
    """A migration empties the cache. This fills it, and goes on from where a crash left it."""
    with store.transaction():
        cached = store.cache.holders(voices.key)
        missing = [p for p in store.roster.people() if p.model == voices.key and p.id not in cached]
    list(cache_voices(store, voices, missing))


def _successor(store: Store, file: ModelFile, network: Network) -> Model | None:
    was_fitted, unchanged = file.header.calibration.is_fitted, file.belongs_with(network)
    if was_fitted and unchanged:
        return None
    fresh = Model.around(network)
    if fresh.calibration.is_fitted or not (was_fitted or unchanged):
        return replace(fresh, features=file.features)  # which the stored features were made with
    if was_fitted:
        raise ModelError(
            f"{file.name} was made under an onnxruntime before 1.29, which computed its network"
            f" wrongly: run rtverify engine neural --model {store.home.network}"
        )
    return None
