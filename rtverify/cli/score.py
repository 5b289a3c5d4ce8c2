"""`score`."""

import sys
from pathlib import Path

import click
import msgspec

from rtverify.cli.output import ERROR, jobs_option, note, progress

ERRORS_SHOWN = 10


data_option = click.option(
    "--data",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder that paths are relative to, or a Kaldi data directory.",
)


door_option = click.option(
    "--door", help="Judge as this door would: with what it has learnt, for those who may use it."
)


@click.command()
@click.argument("trials", type=click.Path(allow_dash=True, path_type=Path))
@data_option
@door_option
@click.option(
    "--learn", is_flag=True, help="Learn from each accept in turn, on a copy of the site."
)
@click.option("--trace/--no-trace", default=True, help="Give each trial's LLRs up to its decision.")
@jobs_option
def score(
    trials: Path, data: Path | None, door: str | None, learn: bool, trace: bool, jobs: int | None
) -> None:
    """Run a list of trials, and print one JSON line for each.

    A trial is CLAIMED PATH [LABEL [PROMPT [PATH PROMPT]]], with PATH relative to the list. The
    second answer is heard if the door would ask for it. VoxCeleb, WeSpeaker and Kaldi lists work
    too. One that cannot be scored is a reject, and the exit code is then 2.

    \b
    Example:
      rtverify score trials.txt > scores.jsonl
    """
    from rtverify.evaluation import scoring
    from rtverify.evaluation.claimed import noting_namesakes
    from rtverify.evaluation.trials import read_list
    from rtverify.site.site import Site

    failed, errors = 0, dict[str, None]()
    encode, write = msgspec.json.Encoder().encode, sys.stdout.buffer.write
    with Site() as site, progress() as report:
        door = door and site.settings.door(door)
        listed = noting_namesakes(site, read_list(trials, data, note), note)
        if not learn:
            lines = scoring.score(site, listed, jobs, report, door)
        else:
            if not site.learns:
                note("This site learns nothing, since keep_audio or learn is off in its settings.")
            lines = scoring.score_and_learn(site, listed, report, door)
        for line in lines:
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
