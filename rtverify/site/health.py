"""What an operator should know about a site's people and their voiceprints."""

from collections.abc import Iterable

from rtverify.errors import DamageError
from rtverify.site.site import Site
from rtverify.store.roster import Person

FEW_VOICES = 5
"""With fewer than this, the thresholds are stricter."""


def remarks(site: Site) -> list[str]:
    found, backend = [], site.backend()
    voices = len(backend.people())
    if problem := backend.too_few_voices(voices):
        found.append(f"Note: {problem}.")
    elif 0 < voices < FEW_VOICES:
        found.append(
            f"With {voices} voice{'s' * (voices > 1)} the site knows little about impostors, so it"
            " is stricter. Adding guests will help: enrol other people at the same microphone,"
            " with rtverify enroll NAME --guest."
        )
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


def damage(site: Site) -> dict[str, str]:
    """By name, what is wrong with each person of whom something no longer reads."""
    found = {}
    for person in site.roster.people():
        try:
            site.backend(person.model).voices.check(person)
        except DamageError as error:
            found[person.name] = str(error)
    return found
