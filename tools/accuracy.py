#!/usr/bin/env python3
"""Print the accuracy tables of docs/measurements.md.

    accuracy.py DEV [--model FILE] [--save FOLDER]

DEV holds the six dev tests. The first and last tables enrol real sites and run `score`. The others
run the same stopping rule over trajectories, with the members cut into smaller sites and with the
calibration fitted again without the speakers or the corpus that it is tried on.
"""

import argparse
import tempfile
from pathlib import Path

import msgspec
import numpy as np
from devsets import CORPORA, SITES, TESTS, enrol_site, show, trajectories, voice_trials
from make_models import FITS

from rtverify.audio import RATE
from rtverify.audio.files import read_audio
from rtverify.evaluation.scores import read_scores
from rtverify.evaluation.scoring import score
from rtverify.evaluation.summary import summarise
from rtverify.evaluation.trials import read_trials
from rtverify.training.calibrate import fit_calibration
from rtverify.verify.looks import LookSchedule
from rtverify.verify.pipeline import FeaturePipeline
from rtverify.verify.policy import Policy

PROMPTED = ("digits", "digits-door")


def share(wrong, decimals=1):
    return f"{100 * np.mean(wrong):.{decimals}f}"


def whole_sites(sites, dev, folder):
    summaries = []
    for test in (*TESTS, "all"):
        path = folder / f"{test}.jsonl"
        if test == "all":
            path.write_bytes(b"".join((folder / f"{t}.jsonl").read_bytes() for t in TESTS))
        else:
            lines = [
                line for s in SITES for line in score(sites[test, s], voice_trials(dev, test, s))
            ]
            path.write_bytes(msgspec.json.Encoder().encode_lines(lines))
        summaries.append(summarise(read_scores(path)))
    strangers, insiders = (
        [s.by_label[kind] for s in summaries] for kind in ("nontarget", "insider")
    )
    show(
        ["", *TESTS, "all"],
        ["EER against strangers, %", *(f"{100 * s.eer:.1f}" for s in strangers)],
        ["Members rejected, %", *(f"{100 * s.false_reject.rate:.1f}" for s in summaries)],
        ["Strangers accepted, %", *(f"{100 * s.false_accept.rate:.2f}" for s in strangers)],
        ["Insiders accepted, %", *(f"{100 * s.false_accept.rate:.2f}" for s in insiders)],
        [
            "Mean seconds to accept",
            *(f"{s.time_to_accept.mean:.2f}" if s.time_to_accept else "" for s in summaries),
        ],
    )
    low, high = strangers[-1].false_accept.by_speaker
    print(f"Strangers accepted, 95% interval by speaker: {100 * low:.2f} to {100 * high:.2f}%.\n")


def by_size(trials, accepted, title):
    rows = []
    for kind, among, wrong, decimals in (
        ("Impostors accepted", ~trials.target, accepted, 2),
        ("Members rejected", trials.target, ~accepted, 1),
    ):
        for size in (0, 5, 2, 1):
            here = among & (trials.size == size)
            cells = [share(wrong[here & (trials.group == g)], decimals) for g in range(len(TESTS))]
            rows.append(
                [f"{kind}, {size or 'all'} to a site, %", *cells, share(wrong[here], decimals)]
            )
    show([title, *TESTS, "all"], *rows)


def held_out(trials, folds, fit):
    accepted = np.zeros(len(trials.target), bool)
    for held in folds:
        accepted[held] = trials[held].decide(fit_calibration(trials[~held], **fit), Policy())[0]
    return accepted


def fixed_length(trials, calibration):
    """How much speech a test of one length needs for the same two error rates, on `same`."""
    same = trials[(trials.group == 0) & (trials.size == 0)]
    accepted, at = same.decide(calibration, Policy())
    seconds = same.looks.evidence.speech_seconds
    taken, llr = seconds[np.arange(len(at)), at], same.llr(calibration)
    false_accepts, false_rejects = (accepted & ~same.target).sum(), (~accepted & same.target).sum()
    needed = f"more than all of it ({seconds[:, -1].mean():.2f} s)"
    for length in np.arange(0.5, 5.01, 0.25):
        look = np.maximum((seconds <= length).sum(axis=1) - 1, 0)
        final = llr[np.arange(len(look)), look]
        threshold = np.sort(final[~same.target])[-1 - false_accepts]
        if (final[same.target] <= threshold).sum() <= false_rejects:
            needed = f"{seconds[np.arange(len(look)), look].mean():.2f} s"
            break
    print(
        f"Speech taken on `same`: accepts {taken[accepted].mean():.2f} s, rejects"
        f" {taken[~accepted].mean():.2f} s. A fixed length needs {needed}.\n"
    )


def end_of_speech(path):
    """The last 10 ms that is within 30 dB of the loudest."""
    samples = read_audio(path)
    power = np.square(samples[: len(samples) // 160 * 160]).reshape(-1, 160).mean(axis=1)
    return (np.flatnonzero(power > power.max() / 1000)[-1] + 1) * 160 / RATE


def check_alone(site, trial):
    """Whether the prompt check passes at any point, whatever the voice."""
    model, voiceprint, _ = site.claim(trial.speaker, prompted=True)
    pipeline = FeaturePipeline.of(model, read_audio(trial.path))
    looks = LookSchedule(pipeline, voiceprint, site.settings.limits, trial.prompt).due(ended=True)
    return any(look.cleared for look in looks)


def prompts(sites, dev):
    columns = []
    for test in PROMPTED:
        lines, alone, delays = [], [], []
        for name in SITES:
            site = sites[test, name]
            trials = [
                t
                for t in read_trials(dev / test / f"{name}.txt")
                if t.label not in ("nontarget", "insider")
            ]
            targets = [t for t in trials if t.label == "target"]
            for at, t in enumerate(targets):
                unsaid = sorted(set("0123456789") - set(t.prompt))[at % 5]
                trials.append(
                    t._replace(
                        label="left-out", prompt=t.prompt[: at % 6] + unsaid + t.prompt[at % 6 :]
                    )
                )
            found = list(score(site, trials))
            lines += found
            alone += [check_alone(site, t) for t in targets]
            delays += [
                line.decided_at - end_of_speech(t.path)
                for t, line in zip(trials, found, strict=True)
                if line.decision == "accept" and test == "digits"
            ]
        cells = [
            share([line.decision == "accept" for line in lines if line.label == label])
            for label in ("target", "replay", "near-miss", "left-out")
        ]
        columns.append([share(alone), *cells, f"{1000 * np.median(delays):.0f}" if delays else ""])
    names = (
        "Right prompts that pass the digit check alone, %",
        "Members accepted, %",
        "Replays accepted, %",
        "Near misses accepted, %",
        "Accepted with a digit left out, %",
        "Median ms from the last digit to an accept",
    )
    show(["", *PROMPTED], *zip(names, *columns, strict=True))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("dev", type=Path)
    parser.add_argument("--model", type=Path, help="as for rtverify init")
    parser.add_argument("--save", type=Path, help="keep the sites and their scores here")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.save or Path(scratch)
        sites = {
            (t, s): enrol_site(folder / f"{t}-{s}", args.dev, t, s, args.model)
            for t in TESTS
            for s in SITES
        }
        whole_sites(sites, args.dev, folder)
        prompts(sites, args.dev)
        model = sites[TESTS[0], SITES[0]].model
    trials, fit = trajectories(model, args.dev), FITS[model.engine.name]
    by_size(trials, trials.decide(model.calibration, Policy())[0], "Shipped calibration")
    fixed_length(trials, model.calibration)
    long = trajectories(model, args.dev, long=True)
    by_size(long, long.decide(model.calibration, Policy())[0], "Attempts twice as long")
    halves = [np.char.startswith(trials.speaker, site) for site in SITES]
    by_size(trials, held_out(trials, halves, fit), "Fitted without these members")
    corpora = [np.isin(trials.group, groups) for groups in CORPORA.values()]
    by_size(trials, held_out(trials, corpora, fit), "Fitted without this corpus")


if __name__ == "__main__":
    main()
