"""Discriminative training of one member's target model and anti-model: MMI and MCE.

The alignment of frames to components stays fixed. So under means m, a segment with first-order
statistics x and zeroth-order n has the log-likelihood x.m - n.m^2 / 2, plus a constant. A mixture
has an n for each mean, and an embedding is the case in which n is 1.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_expit

from rtverify.numeric.arrays import Flags, Floats

ITERATIONS = 10
START_MARGIN = 4.0
"""How many nats apart the member's and the impostors' mean log odds are put at the start."""


@dataclass(frozen=True)
class Task:
    """`models` everywhere has shape (2, dimensions): the target, then the anti-model."""

    embeddings: Floats
    occupancies: Floats
    own: Flags
    weights: Floats
    sharpness: float
    bias: float

    @classmethod
    def around(
        cls, models: Floats, own: Floats, impostors: Floats, occupancies: Floats | None = None
    ) -> "Task":
        """Both kinds count the same in all, and the boundary starts half way between them."""
        embeddings = np.concatenate([own, impostors])
        is_own = np.arange(len(embeddings)) < len(own)
        weights = np.where(is_own, 0.5 / len(own), 0.5 / len(impostors)).astype(embeddings.dtype)
        if occupancies is None:
            occupancies = np.broadcast_to(np.ones(1, embeddings.dtype), embeddings.shape)
        raw = cls(embeddings, occupancies, is_own, weights, 1.0, 0.0).log_odds(models)
        high, low = float(raw[is_own].mean()), float(raw[~is_own].mean())
        sharpness = START_MARGIN / max(high - low, 1e-6)
        return cls(
            embeddings, occupancies, is_own, weights, sharpness, -sharpness * (high + low) / 2
        )

    def log_odds(self, models: Floats, rows: slice = slice(None)) -> Floats:
        target, anti = models
        ratio = self.embeddings[rows] @ (target - anti)
        ratio -= self.occupancies[rows] @ (target**2 - anti**2) / 2
        return np.asarray(self.sharpness * ratio + self.bias)

    def margins(self, models: Floats, rows: slice = slice(None)) -> Floats:
        """The log odds of each embedding's true class."""
        return np.where(self.own[rows], 1, -1).astype(models.dtype) * self.log_odds(models, rows)

    def pull(self, models: Floats, strengths: Floats, rows: slice = slice(None)) -> Floats:
        """The gradient of `strengths @ margins`, with `strengths` held still."""
        signed = np.where(self.own[rows], strengths, -strengths)
        towards = signed @ self.embeddings[rows] - signed @ self.occupancies[rows] * models
        return np.asarray(self.sharpness * towards * np.array([[1], [-1]], models.dtype))


def mmi_objective(task: Task, models: Floats) -> float:
    """The mean log posterior of the true class (Bahl, Brown, de Souza and Mercer 1986)."""
    return float(task.weights @ log_expit(task.margins(models)))


def mmi_gradient(task: Task, models: Floats) -> Floats:
    return task.pull(models, task.weights * expit(-task.margins(models)))


def gradient_ascent(task: Task, models: Floats, step: float) -> Floats:
    for _ in range(ITERATIONS):
        models = models + step / task.sharpness * mmi_gradient(task, models)
    return models


def grow(task: Task, models: Floats, step: float) -> Floats:
    """One extended Baum-Welch update (Gopalakrishnan, Kanevsky, Nadas and Nahamoo 1991).

    It cannot lower the objective once its constant D is large enough, so D doubles until it is.
    """
    posterior = expit(task.log_odds(models))
    numerator = task.weights * np.array([task.own, ~task.own])
    denominator = task.weights * np.array([posterior, 1 - posterior])
    counts, sums = (
        (numerator - denominator) @ task.occupancies,
        (numerator - denominator) @ task.embeddings,
    )
    before = mmi_objective(task, models)
    for doubling in range(30):
        constant = max(1 / step, 2 * float(np.abs(counts).max())) * 2**doubling
        grown = (sums + constant * models) / (counts + constant)
        if mmi_objective(task, grown) >= before:
            return np.asarray(grown)
    return models


def growth_transformation(task: Task, models: Floats, step: float) -> Floats:
    for _ in range(ITERATIONS):
        models = grow(task, models, step)
    return models


def mce_loss(task: Task, models: Floats) -> float:
    """The error rate, smoothed by a sigmoid (Juang and Katagiri 1992)."""
    return float(task.weights @ expit(-task.margins(models)))


def mce_gradient(task: Task, models: Floats, rows: slice = slice(None)) -> Floats:
    loss = expit(-task.margins(models, rows))
    return -task.pull(models, task.weights[rows] * loss * (1 - loss), rows)


def probabilistic_descent(task: Task, models: Floats, step: float) -> Floats:
    """Generalised probabilistic descent: one embedding at a time, in ever smaller steps."""
    epochs, random = 2, np.random.default_rng(0)
    order = np.concatenate([random.permutation(len(task.embeddings)) for _ in range(epochs)])
    for done, row in enumerate(order):
        size = 2 * step * ITERATIONS / epochs * (1 - done / len(order)) / task.sharpness
        models = models - size * mce_gradient(task, models, slice(row, row + 1))
    return models


METHODS: dict[str, Callable[[Task, Floats, float], Floats]] = {
    "mmi": growth_transformation,
    "mmi-gradient": gradient_ascent,
    "mce": probabilistic_descent,
}
