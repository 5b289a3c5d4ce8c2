"""Choosing a model, and making a site with it."""

import zipfile
from pathlib import Path
from typing import NamedTuple

from rtverify.common.storage import replacing
from rtverify.errors import ModelError, SiteError
from rtverify.models.network import Network
from rtverify.site.download import download
from rtverify.store import locks, model_files, settings
from rtverify.store.database import Database
from rtverify.store.facts import KEEPS_AUDIO, MODEL
from rtverify.store.home import FILE_MODE, Home
from rtverify.store.models import ModelBytes
from rtverify.store.schema import SCHEMA
from rtverify.store.store import Store
from rtverify.verify.model import SHIPPED, Model, ModelFile, read_model_file


class Choice(NamedTuple):
    """A model, and the files that a site keeps of it."""

    model: Model
    files: ModelBytes


def choose_model(engine: str | None = None, file: Path | None = None) -> Choice:
    """The model in `file`, else the engine's own. For `neural`, that is downloaded."""
    if engine == "neural" or (not engine and file and file.suffix.lower() == ".onnx"):
        if file and zipfile.is_zipfile(file):
            raise ModelError(f"{file} is not an ONNX model: one from rtverify train is for gmm")
        data = read_model_file(file) if file else download()
        model = Model.around(Network(data, str(file or "the download")))
        return Choice(model, ModelBytes(model.to_bytes(), data))
    data = read_model_file(file or SHIPPED)
    return Choice(ModelFile(data, str(file or SHIPPED)).model(), ModelBytes(data))


def make_site(home: Home, engine: str | None = None, file: Path | None = None) -> None:
    """Make a site, or give one that has no voices yet another model. A failure changes nothing."""
    _refuse_if_peopled(home)
    files = choose_model(engine, file).files
    home.create()
    with locks.holding(home, locks.MAKING, patience=30), locks.holding(home, locks.DAEMON):
        _refuse_if_peopled(home)
        home.voices.unlink(missing_ok=True)
        _write(home, files)


def ensure_site(home: Home) -> None:
    """Make a `gmm` site unless there is a site."""
    if not home.voices.exists():
        home.create()
        with locks.holding(home, locks.MAKING, patience=30):
            if not home.voices.exists():
                _write(home, ModelBytes(read_model_file(SHIPPED)))


def _refuse_if_peopled(home: Home) -> None:
    if home.voices.exists():
        with Store(home) as there:
            if there.roster.people():
                raise SiteError(
                    f"the site in {home.root} has voiceprints: to move them to another model, run"
                    " rtverify engine"
                )
            if there.roster.newcomers():
                raise SiteError(
                    f"the site in {home.root} has people listed: to give it another model, run"
                    " rtverify engine"
                )


def _write(home: Home, files: ModelBytes) -> None:
    """The database comes last: until it is there, there is no site."""
    for usual, data in ((home.model, files.model), (home.network, files.network)):
        model_files.arrange(usual, None if data is None else model_files.add(usual, data))
    with replacing(home.settings, FILE_MODE, keep=True) as draft:
        draft.write_text(settings.TEMPLATE)
    first_rows = {
        "INSERT INTO models (key, network) VALUES (?, ?)": (files.key, files.network_key),
        "INSERT INTO facts VALUES (?, ?), (?, 'yes')": (MODEL, files.key, KEEPS_AUDIO),
    }
    Database.create(home.voices, SCHEMA, first_rows)
