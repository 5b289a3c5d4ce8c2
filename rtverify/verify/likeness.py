"""How like one person's enrolment speech is to another's voiceprint."""

from typing import Any, NamedTuple

import numpy as np

from rtverify.verify.calibration import Calibration
from rtverify.verify.engines import Engine, Evidence
from rtverify.verify.gallery import Gallery
from rtverify.verify.voice import Voice


class Likeness(NamedTuple):
    """`share` is 1 for the person's own enrolment speech and 0 for the site's impostors.

    `llr` is that of an average segment, on the engine's score alone.
    """

    share: float
    llr: float


def likeness(
    engine: Engine[Any],
    calibration: Calibration,
    gallery: Gallery,
    id_: str,
    enrolled: Voice,
    offered: Voice,
) -> Likeness:
    """Of `offered` to the voice that is `enrolled` as `id_`."""
    vectors = np.stack([enrolled.model.vector, gallery.anti_model(id_, enrolled).vector])
    target, anti = engine.scores(vectors, offered.embeddings).mean(axis=1).tolist()
    scale = calibration.scale(gallery.statistics(id_, enrolled))
    llr = calibration.llr(Evidence(calibration.usual_seconds, target - anti), scale)
    usual = gallery.usual_score(id_, enrolled)
    share = (target - usual) / max(float(enrolled.own_scores.mean()) - usual, 1e-6)
    return Likeness(share, float(llr))
