"""`verify`."""

import sys
from pathlib import Path

import click

from rtverify.cli.output import REJECT, json_option, say, say_json
from rtverify.cli.score import door_option
from rtverify.verify.outcome import describe


@click.command()
@click.argument("name")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--prompt", metavar="DIGITS", help="Also check that these digits were said.")
@door_option
@json_option
def verify(name: str, file: Path, prompt: str | None, door: str | None, as_json: bool) -> None:
    """Decide whether a recording is of a member.

    Exits with 0 for accept, 1 for reject and 2 for an error.

    \b
    Examples:
      rtverify verify alice attempt.wav
      rtverify verify alice attempt.wav --prompt 47291
    """
    import msgspec

    from rtverify.audio.files import read_audio
    from rtverify.site.site import Site

    with Site() as site:
        speaker = site.roster.get(name).name
        decision = site.verify(name, read_audio(file), prompt, door=door)
    if as_json:
        said = "accept" if decision.accepted else "reject"
        say_json({"speaker": speaker, "decision": said, **msgspec.structs.asdict(decision)})
    else:
        say(describe(decision.reason, decision.llr, decision.decided_at))
    if not decision.accepted:
        sys.exit(REJECT)
