"""WebRTC's voice activity detector, behind a gain control so that a quiet microphone is heard."""

from itertools import repeat

import numpy as np
import webrtcvad

from rtverify.audio import RATE
from rtverify.numeric.arrays import Flags, Floats, Ints
from rtverify.numeric.jit import kernel

BLOCK = RATE // 50
LOUDEST_RMS = 3000.0
PEAK_DECAY = 0.997
LEAST_RMS = 1e-5


class Vad:
    def __init__(self, aggressiveness: int) -> None:
        self._detector = webrtcvad.Vad(aggressiveness)
        self._peak = 0.0

    def __call__(self, samples: Floats) -> Flags:
        """Whether each 20 ms block of the stream may be speech."""
        blocks = samples.reshape(-1, BLOCK)
        levelled = np.empty(blocks.shape, np.int16)
        self._peak = _level(blocks, self._peak, levelled)
        each = levelled.view(f"V{2 * BLOCK}").ravel().tolist()  # as bytes
        return np.fromiter(map(self._detector.is_speech, each, repeat(RATE), repeat(BLOCK)), bool)


@kernel("f8(f4[:, ::1], f8, i2[:, ::1])")
def _level(blocks: Floats, peak: float, levelled: Ints) -> float:
    for b in range(len(blocks)):
        x, y = blocks[b], levelled[b]
        mean = energy = np.float32(0)
        for i in range(BLOCK):
            mean += x[i]
        mean /= np.float32(BLOCK)
        for i in range(BLOCK):
            energy += (x[i] - mean) * (x[i] - mean)
        peak = max(peak * PEAK_DECAY, np.sqrt(energy / BLOCK), LEAST_RMS)
        gain = np.float32(LOUDEST_RMS / peak)
        for i in range(BLOCK):
            y[i] = np.int32(min(max((x[i] - mean) * gain, np.float32(-32767)), np.float32(32767)))
    return peak
