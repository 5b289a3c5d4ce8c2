"""Samples go in, and a decision or nothing comes out. There is no I/O and no clock."""

import numpy as np
from numpy.typing import ArrayLike

from rtverify.audio.steps import StepBuffer, whole_steps
from rtverify.errors import AudioError
from rtverify.features.frontend import FrontEnd, batches
from rtverify.numeric.arrays import Floats, single
from rtverify.verify.looks import SequentialTest
from rtverify.verify.outcome import Decision, Progress, Reason
from rtverify.verify.pipeline import Hearing

_NOTHING = np.empty(0, np.float32)


def as_samples(samples: ArrayLike) -> Floats:
    """16 kHz mono, as floats from -1 to 1 or as int16."""
    array = np.asarray(samples)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1 or (array.dtype.kind != "f" and array.dtype != np.int16):
        raise AudioError(
            f"expected one channel of floats or int16, got {array.dtype} of shape {array.shape}"
        )
    if array.dtype == np.int16:
        return single(array * np.float32(2**-15))
    if not np.abs(array).max(initial=0) < 1e10:
        raise AudioError("some of the samples are not numbers")
    return single(array)


class Verifier:
    """One attempt.

    Get one from `Site.verifier`. How the audio is cut up never changes its decision.
    """

    def __init__(self, hearing: Hearing, test: SequentialTest) -> None:
        self._hearing, self._test = hearing, test
        self._steps = StepBuffer()
        self.slow = hearing.engine.slow

    @property
    def progress(self) -> Progress:
        return self._test.progress

    @property
    def started(self) -> bool:
        """Whether speech has begun."""
        return bool(self._hearing.moments)

    @property
    def front(self) -> FrontEnd:
        return self._hearing.front

    def feed(self, samples: ArrayLike) -> Decision | None:
        """Take the next samples, at 16 kHz. Once there is a decision, it is returned every time."""
        if self._test.decision:
            return self._test.decision
        for batch in batches(self._steps(as_samples(samples))):
            self._hearing.feed(batch)
            if self._test.advance():
                break
        return self._test.decision

    def finish(self, samples: ArrayLike = _NOTHING) -> Decision:
        """The audio ends with `samples`. An attempt that is still undecided is a reject."""
        if not self.feed(samples) and len(self._steps.held):
            self._hearing.feed(whole_steps(self._steps.held))
        return self._test.conclude()

    def stop(self, reason: Reason = Reason.CANCELLED) -> Decision:
        """End with a reject, even if the evidence had accepted."""
        now = self.progress
        return Decision(
            reason, now.llr, now.audio_seconds, now.speech_seconds, self._test.stop(reason).prompted
        )
