"""Mending a neural site whose network is now recognised, or is now computed differently."""

import logging
from dataclasses import replace

from rtverify.errors import ModelError
from rtverify.numeric.arrays import unpack
from rtverify.site.voices import Voices
from rtverify.store import locks, model_files
from rtverify.store.changes import record_change
from rtverify.store.roster import TUNING, Roster
from rtverify.verify.engines.neural import Network
from rtverify.verify.model import Model, read_header
from rtverify.verify.voice import Voice

log = logging.getLogger(__name__)


def better_model(data: bytes, name: str, network: Network) -> Model | None:
    """The model that should take the place of the one in `data`, if any should."""
    arrays = unpack(data, name)
    header, fresh = read_header(arrays, name), Model.around(network)
    unchanged = network.computes(arrays["fingerprint"])
    if unchanged and (header.calibration.is_fitted or not fresh.calibration.is_fitted):
        return None
    if header.calibration.is_fitted and not fresh.calibration.is_fitted:
        raise ModelError(
            f"{name} was made under an onnxruntime before 1.29, which computed its network"
            " wrongly: make a new site with rtverify init --engine neural, and enrol people again"
        )
    bank = replace(network.filterbank, window=header.window)  # that of the stored features
    return replace(fresh, features=replace(fresh.features, filterbank=bank))


def recalibrate(roster: Roster, model: Model) -> None:
    """Make every voiceprint again, from the features that the site keeps. All or nothing."""
    home, voices = roster.home, Voices(roster)
    with locks.holding(home, locks.MAKING, patience=600):
        key = model_files.add(home.model, model.to_bytes())
        with roster.database.transaction(write=True):
            if roster.fact(home.model.name) != key:
                for person in roster.people():
                    segments = voices.segments(person)
                    voices.save_voice(person, segments, Voice.of(model.engine, segments))
                roster.set_fact(home.model.name, key)
                roster.set_fact(TUNING, None)
                roster.drop_refinement()
                record_change(home, "recalibrated")
                log.warning(
                    "The site's voiceprints were made again, as its network is now recognised or"
                    " computed differently. If it was tuned or refined, do that again."
                )
        model_files.arrange(home.model, key)
