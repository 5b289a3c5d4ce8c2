"""Making a site, and loading the model that it keeps."""

import zipfile
from pathlib import Path

from rtverify.common.storage import replacing
from rtverify.errors import ModelError, SiteError
from rtverify.site.download import download
from rtverify.site.recalibration import better_model, recalibrate
from rtverify.store import locks, model_files, roster, settings
from rtverify.store.database import Database
from rtverify.store.home import FILE_MODE, Home
from rtverify.store.roster import Roster
from rtverify.verify.engines.neural import Network
from rtverify.verify.model import SHIPPED, Model, read_model_file


def make_site(home: Home, engine: str | None = None, file: Path | None = None) -> None:
    """Make a site, or give one that has no voices yet another model. A failure changes nothing."""
    _refuse_if_peopled(home)
    if engine == "neural" or (not engine and file and file.suffix.lower() == ".onnx"):
        if file and zipfile.is_zipfile(file):
            raise ModelError(
                f"{file} is not an ONNX model: for a model from rtverify train, leave out --engine"
            )
        data = read_model_file(file) if file else download()
        model = Model.around(Network(data, str(file or "the download")))
        files = {home.model: model.to_bytes(), home.network: data}
    else:
        files = {home.model: read_model_file(file or SHIPPED)}
        Model.from_bytes(files[home.model], str(file or SHIPPED))
    home.create()
    with locks.holding(home, locks.MAKING, patience=30), locks.holding(home, locks.DAEMON):
        _refuse_if_peopled(home)
        for path in (home.voices, home.network):
            path.unlink(missing_ok=True)
        _write(home, files)


def ensure_site(home: Home) -> None:
    """Make a `gmm` site unless there is a site."""
    if not home.voices.exists():
        home.create()
        with locks.holding(home, locks.MAKING, patience=30):
            if not home.voices.exists():
                _write(home, {home.model: read_model_file(SHIPPED)})


def load_model(site: Roster) -> Model:
    """The site's model, if its files are the very ones that the voiceprints were made with."""
    home = site.home
    with site.database.transaction():
        data = model_files.read(home.model, site.fact(home.model.name) or "")
        network_digest = site.fact(home.network.name)
    if network_digest is None:
        return Model.from_bytes(data, str(home.model))
    network = Network(model_files.read(home.network, network_digest), str(home.network))
    if better := better_model(data, str(home.model), network):
        recalibrate(site, better)
        data = better.to_bytes()
    return Model.from_bytes(data, str(home.model), network)


def _refuse_if_peopled(home: Home) -> None:
    if home.voices.exists():
        with Roster(home) as there:
            if there.people():
                raise SiteError(
                    f"the site in {home.root} has voiceprints, which only its own model can score:"
                    " set RTVERIFY_HOME to another folder, or remove its members first"
                )


def _write(home: Home, files: dict[Path, bytes]) -> None:
    """The database comes last: until it is there, there is no site."""
    facts = ""
    for path, data in files.items():
        with replacing(path, FILE_MODE) as draft:
            draft.write_bytes(data)
        facts += f"; INSERT INTO facts VALUES ('{path.name}', '{model_files.digest(data)}')"
    with replacing(home.settings, FILE_MODE, keep=True) as draft:
        draft.write_text(settings.TEMPLATE)
    Database.create(home.voices, roster.SCHEMA, facts)
