#!/usr/bin/env python3
"""Print the table of methods in docs/measurements.md.

    methods.py CORPUS DEV

Each model is made by `rtverify train` from CORPUS/background, and so calibrated without DEV. Each
refinement starts from the shipped model. EERs are against strangers.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec
from devsets import SITES, enrol_site, show, voice_trials

from rtverify.evaluation.comparison import compare
from rtverify.evaluation.scores import read_scores
from rtverify.evaluation.scoring import score
from rtverify.evaluation.summary import summarise
from rtverify.training.discriminative import METHODS
from rtverify.training.refine import refine

TESTS = ("cross", "door", "one-mic")
MODELS = ("gmm", "gmm --components 32", "vq", "vq --distortion euclidean", "gaussian")


def scored(sites, dev, folder):
    found = {}
    for test in TESTS:
        lists = (
            (sites[test, s], [t for t in voice_trials(dev, test, s) if t.label != "insider"])
            for s in SITES
        )
        lines = [line for site, trials in lists for line in score(site, trials)]
        (folder / "scores").write_bytes(msgspec.json.Encoder().encode_lines(lines))
        found[test] = read_scores(folder / "scores")
    return found


def row(name, found, shipped):
    cells, summaries = [], [summarise(found[test]) for test in TESTS]
    for test, summary in zip(TESTS, summaries, strict=True):
        low, high = summary.intervals["eer"]
        change = compare(shipped[test], found[test])["eer"]
        mark = (" worse" if change.difference > 0 else " better") * change.significant
        cells.append(f"{100 * summary.eer:.1f} ({100 * low:.1f} to {100 * high:.1f}){mark}")
    for kind, decimals in (("false_accept", 2), ("false_reject", 0)):
        rates = [getattr(summary, kind) for summary in summaries]
        cells.append(
            f"{100 * sum(r.errors for r in rates) / sum(r.trials for r in rates):.{decimals}f}"
        )
    print(name, cells, file=sys.stderr, flush=True)
    return [name, *cells]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", type=Path)
    parser.add_argument("dev", type=Path)
    args = parser.parse_args()
    background = args.corpus / "background"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)

        def enrolled(name, model=None):
            return {
                (t, s): enrol_site(folder / f"{name}-{t}-{s}", args.dev, t, s, model)
                for t in TESTS
                for s in SITES
            }

        sites = enrolled("shipped")
        shipped = scored(sites, args.dev, folder)
        rows = [row("The shipped model", shipped, shipped)]
        for method in METHODS:
            kept = sum(refine(site, method).kept for site in sites.values())
            name = f"`refine --method {method}` (kept at {kept} of {len(sites)} sites)"
            rows.append(row(name, scored(sites, args.dev, folder), shipped))
            for site in sites.values():
                site.store.cache.drop_refinement()
        for options in MODELS:
            where = [
                "--noise",
                background / "noise",
                "--rooms",
                background / "rooms",
                "--cache",
                folder / "cache",
            ]
            command = [
                "train",
                background / "books",
                background / "commands",
                *where,
                "-o",
                folder / "m.npz",
            ]
            subprocess.run(
                [sys.executable, "-m", "rtverify", *command, "--model", *options.split()],
                check=True,
                capture_output=True,
            )
            sites = enrolled(options, folder / "m.npz")
            rows.append(row(f"`train --model {options}`", scored(sites, args.dev, folder), shipped))
    show(["EER, % (95% interval)", *TESTS, "Strangers accepted, %", "Members rejected, %"], *rows)


if __name__ == "__main__":
    main()
