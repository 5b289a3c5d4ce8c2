"""`engine`."""

from pathlib import Path

import click

from rtverify.cli.output import agreed, jobs_option, note, progress, say
from rtverify.errors import SiteError
from rtverify.store.home import Home

ENGINES = click.Choice(["gmm", "neural"], case_sensitive=False)
model_option = click.option(
    "--model",
    type=click.Path(path_type=Path),
    help="A file from `rtverify train`, or a WeSpeaker or 3D-Speaker ONNX model.",
)


@click.command()
@click.argument("name", required=False, type=ENGINES)
@model_option
@click.option("--rebuild", is_flag=True, help="Keep the model, and make every voiceprint again.")
@click.option("--yes", is_flag=True, help="Do not ask.")
@jobs_option
def engine(
    name: str | None, model: Path | None, rebuild: bool, yes: bool, jobs: int | None
) -> None:
    """Move the site to another engine or model, or show which it has.

    Voiceprints are made again from the stored recordings, all or nothing, while the daemon runs.
    It asks first if somebody would be left behind, or a tuning or a refinement lost.

    \b
    Examples:
      rtverify engine neural
      rtverify engine gmm --model mine.npz
    """
    if rebuild and (name or model):
        raise click.UsageError("give --rebuild or an engine, not both")
    from rtverify.site import health, switching
    from rtverify.site.making import Choice, choose_model
    from rtverify.site.site import Site
    from rtverify.site.upkeep import load_model
    from rtverify.store.store import Store

    def agree(expected: switching.Consequences) -> bool:
        if expected.left_behind:
            note(
                "The site has no recordings of these people that this model can use. They keep"
                f" their present one until they enrol again: {', '.join(expected.left_behind)}."
            )
        if expected.loses_tuning:
            note("The site's tuning does not carry over. Run rtverify tune again afterwards.")
        if expected.loses_refinement:
            note("The site's refinement does not carry over.")
        return yes or rebuild or not expected.any or agreed("Go on?")

    with Store(Home.find()) as store:
        if name or model or rebuild:
            if rebuild:
                key, present = load_model(store)
                choice = Choice(present, store.models.read(key))
            else:
                choice = choose_model(name, model)
            with progress() as report:
                if not switching.switch_model(store, choice, agree, jobs, report):
                    raise SiteError("nothing was changed: answer y, or add --yes")
    with Site() as site:
        backend = site.backend()
        say(f"The site's engine is {backend.model.engine.name}, with the model {backend.key[:16]}.")
        for remark in health.remarks(site):
            note(remark)
