"""Whether speech is one person's, and whether it is whose it is said to be."""

import itertools
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from rtverify.audio import FRAME_RATE
from rtverify.common.names import name_key
from rtverify.errors import DamageError, EnrolmentError
from rtverify.numeric.arrays import Floats
from rtverify.site.backend import Backend
from rtverify.store.roster import Person
from rtverify.verify.engines import Engine
from rtverify.verify.likeness import Likeness, likeness
from rtverify.verify.model import Band
from rtverify.verify.speech import Segment, evenly
from rtverify.verify.voice import Voice

# These were chosen on the dev tests. They refuse, and shape no score.
CLEAR_LLR = 4.0
"""A weak engine finds many voices alike, so the LLR must agree with a likeness."""

CLEARLY_OTHER = 0.25
CLEARLY_SAME = 0.78
CLEARLY_SAME_AMONG_FEW = 0.85
FEW_VOICES = 5
"""A site of few voices cannot tell how much of a likeness is only its microphone."""

ONE_VOICE_IN_TALK = {"gmm": 0.58, "neural": 0.72}
ONE_VOICE_IN_DIGITS = {"gmm": 0.3, "neural": 0.72}
"""The least `cohesion` of one person's speech, by engine. The others are too weak to tell.

To `gmm`, a person's different digits are nearly as unlike as two voices are.
"""

SEVERAL_SESSIONS = 0.2
"""It may be this much less in talk from several files, which may be from several places."""

PIECES = range(6, 11)
LEAST_SIDE_SHARE = 0.3
LEAST_SECONDS = 7.0


def check_one_voice(engine: Engine[Any], segments: Sequence[Segment], talk_files: int) -> None:
    """Refuse speech that falls into two voices. Words differ too, so digits are judged apart."""
    for of_digits in (False, True):
        some = [segment for segment in segments if segment.of_digits == of_digits]
        least = (ONE_VOICE_IN_DIGITS if of_digits else ONE_VOICE_IN_TALK).get(engine.name)
        if least is None or sum(len(s.copies[0]) for s in some) < LEAST_SECONDS * FRAME_RATE:
            continue
        if talk_files > 1 and not of_digits:
            least -= SEVERAL_SESSIONS
        if cohesion(engine, some) < least:
            raise EnrolmentError(
                f"the {'digits seem' if of_digits else 'talk seems'} to be in two voices, and both"
                " would get in: record one person alone. If it is one person in two places, enrol"
                " each part by itself, or add --force",
                "That sounded like two voices. Try again alone, staying in one place.",
            )


def cohesion(engine: Engine[Any], segments: Sequence[Segment]) -> float:
    """How alike the two least alike sides of some speech are, as a share of how alike each is.

    Each piece is modelled with its noisy copies, so that a change of noise counts for less.
    """
    pieces = [segments[at].copies for at in evenly(len(segments), PIECES[-1])]
    if len(pieces) < PIECES.start:
        wholes = map(np.concatenate, zip(*pieces, strict=False))
        cut = (np.array_split(whole, PIECES.start) for whole in wholes)
        pieces = list(map(list, zip(*cut, strict=True)))
    statistics = (
        np.sum([engine.summarise(c).statistics for c in piece], axis=0) for piece in pieces
    )
    vectors = np.array([engine.speaker_model(total).vector for total in statistics])
    scores = vectors @ vectors.T
    np.fill_diagonal(scores, 0)

    ones = np.array(list(itertools.product((0, 1), repeat=len(scores))))
    least = round(LEAST_SIDE_SHARE * len(scores))
    ones = ones[(ones.sum(axis=1) >= least) & (2 * ones.sum(axis=1) <= len(scores))]
    others = 1 - ones

    def mean_score(rows: Floats, columns: Floats) -> Floats:
        pairs = rows.sum(axis=1) * columns.sum(axis=1) - (rows * columns).sum(axis=1)
        return np.asarray(((rows @ scores) * columns).sum(axis=1) / pairs)

    within = np.minimum(mean_score(ones, ones), mean_score(others, others))
    shares = mean_score(ones, others)[within > 0] / within[within > 0]
    return float(shares.min(initial=1))


def check_whose(
    backend: Backend, voices: Mapping[Band, Voice], name: str, *, replace: bool
) -> None:
    """Refuse speech that is clearly another's, or that would join `name`'s and is clearly not it.

    Its `voices` are judged in the widest band in which `name` can be compared with them.
    """
    people = backend.people()
    known = next((person for person in people if name_key(person.name) == name_key(name)), None)
    bands = list(voices)
    if known and not replace:
        bands = [band for band in bands if backend.voices.vector(known, band) is not None] or bands
    band, voice = bands[0], voices[bands[0]]
    engine, calibration = backend.model.bands[band].engine, backend.calibrations[band]

    def likeness_to(person: Person) -> Likeness | None:
        try:
            theirs = backend.voices.voice(person, band)
        except DamageError:
            if person == known and not replace:
                raise
            return None
        gallery = backend.gallery(band)
        return likeness(engine, calibration, gallery, person.id, theirs, voice) if theirs else None

    others = {}
    for person in people:
        if person != known:
            with suppress(DamageError):
                if (vector := backend.voices.vector(person, band)) is not None:
                    others[person] = float(engine.scores(vector[None], voice.embeddings).mean())
    own = likeness_to(known) if known else None
    if len(others) > calibration.least_others:
        nearest = max(others, key=others.__getitem__)
        found = likeness_to(nearest)
        clearly = CLEARLY_SAME if len(others) >= FEW_VOICES else CLEARLY_SAME_AMONG_FEW
        if found and found.share > max(clearly, own.share if own else 0) and found.llr > CLEAR_LLR:
            raise EnrolmentError(
                f"this is clearly {nearest.name}'s voice: enrol it under that name, or add --force",
                "This voice seems to be somebody else's. Ask whoever invited you.",
            )
    if known and own and not replace and own.share < CLEARLY_OTHER and own.llr < 0:
        raise EnrolmentError(
            f"this is clearly not {known.name}'s voice: check the name, start afresh with"
            " --replace, or add --force",
            "This voice seems to be somebody else's. Ask whoever invited you.",
        )
