"""`members`."""

import sys
from datetime import datetime

import click
import msgspec

from rtverify.cli import access, joining
from rtverify.cli.log import WHEN
from rtverify.cli.output import agreed, json_option, note, say, say_json, say_table
from rtverify.errors import RtverifyError, SiteError
from rtverify.store.home import Home
from rtverify.store.knowledge import DoorKnowledge, Measured, by_door
from rtverify.store.recordings import Recording
from rtverify.store.roster import Person
from rtverify.store.settings import load_settings
from rtverify.store.store import Store


def _row(person: Person) -> tuple[str, ...]:
    kind, digits = "guest" if person.guest else "member", "yes" if person.digits else "no"
    if not person.id:
        return person.name, "newcomer", "none", digits, "not yet", person.access
    return (
        person.name,
        kind,
        f"{person.speech_seconds:.0f} s",
        digits,
        str(person.enrolled),
        person.access,
    )


HEADER = ("Name", "Kind", "Speech", "Digits", "Enrolled", "Access")
RECORDING_HEADER = ("Recording", "When", "Origin", "Length", "Digits", "Kept as", "Name")


def _recording_row(recording: Recording) -> tuple[str, ...]:
    return (
        str(recording.id),
        datetime.fromtimestamp(recording.time).isoformat(" ", "minutes"),
        " ".join(
            filter(None, ("learnt at" * recording.learnt or recording.origin, recording.door))
        ),
        f"{recording.seconds:.1f} s",
        recording.digits,
        "audio" if recording.has_audio else "features",
        recording.name,
    )


def _recording_json(recording: Recording) -> dict[str, object]:
    fields = msgspec.structs.asdict(recording)
    del fields["feature_key"]
    return fields | {"audio": recording.has_audio}


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def members(context: click.Context, as_json: bool) -> None:
    """List, approve, limit, import or remove people.

    Changes take effect at once, even in mid-attempt.

    \b
    Examples:
      rtverify members
      rtverify members show alice
      rtverify members learnt --since 2030-01-31
      rtverify members set alice --expires 2030-06-30 --door front
      rtverify members set alice --card 0012345678 --hours "Mon-Fri 08:00-18:00"
      rtverify members remove alice
    """
    if not context.invoked_subcommand:
        context.invoke(list_, as_json=as_json)


@members.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List members and guests, and say how well the site knows each door."""
    with Store(Home.find()) as store:
        people, newcomers = store.roster.people(), store.roster.newcomers()
        waiting = [invitation.name for invitation in store.invitations.waiting()]
    if as_json:
        say_json(people)
    else:
        say_table(HEADER, [_row(person) for person in people + newcomers])
        if waiting:
            note(f"Awaiting rtverify members approve: {', '.join(waiting)}.")
        _note_door_knowledge()


def _note_door_knowledge() -> None:
    """It comes after the list, which must neither wait for a measurement nor need one."""
    sys.stdout.flush()
    try:
        for door in _door_knowledge():
            note(str(door))
    except RtverifyError as error:
        note(f"How well the site knows its doors cannot be measured: {error}")


def _door_knowledge() -> list[DoorKnowledge]:
    with Store(Home.find()) as store:
        if measured := Measured.load(store):
            return by_door(store, load_settings(store.home), measured)
    from rtverify.site.knowledge import door_knowledge
    from rtverify.site.site import Site

    with Site() as site:
        return door_knowledge(site)


@members.command()
@click.argument("name")
@json_option
def show(name: str, as_json: bool) -> None:
    """Show one person, and their recordings."""
    with Store(Home.find()) as store, store.transaction():
        person = store.roster.listed(name)
        recordings, cards = store.recordings.of(person.id), store.cards.of(person.name)
    if as_json:
        more = {
            "cards": list(map(str, cards)),
            "recordings": list(map(_recording_json, recordings)),
        }
        say_json(msgspec.structs.asdict(person) | more)
        return
    for heading, value in zip(HEADER, _row(person), strict=True):
        say(f"{heading + ':':10}{value}")
    say(f"{'Cards:':10}{', '.join(map(str, cards)) or 'none'}")
    say()
    say_table(RECORDING_HEADER, list(map(_recording_row, recordings)))


@members.command()
@click.argument("name")
@click.argument("recordings", nargs=-1, required=True, type=int, metavar="RECORDING...")
def drop(name: str, recordings: tuple[int, ...]) -> None:
    """Erase some of a person's recordings, by their numbers in `members show`."""
    from rtverify.enrolment.editing import drop_recordings
    from rtverify.site.site import Site

    with Site() as site:
        done = drop_recordings(site, name, list(dict.fromkeys(recordings)))
    say(f"{done.person.name} now has {done.person.speech_seconds:.0f} s of speech.")
    for warning in done.warnings:
        note(warning)


@members.command()
@click.argument("name", required=False)
@click.option("--since", type=WHEN, metavar="DATE", help="YYYY-MM-DD [HH:MM], in local time.")
@click.option("--undo", is_flag=True, help="Erase those answers, and all that came from them.")
@json_option
def learnt(name: str | None, since: datetime | None, undo: bool, as_json: bool) -> None:
    """List the answers that doors have learnt from, of one person or of everybody.

    \b
    Examples:
      rtverify members learnt --since 2030-01-31
      rtverify members learnt alice --since 2030-01-31 --undo
    """
    with Store(Home.find()) as store, store.transaction():
        people = [store.roster.get(name)] if name else store.roster.people()
        found = [(p, r) for p in people for r in store.recordings.learnt(p.id, since)]
    if as_json:
        say_json([{"person": person.name} | _recording_json(r) for person, r in found])
    elif not undo:
        rows = [(person.name, *_recording_row(recording)[:5]) for person, recording in found]
        say_table(("Name", *RECORDING_HEADER[:5]), rows)
    if undo:
        from rtverify.site.learning import unlearn
        from rtverify.site.site import Site

        with Site() as site:
            count = sum(unlearn(site, person, since) for person in people)
        (note if as_json else say)(f"Erased {count} answers, and all that was learnt from them.")


@members.command("erase-audio")
@click.argument("name", required=False)
@click.option("--yes", is_flag=True, help="Do not ask.")
def erase_audio(name: str | None, yes: bool) -> None:
    """Erase one person's audio, or everybody's, and keep their voiceprints."""
    from rtverify.enrolment import editing
    from rtverify.site.site import Site

    with Site() as site:
        people = [site.roster.get(name)] if name else site.roster.people()
        note("Without their audio, people must enrol again to move to another engine.")
        if not (yes or agreed("Erase it?")):
            raise SiteError("nothing was erased: answer y, or add --yes")
        count = sum(editing.erase_audio(site, person.name) for person in people)
    say(f"Erased the audio of {count} recordings. Backups made before now still hold it.")


@members.command()
@click.argument("name")
@click.option("--yes", is_flag=True, help="Do not ask. It asks only at a terminal.")
def remove(name: str, yes: bool) -> None:
    """Erase a person and all that came from their voice."""
    with Store(Home.find()) as store:
        person = store.roster.listed(name)
        if sys.stdin.isatty() and not (yes or agreed(f"Erase {person.name} and their voice?")):
            raise SiteError("nobody was removed: answer y, or add --yes")
        if store.roster.remove(name):
            note("The site's refinement had learnt from their voice, so it was dropped too.")
    say(f"Removed {person.name}. Backups made before now still hold their voice.")


for command in (*access.COMMANDS, *joining.COMMANDS):
    members.add_command(command)
