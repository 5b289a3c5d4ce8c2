"""A small network that says which frames are speech, and turns down the bands that are not.

It sees each frame beside its recent past, the noise floor and two frames ahead, all relative to
the running peak, so the level of the input does not matter.
"""

import math
from collections.abc import Sequence

import numpy as np

from rtverify.numeric.arrays import Arrays, Floats
from rtverify.numeric.dense import Dense
from rtverify.numeric.jit import kernel

BANDS = 40
LOOKAHEAD = 2
INPUTS = 5 * BANDS
OUTPUTS = BANDS + 1
"""For each band the logit of the share of its amplitude that is speech; then that of speech."""

SILENCE = -9.0
"""A frame whose log energies average less than this is digital silence."""

_SILENT = -4.0  # below anything that sound gives
_FLOOR, _RECENT, _AVERAGE, _SCALARS = range(4)


class Context:
    """Turns one stream's log energies into the network's inputs, `LOOKAHEAD` frames late."""

    def __init__(self) -> None:
        self._state = np.zeros((4, BANDS), np.float32)
        self._ahead = np.full((LOOKAHEAD, BANDS), 2 * SILENCE, np.float32)

    def __call__(self, energies: Floats) -> tuple[Floats, Floats]:
        """The delayed energies, and the inputs for them."""
        joined = np.concatenate([self._ahead, energies])
        self._ahead = joined[-LOOKAHEAD:]
        inputs = np.empty((len(energies), INPUTS), np.float32)
        _describe(joined, self._state, inputs)
        return joined[:-LOOKAHEAD], inputs


class Enhancer:
    """Each layer is an array of shape (1 + inputs, outputs), whose first row is the bias."""

    def __init__(self, layers: Sequence[Floats]) -> None:
        self.layers = [layer.astype(np.float16) for layer in layers]
        floors = [0.0] * (len(layers) - 1) + [-np.inf]  # hidden layers are rectified
        self._dense = [
            Dense(layer[1:], layer[0], floor)
            for layer, floor in zip(self.layers, floors, strict=True)
        ]
        sizes = [INPUTS, *(dense.outputs for dense in self._dense)]
        if [dense.inputs for dense in self._dense] + [OUTPUTS] != sizes:
            raise ValueError(f"the enhancer's layers do not fit together: {sizes}")

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Enhancer":
        return cls([arrays[name] for name in sorted(arrays) if name.startswith("enhancer_")])

    def arrays(self) -> Arrays:
        return {f"enhancer_{index}": layer for index, layer in enumerate(self.layers)}

    def __call__(self, inputs: Floats, least_gain: float) -> tuple[Floats, Floats]:
        """Each band's log gain, and each frame's log odds of being speech."""
        silent = inputs[:, 0] == _SILENT
        logits = inputs
        for dense in self._dense:
            logits = dense(logits)
        loss = np.negative(logits[:, :BANDS])  # of gain: -log(sigmoid(logit)), up to a limit
        np.exp(np.minimum(loss, np.float32(math.log(1 / least_gain - 1)), out=loss), out=loss)
        loss += np.float32(1)
        odds = np.where(silent, np.float32(-20), logits[:, BANDS])
        return np.negative(np.log(loss, out=loss), out=loss), odds


@kernel("void(f4[:, ::1], f4[:, ::1], f4[:, ::1])")
def _describe(energies: Floats, state: Floats, inputs: Floats) -> None:
    f = np.float32
    floor, recent, average = state[_FLOOR], state[_RECENT], state[_AVERAGE]
    heard, peak = state[_SCALARS, 0], state[_SCALARS, 1]
    for t in range(len(inputs)):
        now, ahead, row = energies[t], energies[t + LOOKAHEAD], inputs[t]
        if now.mean() < SILENCE:  # it says nothing about the room, so the state stays as it is
            row[:] = 0
            row[0] = _SILENT
            continue
        if heard < 3:  # the first windows of a sound are partly empty
            floor[:], recent[:], average[:], peak = ahead, ahead, ahead, ahead.max()
        heard = min(heard + f(1), f(100))
        peak = max(peak - f(0.003), now.max(), ahead.max())
        for j in range(BANDS):
            x = now[j]
            floor[j] = min(floor[j] + f(0.01), f(0.5) * (recent[j] + x) + f(1e3) * (heard < 4))
            average[j] += (x - average[j]) / heard
            row[j] = max(x - peak, f(-15)) * f(0.3) + f(1.5)
            row[BANDS + j] = min(max(ahead[j] - x, f(-6)), f(6)) * f(0.5)
            row[2 * BANDS + j] = min(max(recent[j] - x, f(-6)), f(6)) * f(0.5)
            row[3 * BANDS + j] = min(max(x - floor[j], f(-4)), f(10)) * f(0.3) - f(0.7)
            row[4 * BANDS + j] = min(max(average[j] - x, f(-8)), f(8)) * f(0.3)
            recent[j] += f(0.3) * (x - recent[j])
    state[_SCALARS, 0], state[_SCALARS, 1] = heard, peak
