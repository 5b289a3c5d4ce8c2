"""Measuring whose impostors the site knows."""

from contextlib import suppress

from rtverify.errors import SiteError
from rtverify.site.site import Site
from rtverify.store.knowledge import DoorKnowledge, Measured, by_door
from rtverify.verify.calibration import Calibration
from rtverify.verify.gallery import Gallery

WELL_KNOWN = 0.5


def door_knowledge(site: Site) -> list[DoorKnowledge]:
    measured = Measured.load(site.store)
    if measured is None:
        measured = _measure(site)
        with suppress(SiteError):  # it is only a cache
            measured.save(site.store)
    return by_door(site.store, site.settings, measured)


def _measure(site: Site) -> Measured:
    with site.store.transaction():
        measured = Measured(site.store.facts.revision, {}, {})
        people = site.roster.people()
        for key in {person.model for person in people}:
            backend, theirs = site.backend(key), {p.id: p for p in people if p.model == key}
            # The widest band comes last, so that it has the last word.
            for band in reversed(backend.model.bands):
                gallery, calibration = backend.gallery(band), backend.calibrations[band]
                for id_ in theirs.keys() & gallery.ids:
                    measured.talk[id_] = _is_known(calibration, gallery, id_, prompted=False)
                    if theirs[id_].digits:
                        measured.digits[id_] = _is_known(calibration, gallery, id_, prompted=True)
    return measured


def _is_known(calibration: Calibration, gallery: Gallery, id_: str, *, prompted: bool) -> bool:
    statistics = gallery.statistics(id_, gallery.voices[id_], prompted=prompted)
    return bool(calibration.scale(statistics).known >= WELL_KNOWN)
