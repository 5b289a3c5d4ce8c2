"""`enroll`."""

from pathlib import Path

import click

from rtverify.cli.output import json_option, note, say, say_json
from rtverify.common.names import clean_name


@click.command()
@click.argument("name")
@click.argument(
    "recordings", nargs=-1, type=click.Path(path_type=Path), metavar="[FILE | FOLDER]..."
)
@click.option("--guest/--member", default=None, help="A guest is learnt from, and never admitted.")
@click.option("--replace", is_flag=True, help="Start the voiceprint afresh, and do not add to it.")
@click.option("--force", is_flag=True, help="Take speech that sounds like somebody else's.")
@click.option("--door", help="Guided: the door whose microphone to use.")
@click.option("--input", "source", metavar="DEVICE", help="Guided: another microphone.")
@json_option
def enroll(
    name: str,
    recordings: tuple[Path, ...],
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
      rtverify enroll neighbour --guest
    """
    name = clean_name(name)
    from rtverify.enrolment import enrol as enrolment
    from rtverify.enrolment.clips import read_clips
    from rtverify.site.site import Site

    if recordings:
        clips = read_clips(recordings)
    else:
        from rtverify.cli.guide import guide

        clips = iter(guide(name, door, source, guest=guest, replace=replace, force=force))
    with Site(create=True) as site:
        done = enrolment.enroll(site, name, clips, guest=guest, replace=replace, force=force)
        person = done.person
        if (
            not person.digits
            and not person.guest
            and any(map(site.settings.prompts_at, site.settings.doors))
        ):
            done.warnings.append(
                f"{person.name} has no digits, which a door that prompts needs. Add them"
                " by enrolling"
                " with no file, or with a folder of subfolders 0 to 9."
            )
        done.warnings += site.remarks()
    if as_json:
        say_json(done)
        return
    kind, digits = "guest" if person.guest else "member", ", and all ten digits" * person.digits
    say(
        f"Enrolled {person.name} as a {kind}, with {person.speech_seconds:.0f} s of speech{digits}."
    )
    for warning in done.warnings:
        note(warning)
