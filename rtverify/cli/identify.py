"""`identify`."""

import sys
from pathlib import Path

import click

from rtverify.cli.output import REJECT, json_option, say, say_json, say_table

SHOWN = 10


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "--prior",
    "priors",
    multiple=True,
    metavar="NAME=P",
    help="The chance of a member, or of `nobody`.",
)
@click.option(
    "--loss",
    type=click.Path(path_type=Path),
    help="A CSV table: a row for each truth, a column for each choice.  [default: 0-1 loss]",
)
@json_option
def identify(file: Path, priors: tuple[str, ...], loss: Path | None, as_json: bool) -> None:
    """Say which member a recording is of, or nobody.

    The false-accept rate holds for the whole search. Exits with 1 for nobody.

    \b
    Example:
      rtverify identify attempt.wav --prior alice=0.4 --prior nobody=0.2
    """
    try:
        chances = {name: float(p) for name, _, p in (prior.rpartition("=") for prior in priors)}
    except ValueError:
        raise click.BadParameter(
            "expected NAME=P, such as alice=0.4", param_hint="--prior"
        ) from None
    from rtverify.audio.files import read_audio
    from rtverify.identification import search
    from rtverify.identification.losses import read_losses
    from rtverify.site.site import Site

    with Site() as site:
        found = search.identify(site, read_audio(file), chances, read_losses(loss) if loss else {})
    if as_json:
        say_json(found)
    else:
        say(f"{found.speaker or '(nobody)'}\n")
        rows = [
            (
                c.speaker or "(nobody)",
                "" if c.llr is None else f"{c.llr:+.1f}",
                *(f"{x:.3f}" for x in (c.prior, c.posterior, c.risk)),
                "" if c.passes else "not sure enough",
            )
            for c in found.candidates[:SHOWN]
        ]
        say_table(("", "LLR", "Prior", "Posterior", "Risk", ""), rows)
    if found.speaker is None:
        sys.exit(REJECT)
