"""Voiceprints for the recordings that a trial list claims, whose speakers may also be enrolled."""

import functools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from rtverify.common.names import name_key
from rtverify.enrolment.clips import gather, read_clips
from rtverify.enrolment.screening import screened
from rtverify.evaluation.trials import Trial
from rtverify.site.backend import Backend
from rtverify.site.site import Site
from rtverify.verify.derived import Derived
from rtverify.verify.gallery import Gallery, Voiceprint
from rtverify.verify.likeness import likeness
from rtverify.verify.model import Band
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

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._galleries = {band: backend.gallery(band) for band in backend.model.bands}
        self._gallery_without = functools.lru_cache(GALLERIES_KEPT)(self._load_gallery)

    def voiceprints(self, path: str) -> dict[Band, Voiceprint]:
        model = self._backend.model
        speech, _ = screened(model, gather(read_clips([path])))
        voices = Derived.of(model, self._backend.voices.speech(None, [speech])).voices
        same = frozenset(
            id_
            for band, voice in voices.items()
            for id_ in self._galleries[band].ids
            if self._is_same(id_, voice, band)
        )
        return {
            band: self._gallery_without(same, band).voiceprint(path, voice)
            for band, voice in voices.items()
        }

    def _is_same(self, id_: str, voice: Voice, band: Band) -> bool:
        """Each voice is also tried as if alone, since one enrolled twice is its own rival."""
        engine, calibration = (
            self._backend.model.bands[band].engine,
            self._backend.calibrations[band],
        )
        whole = self._galleries[band]
        galleries = [whole, Gallery(engine, {})] if calibration.is_fitted else [whole]
        return any(
            likeness(engine, calibration, gallery, id_, whole.voices[id_], voice).llr
            > SAME_SPEAKER_LLR
            for gallery in galleries
        )

    def _load_gallery(self, left_out: frozenset[str], band: Band) -> Gallery:
        voices = self._galleries[band].voices
        kept = {id_: voice for id_, voice in voices.items() if id_ not in left_out}
        return Gallery(self._backend.model.bands[band].engine, kept)


def noting_namesakes(
    site: Site, trials: Iterable[Trial], notify: Callable[[str], None]
) -> Iterator[Trial]:
    """`trials`, with a note for each claimed recording that has somebody's name."""
    names = {name_key(person.name) for person in site.roster.people()}
    for trial in trials:
        if trial.enrolment and name_key(trial.speaker) in names and Path(trial.enrolment).exists():
            names.remove(name_key(trial.speaker))
            notify(
                f"{trial.speaker} is both a recording and somebody enrolled. The recording is"
                " claimed: rename it to claim the person."
            )
        yield trial
