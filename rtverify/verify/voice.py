"""What an engine makes of one person's enrolment speech."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rtverify.features.quality import contrast
from rtverify.numeric.arrays import Flags, Floats, single
from rtverify.verify.engines import SpeakerModel
from rtverify.verify.model import Model
from rtverify.verify.speech import Segment, evenly
from rtverify.verify.words import NO_DIGITS, enrolled_digit_vectors


class Voice(NamedTuple):
    """`embeddings` are of some of their segments, and `of_digits` says which of those are digits.

    `own_scores` has each one's score under a model that was made without it, and `contrasts`
    how clear each is. `digits` has a vector for each digit, if they have enrolled them.
    """

    model: SpeakerModel
    embeddings: Floats
    own_scores: Floats
    of_digits: Flags
    contrasts: Floats
    digits: Floats = NO_DIGITS

    @classmethod
    def of(
        cls, model: Model, segments: Sequence[Segment], takes: Sequence[Sequence[Floats]] = ()
    ) -> "Voice":
        engine, parameters = model.engine, model.parameters.enrolment
        summaries = [list(map(engine.summarise, segment.copies)) for segment in segments]
        statistics = np.array(
            [np.sum([copy.statistics for copy in copies], axis=0) for copies in summaries]
        )
        kept = evenly(len(segments), parameters.most_embeddings)
        # In half precision, as they are cached.
        embeddings = single(np.array([summaries[at][0].embedding for at in kept], np.float16))
        without = [
            np.delete(statistics, at, axis=0) if len(segments) > 1 else statistics for at in kept
        ]
        vectors = np.array([engine.speaker_model(rest.sum(axis=0)).vector for rest in without])
        growth = (len(segments) / max(len(segments) - 1, 1)) ** parameters.growth
        cepstra = (model.features.cepstra_of(segments[at].copies[0]) for at in kept)
        return cls(
            engine.speaker_model(statistics.sum(axis=0)),
            embeddings,
            single(np.diag(engine.scores(vectors, embeddings)) * growth),
            np.array([segments[at].of_digits for at in kept]),
            single(np.array(list(map(contrast, cepstra)))),
            enrolled_digit_vectors(engine, takes) if takes and all(takes) else NO_DIGITS,
        )
