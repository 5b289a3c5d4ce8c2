"""Voiceprints for the recordings that a trial list claims, whose speakers may also be enrolled."""

import functools

import numpy as np

from rtverify.enrolment.clips import analyse, read_clips
from rtverify.site.site import Site
from rtverify.verify.calibration import USUAL_SECONDS
from rtverify.verify.gallery import Gallery, Voiceprint
from rtverify.verify.voice import Voice

SAME_SPEAKER_LLR = 2.0
"""With 40 LibriSpeech readers at sites of 3 to 20, a reader's other recording scored above this
30 times in 31, and nobody else's scored above 0.8."""

GALLERIES_KEPT = 8


class ClaimedRecordings:
    """A recording is weighed against the site's other voices, as a member is.

    If its speaker is enrolled, that voice would be in its anti-model and among its impostors, and
    so count against them. It is left out. Only the claimed recording decides whose voice that is,
    so the speech under test cannot remove a rival.
    """

    def __init__(self, site: Site) -> None:
        self._site = site
        self._gallery_without = functools.lru_cache(GALLERIES_KEPT)(self._load_gallery)

    def voiceprint(self, path: str) -> Voiceprint:
        site = self._site
        voice = Voice.of(site.engine, analyse(site.model, read_clips([path])).segments)
        same = frozenset(id_ for id_ in self._voices if self._is_same(id_, voice))
        return self._gallery_without(same).voiceprint(path, voice)

    @functools.cached_property
    def _voices(self) -> dict[str, Voice]:
        """Those of the site's own gallery."""
        site = self._site
        with site.roster.database.transaction():
            people = {person.id: person for person in site.roster.people()}
            return {id_: site.voices.voice(people[id_]) for id_ in site.gallery.ids}

    def _is_same(self, id_: str, voice: Voice) -> bool:
        """Each voice is also tried as if alone, since one enrolled twice is its own rival."""
        galleries = [self._gallery_without(frozenset())]
        if not self._site.calibration.least_others:
            galleries.append(Gallery(self._site.engine, {}))
        return any(self._llr(gallery, id_, voice) > SAME_SPEAKER_LLR for gallery in galleries)

    def _llr(self, gallery: Gallery, id_: str, voice: Voice) -> float:
        """That an average segment of `voice` is the enrolled voice `id_`."""
        theirs = self._voices[id_]
        models = np.stack([theirs.model, gallery.anti_model(id_)])
        target, anti = self._site.engine.scores(models, voice.samples).mean(axis=1)
        standing = gallery.standing(id_, theirs)
        return float(self._site.calibration.llr(target - anti, USUAL_SECONDS, standing))

    def _load_gallery(self, left_out: frozenset[str]) -> Gallery:
        voices = {id_: voice for id_, voice in self._voices.items() if id_ not in left_out}
        return Gallery(self._site.engine, voices)
