"""Online cepstral mean normalisation (CMN)."""

import numpy as np

from rtverify.numeric.arrays import Floats, single
from rtverify.numeric.jit import kernel


class OnlineCmn:
    """Takes from each speech frame's cepstra their mean so far, drawn towards `prior`.

    The level is removed in full. The rest of the long-term spectrum is partly the microphone and
    partly the voice, so it is removed only as fast as `prior_frames` are outweighed.
    """

    def __init__(self, prior: Floats, prior_frames: float) -> None:
        self._prior, self._prior_frames = single(prior), prior_frames
        self._sums = np.zeros(len(prior) + 1, np.float32)

    def __call__(self, mfcc: Floats) -> Floats:
        if mfcc.shape[1] < len(self._prior):
            raise ValueError(f"expected {len(self._prior)} cepstra or more, got {mfcc.shape}")
        normalised = np.array(mfcc, np.float32, order="C")
        _subtract_running_mean(normalised, self._prior, self._prior_frames, self._sums)
        return normalised


@kernel("void(f4[:, ::1], f4[::1], f4, f4[::1])")
def _subtract_running_mean(mfcc: Floats, prior: Floats, weight: float, sums: Floats) -> None:
    for t in range(len(mfcc)):
        sums[-1] += 1
        for j in range(len(prior)):
            centred = mfcc[t, j] - prior[j]
            sums[j] += centred
            mfcc[t, j] = centred - sums[j] / (sums[-1] + weight * np.float32(j > 0))
