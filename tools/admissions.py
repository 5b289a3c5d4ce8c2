#!/usr/bin/env python3
"""Print the tables of whole visits in docs/measurements.md.

    admissions.py DEV [--network FILE] [--size N] [--no-learning]

Each site is enrolled as `enroll` would, and its visits are run as `score --learn` would.
"""

import argparse
import functools
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
from devsets import GUJARATI_SITES, SITES, enrolment, members, show

from rtverify.audio import RATE
from rtverify.audio.files import read_audio
from rtverify.common.parallel import ordered_map
from rtverify.enrolment.clips import read_clips
from rtverify.enrolment.enrol import enroll
from rtverify.errors import EnrolmentError
from rtverify.evaluation.scoring import score, score_and_learn
from rtverify.evaluation.trials import read_trials
from rtverify.site.making import make_site
from rtverify.site.site import Site
from rtverify.store.home import Home
from rtverify.store.recordings import Origin
from rtverify.training.trajectories import WHOLE_SITE, cut_into_sites
from rtverify.verify.challenge import DIGITS, new_prompt

CONDITIONS = ("quiet", "door", "moved", "phone", "chatter", "lobby")
AT_THE_DOOR = ("door", "chatter", "lobby")
OTHER_LABELS = ("replay", "near-miss", "handover", "spliced")


def nearly(prompt, random):
    """With one digit wrong, or now and then two swapped."""
    digits, at = list(prompt), random.integers(len(prompt) - 1)
    if random.random() < 0.75:
        digits[at + random.integers(2)] = random.choice(sorted(set(DIGITS) - set(prompt)))
    else:
        digits[at], digits[at + 1] = digits[at + 1], digits[at]
    return "".join(digits)


def with_wrong_digits(trials):
    """Each member's visit again at the end, against prompts that it nearly says, and others."""
    random, added = np.random.default_rng(0), []
    for trial in (trial for trial in trials if trial.label == "target"):
        for label, wrong in (("near-miss", nearly), ("replay", lambda *_: new_prompt())):
            second = trial.second._replace(prompt=wrong(trial.second.prompt, random))
            added.append(
                trial._replace(label=label, prompt=wrong(trial.prompt, random), second=second)
            )
    return trials + added


def run(args, job):
    """The lines of one site. A member who is refused enrolment is rejected each time."""
    condition, site_name, names = job
    test, origin = f"visits-{condition}", Origin("door", "front")
    trials = [t for t in read_trials(args.dev / test / f"{site_name}.txt") if t.speaker in names]
    if args.size:  # the rest of the corpus's site are strangers to this one
        theirs = {t.path for t in trials if t.label == "target"}
        trials = [
            t if t.path in theirs or t.label != "insider" else t._replace(label="nontarget")
            for t in trials
        ]
    trials = [trial for trial in trials if trial.label != "insider"]
    with tempfile.TemporaryDirectory() as folder:
        make_site(Home.find(folder), file=args.network)
        with Site(folder) as site:
            for name in names:
                with suppress(EnrolmentError):
                    clips = read_clips([enrolment(args.dev, test, name)])
                    enroll(
                        site, name, clips, origin=origin if condition in AT_THE_DOOR else Origin()
                    )
            trials = trials if args.size else with_wrong_digits(trials)
            lines = score(site, trials, 1) if args.no_learning else score_and_learn(site, trials)
            return list(lines)


def accepted(lines, label):
    return np.array([line.decision == "accept" for line in lines if line.label == label])


def percent(flags, decimals=1):
    return f"{100 * flags.mean():.{decimals}f}" if len(flags) else ""


def row(condition, sites):
    """`sites` has the lines of each, by the name of its list."""
    lines = [line for _, some in sites for line in some]
    rejected = (
        percent(~accepted([x for name, some in sites if name in half for x in some], "target"))
        for half in (SITES + GUJARATI_SITES, GUJARATI_SITES)
    )
    first = [x.decision == "accept" and x.answers == 1 for x in lines if x.label == "target"]
    worst = max(
        (
            accepted([x for n, some in sites if n == name for x in some], "nontarget")
            for name, _ in sites
        ),
        key=np.mean,
    )
    strangers = (percent(flags, 2) for flags in (accepted(lines, "nontarget"), worst))
    others = (percent(accepted(lines, label)) for label in OTHER_LABELS)
    return [condition, *rejected, percent(np.array(first), 0), *strangers, *others]


def lateness(dev, lines):
    """From the end of each first answer's last digit, as it is in quiet, to its accept."""
    found = []
    for line in lines:
        if line.label == "target" and line.decision == "accept" and line.answers == 1:
            samples = read_audio(dev / "visits-quiet" / line.file)
            levels = samples[: len(samples) // 160 * 160].reshape(-1, 160).std(axis=1)
            found.append(
                line.decided_at - (np.flatnonzero(levels > levels.max() / 30)[-1] + 1) * 160 / RATE
            )
    return found


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("dev", type=Path)
    parser.add_argument("--network", type=Path, help="CAM++, for the neural engine")
    parser.add_argument("--size", type=int, default=WHOLE_SITE, help="cut the sites into these")
    parser.add_argument("--no-learning", action="store_true")
    args, rows = parser.parse_args(), []
    for condition in CONDITIONS:
        jobs = [
            (condition, site, names)
            for site in (*GUJARATI_SITES, *SITES)
            for names in cut_into_sites(members(args.dev, f"visits-{condition}", site), args.size)
        ]
        results = ordered_map(functools.partial(run, args), jobs)
        sites = [(site, lines) for (_, site, _), lines in zip(jobs, results, strict=True)]
        rows.append(row(condition, sites))
        if condition == "door":
            late = np.median(lateness(args.dev, [line for _, some in sites for line in some]))
    headings = (
        "Rejected",
        "At c and d",
        "In on the first answer",
        "Strangers",
        "At the worst site",
    )
    show(["visits-", *headings, *OTHER_LABELS], *rows)
    print(f"At door, the median accept comes {1000 * late:.0f} ms after the last digit.")


if __name__ == "__main__":
    main()
