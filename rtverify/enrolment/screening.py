"""Whether recordings are fit to enrol at all."""

import numpy as np

from rtverify.audio.levels import CLIPPED_SHARE, clipped_share
from rtverify.common.text import some
from rtverify.enrolment.clips import Offer
from rtverify.enrolment.takes import are_words
from rtverify.errors import EnrolmentError
from rtverify.features.quality import noise_nats, speechiness
from rtverify.verify.challenge import DIGITS
from rtverify.verify.model import Band, Model
from rtverify.verify.speech import Analysis, BandSpeech, analyse, is_narrow_band, joined_by_band

# These were chosen on the dev tests and on made-up noise. They refuse or warn, and shape no score.
NOISY_NATS = 0.6
CLEAR_ODDS = 4.5
"""Noise may mask most of some speech, but not its clearest tenth. Music seldom has one so clear."""


def screened(model: Model, offer: Offer) -> tuple[BandSpeech, list[str]]:
    """The speech, and warnings about it. Silence and noise are refused."""
    analyses, warnings = analyse(model, offer.clips), list(offer.warnings)
    for analysis in analyses:
        _refuse_if_unfit(model.bands[analysis.band], analysis)
        warnings += _warnings(analysis)
    if any(analysis.band is Band.TELEPHONE for analysis in analyses):
        warnings.append(
            "This is telephone-band speech. That suits such a door, but a wider one needs its own."
        )
    return joined_by_band(model, (analysis.speech for analysis in analyses)), warnings


def _refuse_if_unfit(model: Model, analysis: Analysis) -> None:
    clips, frames, speech = analysis.clips, analysis.frames, analysis.speech[analysis.band]
    name = clips[0].name if len(clips) == 1 else "the recordings"
    count, parameters = int(frames.speech.sum()), model.parameters.speech
    may_be_speech = count >= parameters.onset_frames and parameters.admits(
        *speechiness(frames, count)
    )
    if not may_be_speech or not (
        np.quantile(frames.odds[frames.speech], 0.9) >= CLEAR_ODDS
        or are_words(speech.takes, model.parameters.prompt)
    ):
        heard = "noise and no speech" if frames.voiced.mean() > 0.2 else "silence"
        raise EnrolmentError(
            f"there is only {heard} in {name}: check the microphone with rtverify doctor, then"
            " record about 30 seconds of talking somewhere quiet"
        )
    if is_narrow_band(model, frames):
        raise EnrolmentError(
            f"there is nothing above 4 kHz in {name}, as from a telephone, and this model does not"
            " hear that band: record at 16 kHz or more, or run rtverify engine gmm (or neural)"
        )
    if clips[0].digit is not None and not speech.has_digits:
        missing = [digit for digit, takes in zip(DIGITS, speech.takes, strict=True) if not takes]
        raise EnrolmentError(
            f"no usable take of {some(missing)}: record each digit alone, one take to a file"
        )


def _warnings(analysis: Analysis) -> list[str]:
    clips, frames, unused = analysis.clips, analysis.frames, analysis.unused
    warnings = []
    if noise_nats(frames) > NOISY_NATS:
        warnings.append(
            "The speech is noisy or far away. Enrolling somewhere quieter, or nearer, will help."
        )
    if clipped := [clip.name for clip in clips if clipped_share(clip.samples) > CLIPPED_SHARE]:
        warnings.append(
            f"There is clipping in {some(clipped)}. Turning the microphone down will help."
        )
    if unused:
        wanted = "speech" if clips[0].digit is None else "single digit"
        warnings.append(f"No {wanted} was heard in {some(unused)}.")
    return warnings
