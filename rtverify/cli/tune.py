"""`tune`."""

from pathlib import Path

import click
import msgspec

from rtverify.cli.output import (
    agreed,
    jobs_option,
    json_option,
    note,
    progress,
    say,
    say_json,
    say_table,
)
from rtverify.cli.score import data_option, read
from rtverify.store.home import Home
from rtverify.store.roster import Roster


@click.command()
@click.argument("trials", required=False, type=click.Path(path_type=Path))
@data_option
@click.option("--yes", is_flag=True, help="Keep the result without asking.")
@click.option("--undo", is_flag=True, help="Go back to the model's own calibration.")
@jobs_option
@json_option
def tune(
    trials: Path | None, data: Path | None, yes: bool, undo: bool, jobs: int | None, as_json: bool
) -> None:
    """Fit the calibration and thresholds to the site's own trials.

    TRIALS is a labelled list, as for `score`. Use impostors who are not enrolled, and speech that
    was not used to enrol. It shows the effect, then asks.

    \b
    Example:
      rtverify tune trials.txt
    """
    if undo:
        _store(None)
        say("The site uses the model's own calibration.")
        return
    if trials is None:
        raise click.UsageError("give a list of TRIALS, or --undo")
    from rtverify.evaluation.summary import percent
    from rtverify.site.site import Site
    from rtverify.training import tune as tuning

    with Site() as site, progress() as report:
        heard = tuning.hear_trials(site, read(trials, data), jobs, report)
        found = tuning.tune(heard, site.model.calibration, site.calibration, site.settings)
    if as_json:
        say_json(found)
    else:
        columns = [
            [
                f"{percent(r.rate or 0)} ({r.errors} of {r.trials})"
                for r in (o.false_accept, o.false_reject)
            ]
            + [
                "" if s is None else f"{s:.2f} s"
                for s in (o.seconds_to_accept, o.seconds_to_reject)
            ]
            for o in (found.now, found.tuned)
        ]
        names = ("False accepts", "False rejects", "Time to accept", "Time to reject")
        say_table(
            ("", "Now", f"Tuned ({found.folds} folds by speaker)"),
            list(zip(names, *columns, strict=True)),
        )
    if not found.supported:
        note(
            "There are too few impostor trials to support the rate asked for: it takes"
            f" {found.needed}."
            " So the threshold may rise, and will not fall."
        )
    if yes or agreed("Use the tuned calibration?"):
        _store(msgspec.json.encode(found.calibration).decode())
        note(
            "The site uses it from now on, and after later enrolments. rtverify tune"
            " --undo goes back."
        )
    else:
        note("Nothing was changed. Add --yes to keep it.")


def _store(calibration: str | None) -> None:
    with Roster(Home.find()) as roster:
        roster.set_tuning(calibration)
