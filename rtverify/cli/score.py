"""`score`."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from rtverify.cli.output import ERROR, jobs_option, note, progress

if TYPE_CHECKING:
    from rtverify.evaluation.trials import Trial
    from rtverify.site.site import Site

ERRORS_SHOWN = 10


data_option = click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder that paths are relative to, or a Kaldi data directory.",
)


def read(trials: Path, data: Path | None) -> "Iterator[Trial]":
    from rtverify.audio.corpus import kaldi_paths
    from rtverify.evaluation.trials import read_trials

    kaldi = kaldi_paths(data) if data and (data / "wav.scp").exists() else None
    return read_trials(trials, data, kaldi, note)


def _noting_namesakes(site: "Site", trials: "Iterable[Trial]") -> "Iterator[Trial]":
    """`trials`, with a note for each claimed recording that has somebody's name."""
    from rtverify.common.names import name_key

    names = {name_key(person.name) for person in site.roster.people()}
    for trial in trials:
        if trial.enrolment and name_key(trial.speaker) in names and Path(trial.enrolment).exists():
            names.remove(name_key(trial.speaker))
            note(
                f"{trial.speaker} is both a recording and somebody enrolled. The recording is"
                " claimed: rename it to claim the person."
            )
        yield trial


@click.command()
@click.argument("trials", type=click.Path(allow_dash=True, path_type=Path))
@data_option
@click.option("--trace/--no-trace", default=True, help="Give each trial's LLRs up to its decision.")
@jobs_option
def score(trials: Path, data: Path | None, trace: bool, jobs: int | None) -> None:
    """Run a list of trials, and print one JSON line for each.

    A trial is CLAIMED PATH [LABEL [PROMPT]], with PATH relative to the list. VoxCeleb, WeSpeaker
    and Kaldi lists work too. One that cannot be scored is a reject, and the exit code is then 2.

    \b
    Example:
      rtverify score trials.txt > scores.jsonl
    """
    from rtverify.evaluation import scoring
    from rtverify.site.site import Site

    failed, errors = 0, dict[str, None]()
    encode, write = msgspec.json.Encoder().encode, sys.stdout.buffer.write
    with Site() as site, progress() as report:
        listed = _noting_namesakes(site, read(trials, data))
        for line in scoring.score(site, listed, jobs, report):
            line.trace = line.trace if trace else None
            write(encode(line) + b"\n")
            if line.error:
                failed += 1
                if len(errors) < ERRORS_SHOWN:
                    errors[line.error] = None
    if failed:
        sys.stdout.flush()
        for error in errors:
            note(f"Error: {error}")
        note(f"Trials that could not be scored, and are rejects: {failed}.")
        sys.exit(ERROR)
