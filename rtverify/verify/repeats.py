"""Speech that was given twice.

A member's own score is measured on speech that their model was not made from. A second copy of that
speech would inflate it, and the site would then expect more of them than they can ever score.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rtverify.numeric.arrays import Floats, unit
from rtverify.verify.model import Model
from rtverify.verify.speech import Segment

WINDOW_FRAMES = 30
PROBE_HOP = 30


def without_repeats(model: Model, segments: Sequence[Segment]) -> list[Segment]:
    """Less those that are mostly in an earlier one, at any offset and level.

    Nobody says a word twice so alike that its cepstra correlate as those of one recording do.
    """
    if not segments:
        return []
    cepstra = [model.features.cepstra_of(segment.copies[0])[:, 1:] for segment in segments]
    together = np.concatenate(cepstra)
    mean, deviation = together.mean(axis=0), together.std(axis=0) + 1e-6
    earlier: list[Floats] = []
    kept = []
    for segment, frames in zip(segments, cepstra, strict=True):
        windows = _windows((frames - mean) / deviation)
        probes = windows[::PROBE_HOP]
        best = np.zeros(len(probes))
        for others in earlier:
            best = np.maximum(best, (probes @ others.T).max(axis=1, initial=0))
        matched = best > model.parameters.enrolment.repeat_correlation
        if 2 * matched.sum() <= len(probes):
            kept.append(segment)
            earlier.append(windows)
    return kept


def _windows(frames: Floats) -> Floats:
    """A unit vector for each run of `WINDOW_FRAMES`."""
    size = WINDOW_FRAMES * frames.shape[1]
    if len(frames) < WINDOW_FRAMES:
        return np.empty((0, size), np.float32)
    return unit(sliding_window_view(frames, WINDOW_FRAMES, axis=0).reshape(-1, size))
