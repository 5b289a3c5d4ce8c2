"""Audio is analysed in steps of 100 ms, so that how it was cut up on its way cannot matter."""

import numpy as np

from rtverify.audio import FRAME_RATE, RATE
from rtverify.numeric.arrays import Floats, single

STEP_FRAMES = 10
STEP = STEP_FRAMES * RATE // FRAME_RATE
"""In samples."""

_NOTHING = np.empty(0, np.float32)


class StepBuffer:
    """Samples go in however they come, and whole steps come out."""

    def __init__(self) -> None:
        self.held: Floats = _NOTHING

    def __call__(self, samples: Floats) -> Floats:
        """The steps that `samples` complete, which may be none."""
        joined = np.concatenate([self.held, samples]) if len(self.held) else samples
        whole = len(joined) - len(joined) % STEP
        self.held = joined[whole:].copy()
        return joined[:whole]


def whole_steps(samples: Floats) -> Floats:
    """`samples`, with the last held until a step is full. Zeros would click on a DC offset."""
    missing = -len(samples) % STEP if len(samples) else STEP
    if missing:
        last = samples[-1] if len(samples) else 0
        samples = np.append(samples, np.full(missing, last, np.float32))
    return single(samples)
