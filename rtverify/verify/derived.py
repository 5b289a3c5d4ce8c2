"""All that a model makes of one person's speech: a voice and digit templates, in each band."""

from typing import NamedTuple

from rtverify.verify.checks.templates import DigitTemplates
from rtverify.verify.model import Band, Model
from rtverify.verify.repeats import without_repeats
from rtverify.verify.speech import BandSpeech, fullest
from rtverify.verify.voice import Voice

LEAST_SPEECH_SECONDS = 5.0


class Derived(NamedTuple):
    """A band in which they have too little speech is left out. The widest band comes first."""

    voices: dict[Band, Voice]
    templates: dict[Band, DigitTemplates]
    speech_seconds: float

    @classmethod
    def of(cls, model: Model, speech: BandSpeech) -> "Derived":
        speech = {
            band: part._replace(segments=without_repeats(model.bands[band], part.segments))
            for band, part in speech.items()
        }
        derived = cls({}, {}, fullest(speech).seconds)
        for band, part in speech.items():
            if part.seconds < min(LEAST_SPEECH_SECONDS, derived.speech_seconds):
                continue
            derived.voices[band] = Voice.of(model.bands[band], part.segments, part.takes)
            if part.has_digits:
                parameters = model.bands[band].parameters.prompt
                derived.templates[band] = DigitTemplates.from_takes(part.takes, parameters)
        return derived
