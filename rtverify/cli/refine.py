"""`refine`."""

import click

from rtverify.cli.output import jobs_option, json_option, note, progress, say, say_json, say_table
from rtverify.store.home import Home
from rtverify.store.store import Store


@click.command()
@click.option(
    "--method",
    type=click.Choice(["mmi", "mmi-gradient", "mce"], case_sensitive=False),
    default="mmi",
    show_default=True,
    help="MMI by growth transformation or by gradient ascent, or MCE by probabilistic descent.",
)
@click.option("--undo", is_flag=True, help="Go back to the voiceprints as enrolled.")
@jobs_option
@json_option
def refine(method: str, undo: bool, jobs: int | None, as_json: bool) -> None:
    """Train each member's models against the site's other voices.

    The result is kept only if error on held-out speech does not rise. Enrolling or removing anybody
    drops it.

    \b
    Examples:
      rtverify refine --method mce
      rtverify refine --undo
    """
    if undo:
        with Store(Home.find()) as store:
            refined = store.cache.undo_refinement()
        say("The voiceprints are as enrolled." if refined else "There was no refinement.")
        return
    from rtverify.evaluation.summary import percent
    from rtverify.site.site import Site
    from rtverify.training import refine as refining

    with Site() as site, progress() as report:
        found = refining.refine(site, method, jobs, report)
    if as_json:
        say_json(found)
        return
    rows = [
        (f"{t.step:g}" if t.step else "as enrolled", percent(t.eer), percent(t.smoothed))
        for t in found.tried
    ]
    if not found.on_learnt:
        note(
            "Held-out speech is from enrolments. It is a better guide once doors have learnt some."
        )
    say_table(("Step", "Held-out EER", "Smoothed error"), rows)
    say(
        f"Kept step {found.after.step:g}."
        if found.kept
        else "Held-out error rose, so nothing was changed."
    )
