"""A model's calibration of answers, fitted to the staged visits.

It is fitted in stages, each to its own sites and its own share of false accepts, so that a site
which knows its impostors does not pay for one which does not.
"""

import numpy as np
from msgspec.structs import astuple, replace
from scipy.special import expit
from visits import in_group

from rtverify.training.calibrate import LOST_TO_LOWER, SAFETY
from rtverify.training.trajectories import WHOLE_SITE
from rtverify.verify.answer_calibration import (
    AnswerCalibration,
    AnswerCaution,
    AnswerTerms,
    DoorTerms,
)
from rtverify.verify.model import Band
from rtverify.verify.policy import DEFAULT_FALSE_ACCEPT

KNOWN_RATE, UNKNOWN_RATE, LEARNT_RATE = DEFAULT_FALSE_ACCEPT * np.array([SAFETY, 0.4, 0.7])
"""What each stage aims at, with no credit for impostors whose digits do not pass. The errors of
small sites fall on few of them, so they are given fewer."""

WELL_KNOWN = 0.6
IMPOSTOR_SOFTNESS, MEMBER_SOFTNESS = 0.35, 0.4
RIDGE = 0.02

LOOK_WEIGHTS = (0.2, 0.8)
"""What it is worth that a member passes on their first answer, and on both."""


def fit_answers(trials, calibrations):
    """For each band, from visits in both. They differ only in their bias."""
    telephone = in_group(trials, lambda group: group.test.band is Band.TELEPHONE)[:, None]
    wide, narrow = (calibrations[band].scale(trials.statistics) for band in Band)
    scale = wide._replace(
        spread=np.where(telephone, narrow.spread, wide.spread),
        known=np.where(telephone, narrow.known, wide.known),
        peers=wide.peers._make(np.where(telephone, narrow.peers, wide.peers)),
    )
    evidence, statistics, fitted = trials.looks.evidence, trials.statistics, AnswerCalibration()
    known, alone = scale.known[:, 0] > WELL_KNOWN, statistics.door_others[:, 0] == 0
    learnt = ~alone | (statistics.door_seconds[:, 0] > 0)

    words = (evidence.word_score - evidence.score) / scale.spread * evidence.word_score.any()
    terms = [*astuple(fitted.terms(evidence, scale)), telephone, words]
    plain = fitted.enrolled_score(evidence, scale)
    *weights, by_telephone, word_share = _fit(trials, known & ~learnt, plain, terms, KNOWN_RATE)
    fitted = replace(fitted, weights=AnswerTerms(*weights), word_share=word_share)

    scores = fitted.score(evidence, scale) + by_telephone * telephone
    terms = [-term for term in astuple(fitted.caution_terms(evidence, scale))]
    fitted = replace(
        fitted, caution=AnswerCaution(*_fit(trials, ~known & ~learnt, scores, terms, UNKNOWN_RATE))
    )

    scores = scores - fitted.rise(evidence, scale)
    terms = astuple(fitted.door_terms(evidence, scale))
    among_others, by_themselves = (
        DoorTerms(*_fit(trials, learnt & kind, scores, terms, LEARNT_RATE, (0, fitted.most_lift)))
        for kind in (~alone, alone)
    )
    fitted = replace(fitted, among_others=among_others, alone=by_themselves)
    scores = scores + fitted.lift(evidence, scale)
    accepted = trials.target & (scores.max(axis=1) > 0)
    fitted = replace(fitted, gap=float(-np.quantile(scores[accepted, 0], LOST_TO_LOWER)))
    return {
        band: _under(calibration, fitted, by_telephone * (band is Band.TELEPHONE))
        for band, calibration in calibrations.items()
    }


def _under(calibration, answers, offset):
    """`answers`, whose threshold is 0, moved to that of `calibration`."""
    upper = calibration.settled_upper(DEFAULT_FALSE_ACCEPT)
    bias = (
        answers.weights.bias
        + offset
        + (upper - calibration.weights.bias) / calibration.weights.score
    )
    return replace(answers, weights=replace(answers.weights, bias=bias))


def _fit(trials, rows, scores, terms, rate, bounds=(-np.inf, np.inf)):
    """The weights of `terms` that take most members' `scores` past 0, and a `rate` of impostors'.

    The weighted sum is kept within `bounds`.
    """
    terms = np.stack([np.broadcast_to(term, scores.shape) for term in terms], axis=-1)
    members, impostors = rows & trials.target, rows & ~trials.target
    natural = in_group(trials, lambda group: not group.test.door)
    worth = (np.where(trials.size == WHOLE_SITE, 2, 1) * np.where(natural, 4, 1))[members]
    worth = np.outer(worth / worth.sum(), LOOK_WEIGHTS).ravel()
    own, others = (
        (scores[kind].ravel(), terms[kind].reshape(-1, terms.shape[-1]).astype(float))
        for kind in (members, impostors)
    )
    weights, low, high = np.zeros(terms.shape[-1]), 0.0, 8.0
    for _ in range(9):  # bisection, on the log of an impostor's cost
        cost = np.exp((low + high) / 2) / impostors.sum()
        weights = _newton(weights, own, worth, others, cost)
        added = np.clip(terms[impostors] @ weights, *bounds)
        is_lax = ((scores[impostors] + added).max(axis=1) > 0).mean() > rate
        low, high = ((low + high) / 2, high) if is_lax else (low, (low + high) / 2)
    return weights.tolist()


def _newton(weights, own, worth, others, cost):
    """Minimise a convex loss: logistic for members, and for impostors exponential, then linear."""
    ridge = RIDGE * (np.arange(len(weights)) > 0) + 1e-8

    def margins(weights):
        members = (own[0] + own[1] @ weights) / MEMBER_SOFTNESS
        return members, (others[0] + others[1] @ weights) / IMPOSTOR_SOFTNESS

    def loss(weights):
        members, impostors = margins(weights)
        losses = np.exp(np.minimum(impostors, 1)) * np.maximum(impostors, 1)
        return worth @ np.logaddexp(0, -members) + cost * losses.sum() + ridge @ weights**2

    for _ in range(60):
        members, impostors = margins(weights)
        missed, passed = expit(-members), cost * np.exp(np.minimum(impostors, 1))
        by_member, by_impostor = own[1] / MEMBER_SOFTNESS, others[1] / IMPOSTOR_SOFTNESS
        slope = passed @ by_impostor - (worth * missed) @ by_member + 2 * ridge * weights
        curvature = (
            (by_member.T * (worth * missed * (1 - missed))) @ by_member
            + (by_impostor.T * passed) @ by_impostor
            + np.diag(2 * ridge)
        )
        step, before = np.linalg.solve(curvature, slope), loss(weights)
        while loss(weights - step) > before + 1e-9:
            step /= 2
        weights = weights - step
        if before - loss(weights) < 1e-6:
            break
    return weights
