"""Whether speech is fit to enrol, and whether it is whose it is said to be."""

from contextlib import suppress

from rtverify.audio.levels import CLIPPED_SHARE, clipped_share
from rtverify.common.names import name_key
from rtverify.enrolment.clips import Offer
from rtverify.errors import DamageError, EnrolmentError
from rtverify.features.quality import is_narrow_band, noise_nats, speechiness
from rtverify.site.backend import Backend
from rtverify.site.health import FEW_VOICES
from rtverify.store.roster import Person
from rtverify.verify.challenge import DIGITS
from rtverify.verify.likeness import Likeness, likeness
from rtverify.verify.model import Model
from rtverify.verify.speech import Analysis, Speech, analyse
from rtverify.verify.voice import Voice

# These were chosen on the dev tests and on made-up noise. They refuse or warn, and shape no score.
NOISY_NATS = 0.6
CLEAR_ODDS = 2.8
CLEAR_LLR = 4.0
"""A weak engine finds many voices alike, so the LLR must agree with a likeness."""

CLEARLY_OTHER = 0.25
CLEARLY_SAME = 0.78
CLEARLY_SAME_AMONG_FEW = 0.85
"""A site of few voices cannot tell how much of a likeness is only its microphone."""


def screened(model: Model, offer: Offer) -> tuple[Speech, list[str]]:
    """The speech, and warnings about it. Silence, noise and narrow-band sound are refused."""
    analyses, warnings = analyse(model, offer.clips), list(offer.warnings)
    for analysis in analyses:
        _refuse_if_unfit(model, analysis)
        warnings += _warnings(analysis)
    return Speech.joined(analysis.speech for analysis in analyses), warnings


def check_whose(backend: Backend, voice: Voice, name: str, *, replace: bool) -> None:
    """Refuse `voice` if it is clearly another's, or would join `name`'s and is clearly not it."""
    engine, calibration, people = backend.model.engine, backend.calibration, backend.people()
    known = next((person for person in people if name_key(person.name) == name_key(name)), None)

    def likeness_to(person: Person) -> Likeness:
        try:
            theirs = backend.voices.voice(person)
        except DamageError:
            if person == known and not replace:
                raise
            return Likeness(0.0, 0.0)
        return likeness(engine, calibration, backend.gallery, person.id, theirs, voice)

    others = {}
    for person in people:
        if person != known:
            with suppress(DamageError):
                vector = backend.voices.vector(person)
                others[person] = float(engine.scores(vector[None], voice.embeddings).mean())
    own = likeness_to(known) if known else Likeness(0.0, 0.0)
    if len(others) > calibration.least_others:
        nearest = max(others, key=others.__getitem__)
        found = likeness_to(nearest)
        clearly = CLEARLY_SAME if len(others) >= FEW_VOICES else CLEARLY_SAME_AMONG_FEW
        if found.share > max(clearly, own.share) and found.llr > CLEAR_LLR:
            raise EnrolmentError(
                f"this is clearly {nearest.name}'s voice: enrol it under that name, or add --force"
            )
    if known and not replace and own.share < CLEARLY_OTHER and own.llr < 0:
        raise EnrolmentError(
            f"this is clearly not {known.name}'s voice: check the name, start afresh with"
            " --replace, or add --force"
        )


def _refuse_if_unfit(model: Model, analysis: Analysis) -> None:
    clips, frames, speech, _ = analysis
    name = clips[0].name if len(clips) == 1 else "the recordings"
    count, parameters = int(frames.speech.sum()), model.parameters.speech
    found = speechiness(frames, count)
    if count < parameters.onset_frames or not parameters.admits(*found) or found.odds < CLEAR_ODDS:
        heard = "noise and no speech" if frames.voiced.mean() > 0.2 else "silence"
        raise EnrolmentError(
            f"there is only {heard} in {name}: check the microphone with rtverify doctor, then"
            " record about 30 seconds of talking somewhere quiet"
        )
    if is_narrow_band(frames):
        raise EnrolmentError(
            f"there is nothing above 4 kHz in {name}, as from a telephone, and such voices are too"
            " alike to be safe: record at 16 kHz or more"
        )
    if clips[0].digit is not None and not speech.has_digits:
        missing = [digit for digit, takes in zip(DIGITS, speech.takes, strict=True) if not takes]
        raise EnrolmentError(
            f"no usable take of {_some(missing)}: record each digit alone, one take to a file"
        )


def _warnings(analysis: Analysis) -> list[str]:
    clips, frames, _, unused = analysis
    warnings = []
    if noise_nats(frames) > NOISY_NATS:
        warnings.append(
            "The speech is noisy or far away. Enrolling somewhere quieter, or nearer, will help."
        )
    if clipped := [clip.name for clip in clips if clipped_share(clip.samples) > CLIPPED_SHARE]:
        warnings.append(
            f"There is clipping in {_some(clipped)}. Turning the microphone down will help."
        )
    if unused:
        wanted = "speech" if clips[0].digit is None else "single digit"
        warnings.append(f"No {wanted} was heard in {_some(unused)}.")
    return warnings


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
