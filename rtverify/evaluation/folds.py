"""Cross-validation and the jackknife, split so that no speaker or recording is on both sides."""

from collections.abc import Hashable, Sequence

import numpy as np

from rtverify.numeric.arrays import Floats, Ints


def assign_folds(units: Sequence[Hashable], folds: int | None, seed: int = 0) -> Ints:
    """A fold for each item, the same for items of one unit. With `folds` None, a fold a unit."""
    numbers = {unit: number for number, unit in enumerate(dict.fromkeys(units))}
    fold_of = np.random.default_rng(seed).permutation(len(numbers)) % (folds or len(numbers))
    return np.asarray(fold_of[[numbers[unit] for unit in units]])


def jackknife_error(left_out: Floats) -> float:
    """The standard error of a measure, from its values with each fold left out (Tukey 1958)."""
    return float(np.sqrt((len(left_out) - 1) * np.var(left_out)))
