"""What an operator should know about a site's people and their voiceprints."""

from collections.abc import Iterable
from contextlib import suppress

from rtverify.common.text import some
from rtverify.errors import DamageError
from rtverify.site.knowledge import door_knowledge
from rtverify.site.site import Site
from rtverify.store.roster import Person
from rtverify.verify.model import Band


def remarks(site: Site) -> list[str]:
    found, backend = [], site.backend()
    if problem := backend.too_few_voices(len(backend.people())):
        found.append(f"Note: {problem}.")
    else:
        found += [str(door) for door in door_knowledge(site) if door.unknown]
    if behind := [person.name for person in site.roster.people() if person.model != backend.key]:
        found.append(
            "These people are still verified by an earlier model, and must enrol again to move:"
            f" {', '.join(behind)}."
        )
    if not site.keeps_audio and site.store.recordings.count_with_audio():
        found.append(
            "keep_audio is off, but audio from before is still stored. To erase it, run rtverify"
            " members erase-audio."
        )
    return found


def lacking_digits(site: Site, people: Iterable[Person]) -> list[str]:
    """A remark on those of `people` who could not answer a prompt, if any door gives one."""
    names = [person.name for person in people if not person.digits and not person.guest]
    if not names or not any(map(site.settings.prompts_at, site.settings.doors)):
        return []
    return [
        f"A door that prompts cannot admit somebody with no digits: {', '.join(names)}. Add them by"
        " enrolling with no file, or with a folder of subfolders 0 to 9."
    ]


def lacking_telephone_band(site: Site) -> list[str]:
    """A remark on the members whom a telephone-band door would turn away, if there are any."""
    backend = site.backend()
    if not backend.model.telephone:
        return ["This model cannot hear a telephone-band door. For one, see rtverify engine."]
    members = [p for p in site.roster.people() if p.model == backend.key and not p.guest]
    names = []
    for person in members:
        with suppress(DamageError):
            if backend.voices.vector(person, Band.TELEPHONE) is None:
                names.append(person.name)
    return (
        [f"To use a telephone-band door, these must enrol again: {some(names)}."] if names else []
    )


def damage(site: Site) -> dict[str, str]:
    """By name, what is wrong with each person of whom something no longer reads."""
    found = {}
    for person in site.roster.people():
        try:
            site.backend(person.model).voices.check(person)
        except DamageError as error:
            found[person.name] = str(error)
    return found
