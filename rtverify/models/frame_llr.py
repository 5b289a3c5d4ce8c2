"""The running sum of log p(frame | target) - log p(frame | anti-model).

Both mixtures are MAP-adapted from one UBM and keep its weights and variances. So a frame is scored
only on the UBM's top C components for it (Reynolds, Quatieri and Dunn 2000).
"""

import numpy as np

from rtverify.models.gmm import Alignment, Gmm
from rtverify.numeric.arrays import Floats, Ints, single
from rtverify.numeric.jit import kernel

_NONE = -1


def top_components(alignment: Alignment, top_c: int) -> Ints:
    """Each frame's likeliest components, best first: shape (frames, top_c), padded with -1."""
    top = np.full((len(alignment.start) - 1, top_c), _NONE, np.int32)
    _select(alignment.start, alignment.component, alignment.posterior, top)
    return top


class FrameLlr:
    """`total` is the sum over the `frames` added so far."""

    def __init__(self, ubm: Gmm, target_means: Floats, anti_means: Floats) -> None:
        if not target_means.shape == anti_means.shape == ubm.means.shape:
            raise ValueError(f"means of shapes {target_means.shape} and {anti_means.shape} differ")
        self._ubm, self._target, self._anti = ubm, single(target_means), single(anti_means)
        self.total, self.frames = 0.0, 0

    def add(self, frames: Floats, top: Ints) -> None:
        """Add the next frames, with their `top_components`."""
        ubm = self._ubm
        if frames.shape != (len(top), ubm.means.shape[1]):
            raise ValueError(f"frames of shape {frames.shape} do not fit the models")
        models = (ubm.log_peaks, ubm.half_precisions, self._target, self._anti)
        self.total = _add_ratios(self.total, single(frames), top, *models)
        self.frames += len(frames)


@kernel("void(i8[::1], i4[::1], f4[::1], i4[:, ::1])")
def _select(start: Ints, component: Ints, posterior: Floats, top: Ints) -> None:
    kept = np.empty(top.shape[1], np.float32)
    for t in range(len(top)):
        kept[:] = -1
        for i in range(start[t], start[t + 1]):
            place = len(kept)
            while place > 0 and posterior[i] > kept[place - 1]:
                place -= 1
                if place + 1 < len(kept):
                    kept[place + 1], top[t, place + 1] = kept[place], top[t, place]
            if place < len(kept):
                kept[place], top[t, place] = posterior[i], component[i]


@kernel("f8(f8, f4[:, ::1], i4[:, ::1], f4[::1], f4[:, ::1], f4[:, ::1], f4[:, ::1])")
def _add_ratios(
    total: float,
    frames: Floats,
    top: Ints,
    log_peaks: Floats,
    half_precisions: Floats,
    target: Floats,
    anti: Floats,
) -> float:
    under_target, under_anti = np.empty((2, top.shape[1]), np.float32)
    for t in range(len(frames)):
        best_target = best_anti = np.float32(-1e30)
        used = 0
        while used < top.shape[1] and 0 <= top[t, used] < len(log_peaks):
            c = np.uint64(top[t, used])
            from_target = from_anti = np.float32(0)
            for j in range(frames.shape[1]):
                from_target += half_precisions[c, j] * (frames[t, j] - target[c, j]) ** 2
                from_anti += half_precisions[c, j] * (frames[t, j] - anti[c, j]) ** 2
            under_target[used] = log_peaks[c] - from_target
            under_anti[used] = log_peaks[c] - from_anti
            best_target = max(best_target, under_target[used])
            best_anti = max(best_anti, under_anti[used])
            used += 1
        target_sum = anti_sum = np.float32(0)
        for k in range(used):
            target_sum += np.exp(under_target[k] - best_target)
            anti_sum += np.exp(under_anti[k] - best_anti)
        total += best_target - best_anti + np.log(target_sum / anti_sum)
    return total
