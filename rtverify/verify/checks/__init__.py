"""What an attempt's speech must satisfy: today the voice, and the prompt if there is one."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from rtverify.features.endpointer import EndpointerState
from rtverify.verify.outcome import Reason


class LookRequest(NamedTuple):
    """To weigh the first `speech_frames`. `last` if no later speech could change the outcome."""

    speech_frames: int
    last: bool = False


class Check(ABC):
    """It follows the speech step by step, asks for looks, and may object at any look."""

    @abstractmethod
    def requests(self, state: EndpointerState) -> list[LookRequest]:
        """Called once for each step, in order, from when speech has begun."""

    @abstractmethod
    def objection(self, speech_frames: int, state: EndpointerState, ended: bool) -> Reason | None:
        """Why this look may not accept, whatever its LLR. `ended` if there is no more audio."""
