#!/usr/bin/env python3
"""Print the table of claims with no name in docs/measurements.md.

    anyone.py DEV [--network FILE] [--size N]

Each site is cut into households, to which everybody else is a stranger. Nothing is learnt.
"""

import argparse
import functools
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
from admissions import percent
from devsets import GUJARATI_SITES, SITES, enrolment, members, show

from rtverify import Site, Verifier, enroll, read_audio, read_clips
from rtverify.audio.steps import STEP, whole_steps
from rtverify.common.parallel import ordered_map
from rtverify.errors import EnrolmentError
from rtverify.evaluation.trials import read_trials
from rtverify.site.making import make_site
from rtverify.store.home import Home
from rtverify.training.trajectories import cut_into_sites
from rtverify.verify.search import Search

CONDITIONS = ("quiet", "door")


def admitted(site, names, trial):
    """Whom the visit lets in, if anybody. Each answer is followed by its own last moments."""
    prompts, limits = (trial.prompt, trial.second.prompt), site.settings.limits
    claimed = {name: site.claim(name, prompted=True, searched=len(names)) for name in names}
    search = Search({name: Verifier(voice, limits, *prompts) for name, voice in claimed.items()})
    for answers, path in enumerate((trial.path, trial.second.path), 1):
        samples = read_audio(path)
        for step in whole_steps(np.append(samples, np.tile(samples[-STEP:], 30))).reshape(-1, STEP):
            if decision := search.feed(step):
                return search.name if decision.accepted else None
            if search.leader.answers > answers:
                break
        else:
            break
    return None


def run(args, job):
    """Whether each member's visit got in by name and with none, and whether each stranger's did."""
    condition, site_name, names = job
    test = f"visits-{condition}"
    trials = list(read_trials(args.dev / test / f"{site_name}.txt"))
    own = {t.path: t for t in trials if t.label == "target" and t.speaker in names}
    others = {t.path: t for t in trials if t.label in ("target", "nontarget") and t.path not in own}
    with tempfile.TemporaryDirectory() as folder:
        make_site(Home.find(folder), file=args.network)
        with Site(folder) as site:
            for name in names:
                with suppress(EnrolmentError):
                    enroll(site, name, read_clips([enrolment(args.dev, test, name)]))
            names = [person.name for person in site.roster.people() if person.digits]
            return (
                [t.speaker in names and bool(admitted(site, [t.speaker], t)) for t in own.values()],
                [admitted(site, names, t) == t.speaker for t in own.values()],
                [bool(admitted(site, names, t)) for t in others.values()],
            )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("dev", type=Path)
    parser.add_argument("--network", type=Path, help="CAM++, for the neural engine")
    parser.add_argument("--size", type=int, default=4)
    args, rows = parser.parse_args(), []
    for condition in CONDITIONS:
        jobs = [
            (condition, site, names)
            for site in (*GUJARATI_SITES, *SITES)
            for names in cut_into_sites(members(args.dev, f"visits-{condition}", site), args.size)
        ]
        results = list(ordered_map(functools.partial(run, args), jobs))
        named, nameless, strangers = (np.concatenate(part) for part in zip(*results, strict=True))
        count = f"{strangers.sum()} of {len(strangers)}"
        rows.append([condition, percent(~named), percent(~nameless), count])
    show(["visits-", "Rejected by name", "With no name", "Strangers in"], *rows)


if __name__ == "__main__":
    main()
