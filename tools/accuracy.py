#!/usr/bin/env python3
"""Print the accuracy tables of docs/measurements.md.

    accuracy.py CORPUS DEV [--network FILE] [--cache FOLDER]

DEV holds the dev tests. The door's own stopping rule is run over each trial's looks, under a
calibration that is fitted again without that trial's corpus. The table of prompts enrols real sites
under the shipped calibration, and runs `score`.
"""

import argparse
import functools
import tempfile
from pathlib import Path

import numpy as np
from devsets import FITTED_CORPORA, HARSH, SITES, TESTS, enrol_site, show
from fitting import fit_calibrations
from msgspec.structs import replace
from staging import Company, Stage, where

from rtverify.evaluation.scoring import score
from rtverify.evaluation.trials import read_trials
from rtverify.site.making import choose_model
from rtverify.training.trajectories import WHOLE_SITE, Trials
from rtverify.verify.policy import Policy

NAMES = list(dict.fromkeys(test.name for test in TESTS))


def share(flags, decimals=1):
    return f"{100 * np.mean(flags):.{decimals}f}"


def held_out(stage, fits, tests, prompted=False, **changes):
    """The trials of `tests`, and whether each is accepted."""
    parts, accepted = [], []
    for test in tests:
        fitted = fits(test.corpus if test.corpus in FITTED_CORPORA else None)[test.band]
        parts.append(stage.trials([test], prompted))
        accepted.append(parts[-1].decide(replace(fitted, **changes), Policy())[0])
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


def handovers(stage, fits):
    rows = []
    for name in (name for name in NAMES if name.startswith("visits")):
        tests = [test for test in TESTS if test.name == name]
        trials, accepted = held_out(stage, fits, tests, prompted=True)
        _, unchecked = held_out(stage, fits, tests, prompted=True, part_margin=-1e3)
        whole = (trials.size == WHOLE_SITE) & where(trials, lambda _, c: c is Company.ALIKE)
        own, handed = whole & trials.target, whole & ~trials.target
        cells = (unchecked[handed], accepted[handed], (unchecked & ~accepted)[own], ~accepted[own])
        rows.append([name, *map(share, cells)])
    show(["Test", "Handovers, unchecked", "Accepted", "Members lost to it", "Rejected"], *rows)


def prompts(dev, network, folder):
    labels, columns = ("target", "replay", "near-miss", "left-out"), []
    for test in ("digits", "digits-door"):
        lines = []
        for name in SITES:
            trials = [t for t in read_trials(dev / test / f"{name}.txt") if t.label in labels]
            for at, trial in enumerate([t for t in trials if t.label == "target"]):
                unsaid = sorted(set("0123456789") - set(trial.prompt))[at % 5]
                longer = trial.prompt[: at % 6] + unsaid + trial.prompt[at % 6 :]
                trials.append(trial._replace(label="left-out", prompt=longer))
            with enrol_site(folder / f"{test}-{name}", dev, test, name, network) as site:
                lines += score(site, trials)
        accepted = ([x.decision == "accept" for x in lines if x.label == label] for label in labels)
        columns.append(list(map(share, accepted)))
    show(["Accepted", "digits", "digits-door"], *zip(labels, *columns, strict=True))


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
        handovers(stage, fits)
        prompts(args.dev, args.network, Path(scratch))


if __name__ == "__main__":
    main()
