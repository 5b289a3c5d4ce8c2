"""Finding the door's own voice in what its microphone hears.

An intercom may play a saying seconds late, and send it back seconds later still, or cancel it
altogether. So the time of the beep is measured where it can be, by generalised cross-correlation
with the phase transform (Knapp and Carter 1976), a step at a time.
"""

import numpy as np

from rtverify.audio import RATE
from rtverify.audio.steps import STEP, whole_steps
from rtverify.numeric.arrays import Floats, single

BEEP_HZ = 1400
BEEP_SECONDS = 0.25
BEEP_LEVEL = 0.2
BEEP_SHARE = 0.5
"""A step is the beep, or its reverberation, if this much of its power is at that pitch."""

THINNING = 2
BAND_HZ = (300, 3400)
"""What every intercom passes."""

MEMORY = 0.95
THRESHOLD = 1.0
"""Each step adds its correlation, of at most 1, to a sum that fades. Others' speech and noise in
the dev corpus reach 0.6, and a prompt in noise as loud as itself at least 2.4."""

_STEP = STEP // THINNING
_BINS_A_HZ = STEP / RATE
_WINDOW = np.sqrt(np.hanning(STEP))
_QUIET = 0.03  # of the saying's loudest step


def beep() -> Floats:
    seconds = np.arange(round(BEEP_SECONDS * RATE)) / RATE
    fade = np.minimum(1, np.minimum(seconds, seconds[::-1]) / 0.005)
    return single(BEEP_LEVEL * fade * np.sin(2 * np.pi * BEEP_HZ * seconds))


def is_beep(step: Floats) -> bool:
    power = np.abs(np.fft.rfft(step, STEP)) ** 2
    pitch, lowest = round(BEEP_HZ * _BINS_A_HZ), round(BAND_HZ[0] * _BINS_A_HZ)
    return bool(power[pitch - 3 : pitch + 4].sum() > BEEP_SHARE * power[lowest:].sum())


class EchoFinder:
    """Follows one `saying` through the steps that are heard after it was sent.

    `ends_at` is the sample of those at which the beep after it ends, once it has been found.
    """

    def __init__(self, saying: Floats) -> None:
        self.heard = 0
        self.ends_at: int | None = None
        self._length = len(saying) + round(BEEP_SECONDS * RATE)
        reference = _reference(saying)
        self._span = len(reference)
        self._size = 1 << (self._span + _STEP).bit_length()
        self._spectrum = np.fft.rfft(reference[::-1], self._size)
        # Element k is for a saying that began `_span - 1 - k` thinned samples before this step.
        self._sums = np.zeros(self._span + _STEP - 1, np.float32)

    @property
    def seconds_left(self) -> float:
        return max(0, (self.ends_at or 0) - self.heard) / RATE

    def hear(self, step: Floats) -> None:
        whitened = _whitened(whole_steps(step)[None])[0]
        correlation = np.fft.irfft(np.fft.rfft(whitened, self._size) * self._spectrum)
        self._sums = MEMORY * np.append(self._sums[_STEP:], np.zeros(_STEP, np.float32))
        self._sums += correlation[: len(self._sums)]
        if len(found := np.flatnonzero(np.abs(self._sums) > THRESHOLD)):
            # The latest, since playback may have stumbled, or the echo come by two ways.
            began = self.heard + THINNING * (int(found[-1]) + 1 - self._span)
            self.ends_at = max(self.ends_at or 0, began + self._length)
        self.heard += len(step)


def _reference(saying: Floats) -> Floats:
    """The loud parts of `saying`, whitened in steps that overlap by half."""
    padded = np.append(whole_steps(saying), np.zeros(STEP // 2, np.float32))
    pair = padded[: -STEP // 2].reshape(-1, STEP), padded[STEP // 2 :].reshape(-1, STEP)
    quiet = _QUIET * pair[0].std(axis=1).max()
    early, late = (_whitened(steps) * (steps.std(axis=1) > quiet)[:, None] for steps in pair)
    return single(early.ravel() + np.roll(late.ravel(), _STEP // 2)) / 2


def _whitened(steps: Floats) -> Floats:
    """Each row thinned, with a flat spectrum in the band, and of unit length unless silent."""
    low, high = (round(hertz * _BINS_A_HZ) for hertz in BAND_HZ)
    spectra = np.fft.rfft(steps * _WINDOW)[:, :high]
    spectra[:, :low] = 0
    flat = np.fft.irfft(spectra / (np.abs(spectra) + 1e-9), _STEP)
    return single(flat * np.sqrt(_STEP / (2 * (high - low))))
