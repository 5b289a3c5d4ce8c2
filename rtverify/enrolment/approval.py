"""What somebody records by invitation: sending it, and an operator's approval of it."""

from datetime import date

from rtverify.audio import flac
from rtverify.enrolment.enrol import Application, Enrolled
from rtverify.enrolment.rehearsal import Rehearsal
from rtverify.errors import EnrolmentError
from rtverify.site.site import Site
from rtverify.store.invitations import WAITING_DAYS, Invitation, Sent
from rtverify.store.recordings import Origin
from rtverify.verify.speech import Clip


def terms(site: Site) -> list[str]:
    """What is kept and why, in words for the person who is asked to consent."""
    recording = (
        "We keep this recording, and a voiceprint made from it."
        if site.keeps_audio
        else "We keep a voiceprint made from this recording. The recording itself is erased once"
        " you are approved."
    )
    learning = "When a door lets you in, it may keep the digits that you said, to know you better."
    return [
        recording,
        *[learning] * site.learns,
        "These are used only to tell you from other people at our doors"
        + (
            ", and to make the voiceprint again when the software improves."
            if site.keeps_audio
            else "."
        ),
        f"When you came, and whether you were let in, is kept for {site.settings.log_days} days.",
        f"If you are not approved within {WAITING_DAYS} days, the recording is erased.",
        "You may ask for another way in. Ask at any time, and we will erase your voice.",
    ]


def application(
    site: Site, invitation: Invitation, clips: list[Clip], force: bool = False
) -> Application:
    replace = invitation.purpose == "replace"
    return Application(site, invitation.name, clips, replace=replace, force=force)


def send(site: Site, token: str, rehearsal: Rehearsal) -> None:
    """It is kept apart. Until it is approved it opens no door, and shapes nobody's score."""
    recordings = []
    for clip in rehearsal.clips:
        data, gain = flac.encode(clip.samples)
        recordings.append(Sent(clip.digit, gain, data))
    trial = rehearsal.trial.reason if rehearsal.trial else None
    site.store.invitations.send(token, recordings, trial, " ".join(terms(site)))


def approve(site: Site, name: str, *, force: bool = False) -> Enrolled:
    invitations = site.store.invitations
    with site.store.transaction():
        invitation, recordings = invitations.of(name), invitations.recordings(name)
    if invitation is None or invitation.sent is None:
        raise EnrolmentError(f"nothing from {name!r} awaits approval")
    clips = [
        Clip(
            flac.decode(flac.Flac(sent.audio, sent.gain)),
            "the talk" if sent.digit is None else f"a take of {sent.digit}",
            sent.digit,
        )
        for sent in recordings
    ]
    applied = application(site, invitation, clips, force)
    with site.store.transaction(write=True):
        if invitations.of(name) != invitation or not invitations.holds(invitation):
            raise EnrolmentError(
                f"{invitation.name}'s voice has changed since they were invited: decline this, and"
                " invite them again"
            )
        invitations.drop(name)
        return applied.store(Origin("browser"), consented=date.fromtimestamp(invitation.sent))
