"""`enroll`."""

from collections.abc import Iterable
from pathlib import Path

import click

from rtverify.cli.output import json_option, note, say, say_json
from rtverify.common.names import clean_name
from rtverify.store.home import Home
from rtverify.store.recordings import Origin
from rtverify.store.settings import load_settings


@click.command()
@click.argument("name")
@click.argument(
    "recordings", nargs=-1, type=click.Path(path_type=Path), metavar="[FILE | FOLDER]..."
)
@click.option(
    "--digits",
    "count",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="One recording that counts from 0 to 9, three times, with pauses.",
)
@click.option("--guest/--member", default=None, help="A guest is learnt from, and never admitted.")
@click.option("--replace", is_flag=True, help="Start the voiceprint afresh, and do not add to it.")
@click.option("--force", is_flag=True, help="Take speech that sounds like somebody else's.")
@click.option("--door", help="The door at whose microphone the speech is, or was, recorded.")
@click.option(
    "--input", "source", metavar="DEVICE", help="Guided: another microphone, a stream or a pipe."
)
@json_option
def enroll(
    name: str,
    recordings: tuple[Path, ...],
    count: Path | None,
    guest: bool | None,
    replace: bool,
    force: bool,
    door: str | None,
    source: str | None,
    as_json: bool,
) -> None:
    """Enrol a person, or add to their voiceprint.

    With no recording it guides them for about a minute at the door's microphone. A folder whose
    subfolders are 0 to 9 holds takes of each digit, which a door that prompts needs.

    \b
    Examples:
      rtverify enroll alice
      rtverify enroll alice talk.m4a digits/
      rtverify enroll alice talk.m4a --digits count.m4a
      rtverify enroll neighbour --guest
    """
    name = clean_name(name)
    from rtverify.audio.files import read_audio
    from rtverify.enrolment.clips import read_clips
    from rtverify.enrolment.counting import split_count
    from rtverify.enrolment.enrol import Application, Enrolled
    from rtverify.site import health
    from rtverify.site.site import Site
    from rtverify.verify.model import Model
    from rtverify.verify.speech import Clip

    def apply(site: Site, clips: Iterable[Clip]) -> Application:
        return Application(site, name, clips, guest=guest, replace=replace, force=force)

    def store(clips: Iterable[Clip], origin: Origin) -> Enrolled:
        with Site(create=True) as site:
            done = apply(site, clips).store(origin)
            done.warnings += health.lacking_digits(site, [done.person]) + health.remarks(site)
        return done

    def from_files() -> Iterable[Clip]:
        yield from read_clips(recordings)
        if count:
            yield from split_count(Model.load(), Clip(read_audio(count), str(count)))

    if recordings or count:
        origin = Origin("door", load_settings(Home.find()).door(door)) if door else Origin("file")
        done = store(from_files(), origin)
    else:
        from rtverify.cli.guide import terminal_screen
        from rtverify.enrolment.session import rehearsed_at_door

        with (
            terminal_screen() as screen,
            rehearsed_at_door(Home.find(), door, source, screen, apply) as rehearsed,
        ):
            done = store(*rehearsed)
    person = done.person
    if as_json:
        say_json(done)
        return
    kind, digits = "guest" if person.guest else "member", ", and all ten digits" * person.digits
    say(
        f"Enrolled {person.name} as a {kind}, with {person.speech_seconds:.0f} s of speech{digits}."
    )
    for warning in done.warnings:
        note(warning)
