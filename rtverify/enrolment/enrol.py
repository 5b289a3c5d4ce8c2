"""Making a voiceprint, or adding to one."""

import secrets
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date

import msgspec

from rtverify.common.names import clean_name
from rtverify.enrolment.clips import Clip, Speech, analyse, speech_seconds
from rtverify.errors import DamageError, EnrolmentError
from rtverify.numeric.arrays import Floats
from rtverify.site.site import FEW_VOICES, Site
from rtverify.store.changes import record_change
from rtverify.store.roster import Person
from rtverify.verify.calibration import USUAL_SECONDS
from rtverify.verify.checks.templates import Digits
from rtverify.verify.voice import Segment, Voice, evenly

LEAST_SPEECH_SECONDS = 5.0
GOOD_SPEECH_SECONDS = 10.0
MOST_PASSAGES = 60
MOST_TAKES = 6

# A likeness of 1 is that of a person's own enrolment speech, and 0 that of the site's impostors.
# A weak engine finds many voices alike, so the LLR must agree.
CLEAR_LLR = 4.0
CLEARLY_OTHER = 0.25
CLEARLY_SAME = 0.78
CLEARLY_SAME_AMONG_FEW = 0.85
"""A site of few voices cannot tell how much of a likeness is only its microphone."""


class Enrolled(msgspec.Struct):
    person: Person
    warnings: list[str]


@dataclass(frozen=True)
class Draft:
    """A voiceprint that is not yet stored."""

    person: Person
    speech: Speech
    voice: Voice
    digits: Digits | None


def enroll(
    site: Site,
    name: str,
    clips: Iterable[Clip],
    *,
    guest: bool | None = None,
    replace: bool = False,
    force: bool = False,
) -> Enrolled:
    """Enrol `name`, or add to their voiceprint; with `replace`, start it afresh.

    With `guest` left out, somebody new is a member and somebody known stays what they were.
    Unless `force`d, speech that is clearly not theirs, or clearly another's, is refused.
    """
    name = clean_name(name)
    speech = analyse(site.model, clips)
    roster = site.roster
    with roster.database.transaction(write=True):
        new = draft(site, name, speech, guest=guest, replace=replace, force=force)
        warnings = new.speech.warnings
        if roster.drop_refinement():
            warnings.append("The site's refinement was dropped. Run rtverify refine again.")
        known = roster.find(name)
        if known and replace:
            roster.erase(known)
        roster.save(new.person)
        site.voices.save_voice(new.person, new.speech.segments, new.voice)
        if new.digits:
            site.voices.save_digits(new.person, new.speech.takes, new.digits)
        how = "new" if not known else "replaced" if replace else "added to"
        detail = f"{'guest' if new.person.guest else 'member'}, {how}" + ", forced" * force
        record_change(site.home, "enrolled", person=new.person.name, detail=detail)
    return Enrolled(new.person, warnings)


def draft(
    site: Site, name: str, speech: Speech, *, guest: bool | None, replace: bool, force: bool
) -> Draft:
    known = site.roster.find(name)
    adding = known if not replace else None
    if (seconds := speech_seconds(speech.segments)) < (1.0 if adding else LEAST_SPEECH_SECONDS):
        raise EnrolmentError(
            f"there is only {seconds:.1f} s of speech, and a voiceprint needs"
            f" {LEAST_SPEECH_SECONDS:.0f} s:"
            " record about 30 seconds of talking"
        )
    segments, takes, warnings = _thinned(speech.segments), speech.takes, list(speech.warnings)
    offered, voice = speech.segments, Voice.of(site.engine, segments)
    if not force:
        _check_whose(site, voice, known, replace=replace)
    if adding:
        offered = site.voices.segments(adding) + offered
        segments = _thinned(offered)
        voice = Voice.of(site.engine, segments)
        if adding.digits:
            both = zip(site.voices.takes(adding), takes or [[]] * 10, strict=True)
            takes = [old + new for old, new in both]
    if len(segments) < len(offered):
        warnings.append("A voiceprint holds about 3 minutes of speech, so an even sample was kept.")
    takes = [digit[-MOST_TAKES:] for digit in takes]

    person = msgspec.structs.replace(
        known or Person("", name, False, False, None, None, date.today(), 0.0, False),
        id=adding.id if adding else secrets.token_hex(8),
        guest=bool(known and known.guest) if guest is None else guest,
        speech_seconds=speech_seconds(segments),
        digits=bool(takes),
    )
    if person.speech_seconds < GOOD_SPEECH_SECONDS:
        warnings.append(
            f"That is only {person.speech_seconds:.0f} s of speech. Enrolling more will help."
        )
    if person.guest and guest is None:
        warnings.append(f"{person.name} is still a guest. To admit them, enrol with --member.")
    return Draft(
        person,
        Speech(segments, takes, warnings),
        voice,
        Digits.from_takes(takes) if takes else None,
    )


def _thinned(segments: list[Segment]) -> list[Segment]:
    return [segments[at] for at in evenly(len(segments), MOST_PASSAGES)]


def _check_whose(site: Site, voice: Voice, known: Person | None, *, replace: bool) -> None:
    def score(model: Floats) -> float:
        return float(site.engine.scores(model[None], voice.samples).mean())

    def weigh(person: Person) -> tuple[float, float]:
        """The likeness of `voice` to them, and the LLR of an average segment of it."""
        try:
            theirs, gallery = site.voices.voice(person), site.gallery
        except DamageError:
            if person == known and not replace:
                raise
            return 0.0, 0.0
        usual, found = gallery.usual_score(person.id, theirs), score(theirs.model)
        against, standing = (
            score(gallery.anti_model(person.id)),
            gallery.standing(person.id, theirs),
        )
        llr = site.calibration.llr(found - against, USUAL_SECONDS, standing)
        return (found - usual) / max(float(theirs.own.mean()) - usual, 1e-6), float(llr)

    others = {}
    for person in site.roster.people():
        if person != known:
            with suppress(DamageError):
                others[person] = score(site.voices.model(person))
    own, own_llr = weigh(known) if known else (0.0, 0.0)
    if len(others) > site.calibration.least_others:
        nearest = max(others, key=others.__getitem__)
        likeness, llr = weigh(nearest)
        clearly = CLEARLY_SAME if len(others) >= FEW_VOICES else CLEARLY_SAME_AMONG_FEW
        if likeness > max(clearly, own) and llr > CLEAR_LLR:
            raise EnrolmentError(
                f"this is clearly {nearest.name}'s voice: enrol it under that name, or add --force"
            )
    if known and not replace and own < CLEARLY_OTHER and own_llr < 0:
        raise EnrolmentError(
            f"this is clearly not {known.name}'s voice: check the name, start afresh with"
            " --replace, or add --force"
        )
