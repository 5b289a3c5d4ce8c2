"""How a member sounds at one door, from the answers that it has accepted.

Such a model has also learnt the door, and by itself matches everybody who speaks there. So it is
kept apart from the enrolled voiceprint, and scored against the other people's at the same door.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rtverify.audio import FRAME_RATE
from rtverify.numeric.arrays import Floats, single
from rtverify.verify.engines import Engine
from rtverify.verify.gallery import Voiceprint
from rtverify.verify.utterance import Excerpt
from rtverify.verify.words import Words, digit_vectors


class DoorVoice(NamedTuple):
    """`digits` has a row for each digit, of zeros if it has not been heard there."""

    vector: Floats
    digits: Floats
    seconds: float

    @classmethod
    def of(cls, engine: Engine[Any], answers: Sequence[tuple[Words, Excerpt]]) -> "DoorVoice":
        statistics = [speech.accumulator.summary().statistics for _, speech in answers]
        vector = engine.speaker_model(np.sum(statistics, axis=0)).vector
        digits = digit_vectors(engine, [(words, speech.accumulator) for words, speech in answers])
        return cls(vector, digits, sum(len(speech.features) for _, speech in answers) / FRAME_RATE)


class DoorGallery:
    """`voices` are by id, of some of the people who have been learnt at a door."""

    def __init__(self, voices: dict[str, DoorVoice]) -> None:
        self.voices = voices
        self._vector = sum(voice.vector for voice in voices.values())
        self._digits = sum(single(voice.digits) for voice in voices.values())
        self._heard = sum(_heard(voice) for voice in voices.values())

    def with_door(self, voiceprint: Voiceprint, id_: str, voice: DoorVoice | None) -> Voiceprint:
        """With what the door has learnt of other people, and of this member if they have a `voice`.

        A digit that it has not heard from both sides is scored as it was enrolled.
        """
        vector, digits, heard, others = self._vector, self._digits, self._heard, len(self.voices)
        if own := self.voices.get(id_):
            vector, digits, heard = vector - own.vector, digits - own.digits, heard - _heard(own)
            others -= 1
        target = voiceprint.vectors[0]
        crowd = vector / others if others else np.zeros_like(target)
        statistics = voiceprint.statistics._replace(
            door_others=others, door_impostor=float(target @ crowd)
        )
        if voice is None:
            return voiceprint._replace(statistics=statistics)
        comparable = (_heard(voice) > 0) & (heard > 0)
        digits = np.where(
            comparable, voice.digits - digits / np.maximum(heard, 1), voiceprint.digits
        )
        return voiceprint._replace(
            statistics=statistics._replace(door_seconds=voice.seconds),
            door_vectors=single(np.stack([voice.vector, crowd])),
            door_digits=digits.astype(np.float16),
        )


def _heard(voice: DoorVoice) -> Floats:
    return np.asarray(voice.digits.any(axis=1, keepdims=True), np.float32)
