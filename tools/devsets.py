"""The six dev tests, as the corpus's make_dev_sets.sh writes them."""

import functools
import itertools
from pathlib import Path

import numpy as np

from rtverify.audio.files import read_audio
from rtverify.common.parallel import ordered_map
from rtverify.enrolment.clips import read_clips
from rtverify.enrolment.enrol import enroll
from rtverify.evaluation.trials import read_trials
from rtverify.site.making import make_site
from rtverify.site.site import Site
from rtverify.store.home import Home
from rtverify.training.train import voice_of
from rtverify.training.trajectories import Trials, Utterance, try_sites

TESTS = ("same", "cross", "door", "one-mic", "digits", "digits-door")
CORPORA = {"books": (0, 1, 2), "one-mic": (3,), "digits": (4, 5)}
SITES = ("site-a", "site-b")
VOICE_LABELS = ("target", "nontarget", "insider")


def voice_trials(dev, test, site):
    """The trials that test the voice, without their prompts."""
    trials = read_trials(dev / test / f"{site}.txt")
    return [trial._replace(prompt=None) for trial in trials if trial.label in VOICE_LABELS]


def enrolment(dev, test, name):
    folder = dev / test / "enroll" / name
    return folder if folder.is_dir() else folder.with_name(f"{name}.wav")


def speaker_of(file):
    return Path(file).stem.rpartition("-")[0]


def doubled(attempts):
    """Each speaker's attempts joined two by two: somebody who talks on until the limit."""
    for _, theirs in itertools.groupby(attempts, lambda attempt: attempt.speaker):
        for a, b in zip(theirs, theirs, strict=False):
            yield a._replace(read=lambda a=a, b=b: np.concatenate([a.read(), b.read()]))


def trajectories(model, dev, long=False):
    """Every test at sites of each size. A trial's group is its test; its speaker, SITE/NAME."""
    rows = []
    for (group, test), site in itertools.product(enumerate(TESTS), SITES):
        trials = voice_trials(dev, test, site)
        names = sorted({trial.speaker for trial in trials})

        def voice(name, test=test):
            return voice_of(model, read_clips([enrolment(dev, test, name)]))

        voices = dict(zip(names, ordered_map(voice, names), strict=True))
        attempts = [
            Utterance(
                functools.partial(read_audio, path), speaker_of(path), [t.speaker for t in claims]
            )
            for path, claims in itertools.groupby(trials, lambda trial: trial.path)
        ]
        found = try_sites(model, voices, list(doubled(attempts)) if long else attempts, group)
        rows += [row._replace(speaker=f"{site}/{row.speaker}") for row in found]
    return Trials.of(rows)


def enrol_site(folder, dev, test, site, model=None):
    make_site(Home.find(folder), file=model)
    opened = Site(folder)
    for name in sorted({trial.speaker for trial in voice_trials(dev, test, site)}):
        enroll(opened, name, read_clips([enrolment(dev, test, name)]))
    return opened


def show(header, *rows):
    """As a Markdown table."""
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)
