#!/usr/bin/env python3
"""Print the accuracy tables of docs/measurements.md.

    accuracy.py CORPUS DEV [--network FILE] [--cache FOLDER]

DEV holds the dev tests. The door's own stopping rule is run over each trial's looks, under a
calibration that is fitted again without that trial's corpus. Answers have only one corpus to be
fitted to, so their table uses the shipped calibration.
"""

import argparse
import functools
import tempfile
from pathlib import Path

import numpy as np
from devsets import FITTED_CORPORA, HARSH, TESTS, VISITS, show
from fitting import fit_calibrations
from staging import Company, Stage, where
from visits import Enrolled, Learnt, in_group, visit_trials

from rtverify.site.making import choose_model
from rtverify.training.trajectories import WHOLE_SITE, Trials
from rtverify.verify.policy import Policy

NAMES = list(dict.fromkeys(test.name for test in TESTS))
VISIT_ROWS = {
    "Gujarati, as given": lambda test: not test.is_fitted and not test.door,
    "Gujarati, at harsh doors": lambda test: not test.is_fitted and test.door,
    "Arabic, as given": lambda test: test.is_fitted and not test.door,
    "Arabic, at made-up doors": lambda test: test.is_fitted and test.door,
}


def share(flags, decimals=1):
    return f"{100 * np.mean(flags):.{decimals}f}"


def held_out(stage, fits, tests):
    """The trials of `tests`, and whether each is accepted."""
    parts, accepted = [], []
    for test in tests:
        fitted = fits(test.corpus if test.corpus in FITTED_CORPORA else None)[test.band]
        parts.append(stage.trials([test]))
        accepted.append(parts[-1].decide(fitted, Policy())[0])
    return Trials.joined(parts), np.concatenate(accepted)


def worst_site(trials, accepted):
    """The share of impostors accepted in the worst test, size of site and company."""
    condition, accepted = trials.condition[~trials.target], accepted[~trials.target]
    return share(max(accepted[condition == one].mean() for one in np.unique(condition)), 2)


def error_rates(stage, fits):
    rows, impostors = [], []
    for name in NAMES:
        trials, accepted = held_out(stage, fits, [test for test in TESTS if test.name == name])
        impostors.append(accepted[~trials.target])
        alike = trials.target & where(trials, lambda _, company: company is Company.ALIKE)
        rejected = (
            share(~accepted[alike & (trials.size == size)], 0) for size in (WHOLE_SITE, 2, 1)
        )
        rows.append([name, share(impostors[-1], 2), worst_site(trials, accepted), *rejected])
    show(
        ["Test", "Impostors accepted", "At the worst site", "Rejected, whole", "two", "one"], *rows
    )
    harsh = [test for test in TESTS if test.name == HARSH]
    shipped = {band: model.calibration for band, model in stage.model.bands.items()}
    worst = worst_site(*held_out(stage, lambda _: shipped, harsh))
    print(f"The worst site at a harsh door, as shipped: {worst}%.")
    print(f"Pooled: {share(np.concatenate(impostors), 3)}% of {sum(map(len, impostors)):,}.\n")


def answers(stage):
    """The voice alone in whole visits, under the shipped calibration."""
    rows = []
    for name, is_one in VISIT_ROWS.items():
        parts, accepted = [], []
        for test in filter(is_one, VISITS):
            parts.append(visit_trials(stage, [test]))
            reading = parts[-1].read(stage.model.bands[test.band].calibration, Policy())
            accepted.append(reading.accepts.any(axis=1))
        trials, accepted = Trials.joined(parts), np.concatenate(accepted)
        cells = [share(accepted[~trials.target], 2), worst_site(trials, accepted)]
        for learnt in (Learnt.NONE, Learnt.SEVERAL):
            own = trials.target & in_group(
                trials, lambda g, k=learnt: g[1:] == (Enrolled.AS_GIVEN, k)
            )
            sizes = (WHOLE_SITE, 2, 1)
            cells.append(" / ".join(share(~accepted[own & (trials.size == n)], 0) for n in sizes))
        rows.append([name, *cells])
    show(["Visits", "Strangers accepted", "At the worst site", "Rejected", "After learning"], *rows)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", type=Path)
    parser.add_argument("dev", type=Path)
    parser.add_argument("--network", type=Path, help="CAM++, for the neural engine")
    parser.add_argument("--cache", type=Path, help="keep the trials here")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        model = choose_model(file=args.network).model
        stage = Stage(model, args.corpus, args.dev, args.cache or Path(scratch))
        fits = functools.cache(functools.partial(fit_calibrations, stage))
        error_rates(stage, fits)
        answers(stage)


if __name__ == "__main__":
    main()
