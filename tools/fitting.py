"""A model's calibrations, fitted to the staged dev tests."""

from devsets import TESTS, VISITS
from fitting_answers import fit_answers
from msgspec.structs import replace
from staging import Company, where
from visits import Enrolled, in_group, visit_trials

from rtverify.training import calibrate
from rtverify.training.trajectories import WHOLE_SITE
from rtverify.verify.model import Band

SHAPES = {
    "gmm": {
        "mean_taken_off": 1.1,
        "power": 0.95,
        "drowned_caution": 6.0,
        "most_likenesses": (0.55, 0.7),
    },
    "neural": {
        "mean_taken_off": 0.4,
        "power": 0.5,
        "trust": 0.0,
        "peer_counts": (4.0, 6.5),
        "unseen_scores": (0.7, 1.3),
        "least_caution": 1.0,
    },
}
"""How each engine's calibration is shaped."""

TELEPHONE_MARGINS = {"gmm": 0.5, "neural": 0.25}
"""In impostors' standard deviations, for how few tests that band's thresholds are fitted to."""


def fit_calibrations(stage, without=None):
    """For each band, with the corpus named `without` left out.

    The telephone band has too few tests to fit every number, so it keeps the wide band's shape.
    """

    def is_used(test):
        return test.is_fitted and test.corpus != without

    def used(band):
        trials = stage.trials([test for test in TESTS if is_used(test) and test.band is band])
        return trials[
            where(trials, lambda t, c: c is not Company.OUTSIDERS or t.outsiders.is_fitted)
        ]

    def are_alike(trials):
        one_place = where(
            trials, lambda test, company: test.is_one_place and company is Company.ALIKE
        )
        return one_place & (trials.size == WHOLE_SITE)

    trials = used(Band.WIDE)
    natural = where(trials, lambda test, _: not test.door)
    wide = calibrate.fit_calibration(
        trials, are_alike(trials), natural, **SHAPES[stage.model.engine.name]
    )
    trials = used(Band.TELEPHONE)
    telephone = calibrate.adapt_calibration(trials, wide, threshold_margin=0.0)
    margin = TELEPHONE_MARGINS[stage.model.engine.name] * telephone.weights.score
    uppers = [upper + margin for upper in calibrate.fit_uppers(trials, telephone)]
    return {Band.WIDE: wide, Band.TELEPHONE: calibrate.with_uppers(telephone, uppers)}


def with_answers(stage, calibrations):
    """Only one fitted corpus has prompts, so all that bears on answers is fitted to that."""
    visits = visit_trials(stage, [test for test in VISITS if test.is_fitted])
    visits = visits[in_group(visits, lambda group: group.enrolled is not Enrolled.WITH_OUTSIDERS)]
    answers = fit_answers(visits, calibrations)
    fitted = {band: replace(calibrations[band], answers=answers[band]) for band in Band}
    tests = [test for test in VISITS if test.is_fitted and not test.door and test.band is Band.WIDE]
    margin = calibrate.fit_part_margin(stage.trials(tests, prompted=True), fitted[Band.WIDE])
    return {band: replace(calibration, part_margin=margin) for band, calibration in fitted.items()}
