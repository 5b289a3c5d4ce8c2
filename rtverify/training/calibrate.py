"""Fitting a calibration to trials: logistic regression, then thresholds from whole trajectories."""

from typing import Any

import numpy as np
from msgspec.structs import astuple, replace
from numpy.typing import ArrayLike
from scipy.special import expit

from rtverify.errors import RtverifyError
from rtverify.numeric.arrays import Flags, Floats
from rtverify.training.caution import fit_caution, fit_peer_model
from rtverify.training.trajectories import WHOLE_SITE, Trials
from rtverify.verify.calibration import RATES, SITE_ALONE, Calibration, Terms
from rtverify.verify.policy import Policy

PRIOR = 0.03
"""Logistic regression is most exact near the threshold for this prior (Brümmer 2010)."""

SAFETY = 0.55
"""Thresholds aim at this share of the rate asked for, since other speakers will differ."""

ONE_CONDITION = 2.2
"""No one condition may have more than this many times the rate. The promise is three times."""

LEAST_ERRORS = 3
LOST_TO_LOWER = 0.004
"""The share of members who would be accepted in the end, whom the lower threshold may cut short."""

LOST_TO_PARTS = 0.012
"""The same share, for whom a part of their answer may seem to be in another voice."""

MOST_ROWS = 400_000


def fit_calibration(
    trials: Trials, alike: Flags, natural: Flags, mean_taken_off: float, **shape: Any
) -> Calibration:
    """Every number of the voice test afresh. That takes several corpora, at sites of every kind.

    `alike` marks the trials of whole sites at which everybody enrolled at the door. `natural`
    marks those of doors that are not made up to be hard. `shape` sets the numbers that are chosen
    and not fitted.

    So is how many times the impostors' mean is taken off a score. Logistic regression would take
    off too little, since members score higher where impostors do.
    """
    at_door = trials[alike]
    fitted = _with_prior(at_door, replace(SITE_ALONE, least_seconds=0.75, least_others=0, **shape))
    fitted = replace(fitted, peer_model=fit_peer_model(at_door, fitted.least_own))
    some, columns = _some_looks(trials[alike & natural])
    terms = fitted.terms(some.looks.evidence, fitted.scale(some.statistics))
    rows = np.stack(
        [term[np.arange(len(columns)), columns] for term in np.broadcast_arrays(*astuple(terms))],
        axis=1,
    )
    weights = Terms(*logistic(rows, some.target, some.condition).tolist())
    weights = replace(weights, impostor_mean=-mean_taken_off * weights.score)
    fitted = rescale(trials[alike & natural], replace(fitted, weights=weights, lower=-1e3))
    fitted = replace(fitted, caution=fit_caution(trials, fitted, ONE_CONDITION))
    fitted = with_uppers(fitted, fit_uppers(trials, fitted))
    return replace(fitted, lower=fit_lower(trials[trials.size == WHOLE_SITE], fitted))


def adapt_calibration(trials: Trials, proven: Calibration, threshold_margin: float) -> Calibration:
    """For a new model, from one corpus, which cannot show how another door differs.

    So it keeps the shape of a `proven` calibration, which counts in impostors' standard
    deviations, and no threshold is laxer than that one's plus `threshold_margin`. It has none for
    answers, which takes a corpus of digits.
    """
    proven = replace(proven, answers=None)
    wary = with_uppers(_with_prior(trials, proven), np.array(proven.uppers) + threshold_margin)
    fitted = rescale(trials, wary)
    return with_uppers(fitted, np.maximum(fitted.uppers, fit_uppers(trials, fitted)))


def rescale(trials: Trials, base: Calibration) -> Calibration:
    """A calibration that decides as `base` does, with LLRs that are true of `trials`."""
    return scaled(base, *fit_scale(trials, base))


def fit_scale(trials: Trials, base: Calibration) -> tuple[float, float]:
    """The offset and the slope that make `base`'s LLRs true of `trials`."""
    some, columns = _some_looks(trials)
    llr = some.llr(base)[np.arange(len(columns)), columns]
    offset, slope = logistic(
        np.column_stack([np.ones(len(llr)), llr]), some.target, some.group
    ).tolist()
    if slope < 0.05:
        raise RtverifyError(
            "in these trials members score no higher than impostors: check the labels"
        )
    return offset, slope


def scaled(base: Calibration, offset: float, slope: float) -> Calibration:
    """`base` with its LLRs and its thresholds alike multiplied by `slope`, plus `offset`."""
    weights = Terms(*(slope * weight for weight in astuple(base.weights)))
    return replace(
        with_uppers(base, offset + slope * np.array(base.uppers)),
        weights=replace(weights, bias=weights.bias + offset),
        upper_slope=slope * base.upper_slope,
        lower=offset + slope * base.lower,
        lower_slope=slope * base.lower_slope,
    )


def with_uppers(calibration: Calibration, uppers: ArrayLike) -> Calibration:
    """A lower rate is never given a laxer threshold."""
    return replace(calibration, uppers=tuple(np.maximum.accumulate(uppers).tolist()))


def _with_prior(trials: Trials, calibration: Calibration) -> Calibration:
    """The spread is that of an easy door. Any of a site's voices may widen it."""
    whole = trials[trials.size == WHOLE_SITE].statistics
    least_own = max(float(np.quantile(whole.own, 0.1)), 1e-3)
    ratios = whole.site_spread / np.maximum(whole.own, least_own) ** calibration.power
    return replace(calibration, spread=float(np.quantile(ratios, 0.2)), least_own=least_own)


def _some_looks(trials: Trials) -> tuple[Trials, np.ndarray]:
    """Trials, and a look in each: all members' and a fair sample of impostors'."""
    random, width = np.random.default_rng(0), trials.table.shape[1]
    rows = []
    for kind in (trials.target, ~trials.target):
        found = np.flatnonzero(kind)
        found = np.tile(found, min(width, -(-MOST_ROWS // (2 * len(found)))))
        rows.append(random.permutation(found)[: MOST_ROWS // 2])
    some = trials[np.concatenate(rows)]
    return some, random.integers(1 + some.looks.last.argmax(axis=1))


def logistic(rows: Floats, target: Flags, group: np.ndarray) -> Floats:
    """Weights that make `rows @ weights` an LLR, with each group counting the same.

    Each kind's labels are softened as Platt (1999) does, so that trials with no errors do not
    give infinite LLRs.
    """
    cell = np.unique(2 * group + target, return_inverse=True)[1]
    weight = np.where(target, PRIOR, 1 - PRIOR) / np.bincount(cell)[cell]
    weight /= weight.sum()
    label = np.where(target, 1 - 1 / (target.sum() + 2), 1 / ((~target).sum() + 2))
    scale = np.sqrt(np.square(rows).mean(axis=0)) + 1e-9
    rows, weights, ridge = rows / scale, np.zeros(rows.shape[1]), 1e-6
    for _ in range(100):
        chance = expit(rows @ weights + np.log(PRIOR / (1 - PRIOR)))
        curvature = (rows * (weight * chance * (1 - chance))[:, None]).T @ rows + ridge * np.eye(
            len(weights)
        )
        step = np.linalg.solve(curvature, rows.T @ (weight * (chance - label)) + ridge * weights)
        weights -= step / max(1.0, float(np.abs(rows @ step).mean()))  # a full step can overshoot
        if np.abs(step).max() < 1e-5:
            break
    return np.asarray(weights / scale)


def threshold(peak: Floats, rate: float) -> float:
    """What a share `rate` of these impostors pass.

    Past what they can show it rises by 1 for each factor of e, as for a true LLR (Wald 1945).
    """
    errors = min(max(LEAST_ERRORS, int(rate * len(peak))), len(peak) - 1)
    shown = max(errors, 1) / len(peak)
    return float(-np.partition(-peak, errors)[errors] + 1e-3 + max(0, np.log(shown / rate)))


def fit_uppers(trials: Trials, calibration: Calibration) -> list[float]:
    """The threshold for each of `RATES`."""
    impostors = trials[~trials.target]
    peak, condition = impostors.peaks(calibration), impostors.condition
    groups = [peak[condition == one] for one in np.unique(condition)]
    return [
        max(
            threshold(peak, SAFETY * rate),
            *(threshold(g, ONE_CONDITION * rate) for g in groups),
        )
        for rate in RATES
    ]


def fit_lower(trials: Trials, calibration: Calibration) -> float:
    """`calibration` must have a lower threshold that stops nobody."""
    members = trials[trials.target]
    accepted, at = members.decide(calibration, Policy())
    shape = members.read(calibration, Policy()).lower - calibration.lower
    before = np.arange(shape.shape[1]) <= at[:, None]
    dips = np.where(before, members.llr(calibration) - shape, np.inf).min(axis=1)[accepted]
    # With few members' trials, their lowest dip is no guide to how low others' will go.
    return min(-1.0, -threshold(-dips, LOST_TO_LOWER)) if len(dips) else SITE_ALONE.lower


def fit_part_margin(answers: Trials, calibration: Calibration) -> float:
    """From answers to prompts: the strictest margin that costs members only `LOST_TO_PARTS`."""
    members, lax = answers[answers.target], replace(calibration, part_margin=-1e3)
    agreement = (
        lax.agreement(members.looks.evidence, lax.scale(members.statistics)) + lax.part_margin
    )
    accepts = members.read(lax, Policy()).accepts
    best = np.where(accepts, agreement, -np.inf).max(axis=1)
    return float(np.quantile(best[accepts.any(axis=1)], LOST_TO_PARTS))
