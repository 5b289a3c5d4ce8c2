#!/usr/bin/env python3
"""How often enrolment takes speech for two voices: one person's, and half each of two people's.

two_voices.py DEV [--network FILE]
"""

import argparse
import functools
from pathlib import Path

import numpy as np
from devsets import show

from rtverify.common.parallel import ordered_map
from rtverify.enrolment.clips import read_clips
from rtverify.enrolment.takes import check_takes
from rtverify.enrolment.whose import check_one_voice
from rtverify.errors import EnrolmentError
from rtverify.site.making import choose_model
from rtverify.verify.speech import Clip, analyse

TESTS = ("same", "door", "lobby", "one-mic", "calls", "visits-quiet", "visits-door", "visits-lobby")


def half_each(first, second):
    """One recording in which the second takes over; or else the digits from 5 on in their voice."""
    if first[0].digit is not None:
        return [c for c in first if c.digit < 5] + [c for c in second if c.digit >= 5]
    start, end = np.array_split(first[0].samples, 2)[0], np.array_split(second[0].samples, 2)[1]
    return [Clip(np.concatenate([start, end * start.std() / end.std()]))]


def is_refused(model, paths):
    people = [list(read_clips([path])) for path in paths]
    (analysis,) = analyse(model, half_each(*people) if len(people) > 1 else people[0])
    heard, speech = model.bands[analysis.band], analysis.speech[analysis.band]
    try:
        check_one_voice(heard.engine, speech.segments, talk_files=1)
        if len(people) == 1:
            check_takes(speech.takes, heard.parameters.prompt)
    except EnrolmentError:
        return True
    return False


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("dev", type=Path)
    parser.add_argument("--network", type=Path, help="CAM++, for the neural engine")
    args = parser.parse_args()
    job = functools.partial(is_refused, choose_model(file=args.network).model)
    rows = []
    for test in TESTS:
        paths = sorted((args.dev / test / "enroll").iterdir())
        kinds = (list(zip(paths)), list(zip(paths[::2], paths[1::2], strict=False)))
        rows.append([test, *(f"{sum(ordered_map(job, kind))} of {len(kind)}" for kind in kinds)])
    show(["Refused", "One person", "Two people"], *rows)


if __name__ == "__main__":
    main()
