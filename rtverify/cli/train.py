"""`train`."""

import functools
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

import click
import platformdirs

from rtverify.cli.output import jobs_option, json_option, note, progress, say, say_json
from rtverify.errors import require_extra

F = TypeVar("F", bound=Callable[..., Any])
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
COMPONENTS = click.IntRange(2, 4096)
CEPSTRA = click.IntRange(6, 40)


def training_options(command: F) -> F:
    """What every command that trains from a corpus takes."""
    for option in (
        jobs_option,
        click.option(
            "--cache",
            type=click.Path(file_okay=False, path_type=Path),
            default=lambda: platformdirs.user_cache_path("rtverify"),
            help="Where features are kept between runs.  [default: the XDG cache folder]",
        ),
        click.option("--seed", type=click.IntRange(0), default=0, show_default=True),
        click.option("--rooms", type=FOLDER, help="Impulse responses to add, beside made-up ones."),
        click.option("--noise", type=FOLDER, help="Recorded noise to add, beside made-up noise."),
        click.option(
            "--model",
            "kind",
            type=click.Choice(["gmm", "vq", "gaussian"], case_sensitive=False),
            default="gmm",
            show_default=True,
        ),
    ):
        command = option(command)
    return command


@click.command()
@click.argument("corpus", nargs=-1, required=True, type=FOLDER)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    default="model.npz",
    show_default=True,
)
@training_options
@click.option("--components", type=COMPONENTS, default=256, show_default=True, help="Or codewords.")
@click.option(
    "--cepstra", type=CEPSTRA, default=20, show_default=True, help="Each has a delta too."
)
@click.option(
    "--factors",
    type=click.IntRange(1, 200),
    default=64,
    show_default=True,
    help="Session factors, for gmm.",
)
@click.option(
    "--distortion",
    type=click.Choice(["euclidean", "mahalanobis"], case_sensitive=False),
    default="mahalanobis",
    show_default=True,
    help="For vq.",
)
@click.option(
    "--iterations",
    type=click.IntRange(1, 1000),
    default=6,
    show_default=True,
    help="Passes of EM or k-means.",
)
@click.option(
    "--new-enhancer", is_flag=True, help="Train the noise filter too, in place of the shipped one."
)
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@json_option
def train(
    corpus: tuple[Path, ...],
    output: Path,
    noise: Path | None,
    rooms: Path | None,
    cache: Path,
    jobs: int | None,
    new_enhancer: bool,
    scheduler: str | None,
    as_json: bool,
    **recipe: Any,
) -> None:
    """Make a background model, cohort and calibration from speech.

    CORPUS has a folder for each speaker, or is a Kaldi data directory. If it is interrupted, run
    it again and it goes on from where it was.

    \b
    Example:
      rtverify train speech/ --noise noise/ -o mine.npz
      rtverify init --model mine.npz
    """
    from rtverify.common.parallel import ordered_map
    from rtverify.features.augmentation import Augmentation
    from rtverify.training.background import Recipe
    from rtverify.training.shards import Shards
    from rtverify.training.train import train_to_file

    augmentation = Augmentation.read(noise, rooms)
    with ExitStack() as stack:
        mapper = functools.partial(ordered_map, jobs=jobs)
        shards = Shards(mapper=mapper, report=stack.enter_context(progress()))
        if scheduler:
            require_extra("dask", "distributed")
            from rtverify.training.cluster import cluster

            shards.mapper = stack.enter_context(cluster(scheduler))
        try:
            done = train_to_file(
                corpus,
                output,
                Recipe(**recipe),
                augmentation,
                shards,
                cache,
                new_enhancer=new_enhancer,
            )
        finally:
            for problem in shards.skipped:
                note(f"Skipped: {problem}")
    if as_json:
        say_json(
            {
                "model": str(output),
                "speakers": done.speakers,
                "held_out": done.held_out,
                "skipped": done.skipped,
            }
        )
    elif done.held_out:
        say(
            f"Wrote {output}, from {done.speakers} speakers, of whom {done.held_out} were held"
            " out to calibrate it."
        )
    else:
        say(f"Wrote {output}, from {done.speakers} speakers.")
    if not done.held_out:
        note(
            "There were too few speakers to calibrate it, so a site made from it accepts nobody"
            " until it has 8 voices."
        )
