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
from rtverify.verify.gallery import Gallery, Voiceprint
from rtverify.verify.likeness import likeness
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
        self._backend, self._gallery = backend, backend.gallery
        self._gallery_without = functools.lru_cache(GALLERIES_KEPT)(self._load_gallery)

    def voiceprint(self, path: str) -> Voiceprint:
        model = self._backend.model
        speech, _ = screened(model, gather(read_clips([path])))
        voice = Voice.of(model, speech.segments)
        same = frozenset(id_ for id_ in self._gallery.ids if self._is_same(id_, voice))
        return self._gallery_without(same).voiceprint(path, voice)

    def _is_same(self, id_: str, voice: Voice) -> bool:
        """Each voice is also tried as if alone, since one enrolled twice is its own rival."""
        engine, calibration = self._backend.model.engine, self._backend.calibration
        galleries = (
            [self._gallery, Gallery(engine, {})] if calibration.is_fitted else [self._gallery]
        )
        theirs = self._gallery.voices[id_]
        return any(
            likeness(engine, calibration, gallery, id_, theirs, voice).llr > SAME_SPEAKER_LLR
            for gallery in galleries
        )

    def _load_gallery(self, left_out: frozenset[str]) -> Gallery:
        voices = {id_: voice for id_, voice in self._gallery.voices.items() if id_ not in left_out}
        return Gallery(self._backend.model.engine, voices)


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
