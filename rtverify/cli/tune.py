"""`tune`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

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
from rtverify.cli.score import data_option
from rtverify.store.home import Home
from rtverify.store.store import Store

if TYPE_CHECKING:
    from rtverify.training.tune import Outcome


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
        with Store(Home.find()) as store:
            store.models.set_tuning(store.models.current, None)
        say("The site uses the model's own calibration.")
        return
    if trials is None:
        raise click.UsageError("give a list of TRIALS, or --undo")
    from rtverify.evaluation.trials import read_list
    from rtverify.site.site import Site
    from rtverify.training import tune as tuning

    with Site() as site:
        backend = site.backend()
        with progress() as report:
            heard = tuning.hear_trials(site, backend, read_list(trials, data, note), jobs, report)
        if heard.other_band:
            note(
                f"Most trials are in the {heard.band} band, so that is tuned. The other"
                f" {heard.other_band} are left out: tune again with those alone."
            )
        found = tuning.tune(heard, backend.calibrations[heard.band], site.settings)
        if as_json:
            say_json(found)
        else:
            names = ("False accepts", "False rejects", "Time to accept", "Time to reject")
            rows = zip(names, _column(found.now), _column(found.tuned), strict=True)
            say_table(("", "Now", f"Tuned ({found.folds} folds by speaker)"), list(rows))
        if not found.supported:
            note(
                "There are too few impostor trials to support the rate asked for: it takes"
                f" {found.needed}. So the threshold may rise, and will not fall."
            )
        if yes or agreed("Use the tuned calibration?"):
            backend.calibrations[heard.band] = found.calibration
            note("The site uses it from now on, until rtverify tune --undo.")
        else:
            note("Nothing was changed. Add --yes to keep it.")


def _column(outcome: "Outcome") -> list[str]:
    from rtverify.evaluation.summary import percent

    rates = (outcome.false_accept, outcome.false_reject)
    times = (outcome.seconds_to_accept, outcome.seconds_to_reject)
    return [
        *(f"{percent(rate.rate or 0)} ({rate.errors} of {rate.trials})" for rate in rates),
        *("" if seconds is None else f"{seconds:.2f} s" for seconds in times),
    ]
