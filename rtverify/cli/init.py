"""`init`."""

from pathlib import Path

import click

from rtverify.cli.engine import ENGINES, model_option
from rtverify.cli.output import note, say


@click.command()
@click.option("--engine", type=ENGINES, help="[default: gmm]")
@model_option
def init(engine: str | None, model: Path | None) -> None:
    """Make a site with a chosen engine or model.

    Without this, the first `enroll` makes a gmm site. The neural engine downloads its model once.

    \b
    Examples:
      rtverify init --engine neural
      rtverify init --model mine.npz
    """
    from rtverify.site.health import remarks
    from rtverify.site.making import make_site
    from rtverify.site.site import Site
    from rtverify.store.home import Home

    make_site(Home.find(), engine, model)
    with Site() as site:
        say(f"Made a {site.model.engine.name} site in {site.home.root}.")
        for remark in remarks(site):
            note(remark)
