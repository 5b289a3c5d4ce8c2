"""`crossval` and `sweep`."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from rtverify.cli.output import json_option, note, progress, say, say_json, say_table
from rtverify.cli.train import CEPSTRA, COMPONENTS, FOLDER, training_options
from rtverify.errors import require_extra

if TYPE_CHECKING:
    from rtverify.training.study import Study

AXES = {
    "components": "Components",
    "cepstra": "Cepstra (each with a delta)",
    "seconds": "Seconds of enrolment",
}


@contextmanager
def _study(
    corpus: tuple[Path, ...], noise: Path | None, rooms: Path | None, cache: Path, jobs: int | None
) -> "Iterator[Study]":
    from rtverify.audio.corpus import read_corpus
    from rtverify.common.parallel import ordered_map
    from rtverify.features.augmentation import Augmentation
    from rtverify.training.shards import Shards
    from rtverify.training.study import Study

    skipped: list[str] = []
    with progress() as report:
        shards = functools.partial(
            Shards, mapper=functools.partial(ordered_map, jobs=jobs), report=report, skipped=skipped
        )
        yield Study(read_corpus(list(corpus)), Augmentation.read(noise, rooms), cache, shards)
    for problem in dict.fromkeys(skipped):
        note(f"Skipped: {problem}")


def _numbers(
    kind: click.ParamType[Any],
) -> Callable[[click.Context, click.Parameter, str], list[float]]:
    return lambda context, option, text: [
        kind(part, option, context) for part in text.replace(",", " ").split()
    ]


@click.command()
@click.argument("corpus", nargs=-1, required=True, type=FOLDER)
@click.option("--folds", type=click.IntRange(2), default=5, show_default=True)
@click.option("--jackknife", is_flag=True, help="Leave out one speaker or recording at a time.")
@click.option(
    "--by", type=click.Choice(["speaker", "recording"]), default="speaker", show_default=True
)
@click.option("--components", type=COMPONENTS, default=64, show_default=True)
@click.option("--cepstra", type=CEPSTRA, default=20, show_default=True)
@training_options
@json_option
def crossval(
    folds: int,
    jackknife: bool,
    by: Literal["speaker", "recording"],
    components: int,
    cepstra: int,
    kind: Any,
    seed: int,
    as_json: bool,
    **where: Any,
) -> None:
    """Cross-validate a kind of model on a corpus.

    Each fold trains a model without some speakers or recordings, and tests on those.

    \b
    Example:
      rtverify crossval speech/ --model vq --folds 5
    """
    from rtverify.evaluation.summary import percent
    from rtverify.training.background import Recipe

    with _study(**where) as study:
        found = study.cross_validate(
            Recipe(kind, components, cepstra, seed=seed), None if jackknife else folds, by
        )
    if as_json:
        say_json(found)
        return
    interval = " to ".join(map(percent, found.by_speaker or ()))
    say(
        f"EER {percent(found.eer)} (95% by speaker: {interval}; jackknife standard error"
        f" {percent(found.jackknife_error)})"
    )
    say(f"{found.trials} trials in {found.folds} folds by {by}.")


@click.command()
@click.argument("corpus", nargs=-1, required=True, type=FOLDER)
@click.option("--components", default="16,64,256", show_default=True, callback=_numbers(COMPONENTS))
@click.option("--cepstra", default="12,20,32", show_default=True, callback=_numbers(CEPSTRA))
@click.option(
    "--seconds",
    default="4,8,16",
    show_default=True,
    callback=_numbers(click.FloatRange(1, 30)),
    help="Of enrolment.",
)
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    default="sweep.svg",
    show_default=True,
)
@training_options
@json_option
def sweep(
    components: list[int],
    cepstra: list[int],
    seconds: list[float],
    output: Path,
    kind: Any,
    seed: int,
    as_json: bool,
    **where: Any,
) -> None:
    """Plot training error beside held-out error as a model grows.

    Each setting is varied in turn, with the others at their middle values. A third of the
    speakers are held out.

    \b
    Example:
      rtverify sweep speech/ --components 16,64,256,1024 -o sweep.svg
    """
    require_extra("plot", "matplotlib")
    if not (components and cepstra and seconds) or output.suffix.lower() != ".svg":
        raise click.UsageError("each setting needs a value, and the output must end in .svg")
    from rtverify.common.storage import replacing
    from rtverify.evaluation import plots
    from rtverify.evaluation.summary import percent
    from rtverify.training.background import Recipe

    base = Recipe(kind, components[len(components) // 2], cepstra[len(cepstra) // 2], seed=seed)
    with replacing(output) as draft, _study(**where) as study:
        points = list(
            study.sweep(base, {"components": components, "cepstra": cepstra, "seconds": seconds})
        )
        curves = {
            title: [(p.value, p.training, p.held_out) for p in points if p.setting == key]
            for key, title in AXES.items()
        }
        draft.write_text(plots.svg(plots.sweep(curves)), encoding="utf-8")
    note(f"Wrote {output}.")
    if as_json:
        say_json(points)
    else:
        rows = [
            (p.setting, f"{p.value:g}", percent(p.training), percent(p.held_out)) for p in points
        ]
        say_table(("Setting", "Value", "Training EER", "Held-out EER"), rows)
