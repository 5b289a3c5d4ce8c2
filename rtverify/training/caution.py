"""Fitting what a calibration expects of impostors whom the site has never heard the like of."""

import numpy as np
from msgspec.structs import astuple, replace
from scipy.optimize import minimize
from scipy.special import logsumexp

from rtverify.numeric.arrays import Floats
from rtverify.training.trajectories import Trials
from rtverify.verify.calibration import Calibration, Caution
from rtverify.verify.peers import Likenesses, PeerModel
from rtverify.verify.policy import DEFAULT_FALSE_ACCEPT

UNKNOWN_WEIGHT = 0.04
"""How much a member whose impostors are unknown counts, beside one at a site that knows them."""

SHARPNESS = 4.0
"""Conditions within about 1 / `SHARPNESS` nats of the worst one share the say with it."""

START = np.array(astuple(Caution(bias=0.0, forecast=1.0, digits=0.0)))
RIDGE = 0.01
"""The weights are drawn towards taking the forecast off once, and nothing else."""

CANDIDATES = 400
"""Only so many of each condition's strongest impostors can set its threshold."""


def fit_peer_model(alike: Trials, unit: float) -> PeerModel:
    """By least squares, with each condition counting the same."""
    members = alike[alike.target]
    seen = Likenesses(*(column.ravel() for column in members.statistics.likenesses))
    weight = 1 / np.sqrt(np.bincount(members.group)[members.group])
    own = seen.own / unit
    rows = np.column_stack([own, np.ones(len(own)), seen.contrast, seen.digits])
    fitted = np.linalg.lstsq(rows * weight[:, None], seen.mean * own * weight)[0].tolist()
    return PeerModel(by_own=fitted[0], bias=fitted[1], by_contrast=fitted[2], by_digits=fitted[3])


def fit_caution(trials: Trials, calibration: Calibration, allowance: float) -> Caution:
    """The least caution with which one threshold holds each condition's false accepts.

    A condition may have `allowance` times the default rate. Its threshold is taken as the mean of
    the tail beyond e times that rate, which is steadier than a quantile.
    """
    peak, condition = trials.peaks(calibration), trials.condition
    peak += calibration.rise(calibration.scale(trials.statistics)).ravel()
    tails, sizes = [], []
    for one in np.unique(condition):
        rows = np.flatnonzero((condition == one) & ~trials.target)
        sizes.append(max(3, round(np.e * allowance * DEFAULT_FALSE_ACCEPT * len(rows))))
        tails.append(rows[np.argsort(-peak[rows])[:CANDIDATES]])
    strongest, ends = np.concatenate(tails), np.cumsum(list(map(len, tails)))[:-1]
    impostors, members = (
        calibration.scale(trials[rows].statistics) for rows in (strongest, trials.target)
    )
    member_weights = members.known + UNKNOWN_WEIGHT * (1 - members.known)

    def cost(weights: Floats) -> float:
        """The mean of the members' thresholds, and a penalty."""
        tried = replace(calibration, caution=Caution(*weights))
        passed = np.split(peak[strongest] - tried.rise(impostors).ravel(), ends)
        uppers = [np.sort(peaks)[-size:].mean() for peaks, size in zip(passed, sizes, strict=True)]
        worst = logsumexp(SHARPNESS * np.array(uppers)) / SHARPNESS
        mean_rise = np.average(tried.rise(members), weights=member_weights)
        return float(worst + mean_rise + RIDGE * np.square(weights - START).sum())

    simplex = START + np.eye(len(START) + 1, len(START), -1)
    options = {"initial_simplex": simplex, "xatol": 0.01, "fatol": 1e-4}
    return Caution(*minimize(cost, START, method="Nelder-Mead", options=options).x.tolist())
