"""What an attempt reports: its progress, and its one decision."""

from enum import StrEnum
from typing import Literal

import msgspec


class Reason(StrEnum):
    """Why an attempt ended. Only `MATCH` accepts."""

    MATCH = "match"
    WRONG_VOICE = "wrong_voice"
    WRONG_DIGITS = "wrong_digits"
    UNFINISHED = "unfinished"
    MIXED_VOICES = "mixed_voices"
    UNDECIDED = "undecided"
    TOO_LITTLE_SPEECH = "too_little_speech"
    NO_SPEECH = "no_speech"
    NOT_SPEECH = "not_speech"
    NARROW_BAND = "narrow_band"
    # The rest come from outside the verifier.
    CANCELLED = "cancelled"
    WAIT = "wait"
    INPUT_FAILED = "input_failed"
    OUTPUT_FAILED = "output_failed"
    REVOKED = "revoked"
    AUDIT_FAILED = "audit_failed"
    TOO_LATE = "too_late"
    SHUTDOWN = "shutdown"
    INTERNAL_ERROR = "internal_error"

    @property
    def verdict(self) -> Literal["accept", "reject"]:
        return "accept" if self is Reason.MATCH else "reject"


ADVICE: dict[str, str] = {
    Reason.MATCH: "the voice is the member's",
    Reason.WRONG_VOICE: "the voice is not the member's",
    Reason.WRONG_DIGITS: "the digits said were not the prompt",
    Reason.UNFINISHED: "the answer stopped before the end of the prompt",
    Reason.MIXED_VOICES: "a part of the answer was not in the member's voice",
    Reason.UNDECIDED: "the evidence reached neither threshold: speak for longer, or nearer",
    Reason.TOO_LITTLE_SPEECH: "there was too little speech to judge",
    Reason.NO_SPEECH: "nobody spoke",
    Reason.NOT_SPEECH: "the sound was not speech",
    Reason.NARROW_BAND: "the member has no voiceprint for the telephone band: see rtverify doctor",
    Reason.CANCELLED: "the claim was cancelled",
    Reason.WAIT: "too many failures have started a wait: see rtverify waits",
    Reason.INPUT_FAILED: "the microphone failed, was muted or lost audio: run rtverify doctor",
    Reason.OUTPUT_FAILED: "the door could not say the prompt: run rtverify doctor",
    Reason.REVOKED: "the member was removed or barred during the attempt",
    Reason.AUDIT_FAILED: "the audit log could not be written: check the disk",
    Reason.TOO_LATE: "the voice matched, but too late to act on: check the load and the disk",
    Reason.SHUTDOWN: "the daemon stopped",
    Reason.INTERNAL_ERROR: "the daemon met a fault: see its messages",
}


def describe(reason: str, llr: float | None, seconds: float) -> str:
    """A decision in one line, for an operator. `reason` may be from a later release."""
    evidence = "" if llr is None else f", LLR {llr:+.1f}"
    advice = ADVICE.get(reason, "")
    said = "accept" if reason == Reason.MATCH else "reject"
    return f"{said} after {seconds:.1f} s{evidence} ({reason}: {advice})"


class Progress(msgspec.Struct, frozen=True):
    """Where an attempt stands. `llr` is None until there is enough speech to weigh.

    `frame_llr` is the running sum of the frames' own log-likelihood ratios, if the engine has one.
    """

    llr: float | None
    upper: float
    lower: float
    speech_seconds: float
    audio_seconds: float
    frame_llr: float | None


class Decision(msgspec.Struct, frozen=True):
    """How an attempt ended, after so many `answers`. `decided_at` is in seconds of their audio."""

    reason: Reason
    llr: float | None
    decided_at: float
    speech_seconds: float
    prompted: bool
    answers: int = 1

    @property
    def accepted(self) -> bool:
        return self.reason is Reason.MATCH
