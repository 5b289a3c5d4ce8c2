"""Why somebody was turned away, and what would help, for an operator."""

from typing import NamedTuple

from rtverify.store.audit import Entry
from rtverify.verify.outcome import ADVICE, Reason

_ENROL_HERE = "If it was the member, enrol them again at this door, which adds to their voiceprint."
_WAITS = "It ends by itself. If the failures were innocent, clear the lockout."
_HELP: dict[str, str] = {
    Reason.WRONG_VOICE: f"{_ENROL_HERE} If it was not, replace their card.",
    Reason.WRONG_DIGITS: "Say only the digits, after the beep, in the language that was enrolled.",
    Reason.UNFINISHED: "Say all five digits without a long pause, and not before the beep.",
    Reason.MIXED_VOICES: "Only the member should speak. If they did, noise may be the cause.",
    Reason.UNDECIDED: f"Stand nearer. {_ENROL_HERE} Enrolling others there helps too.",
    Reason.TOO_LITTLE_SPEECH: "Speak for longer, and nearer to the microphone.",
    Reason.NO_SPEECH: "Check that the visitor gets the prompt, and the microphone's level.",
    Reason.NOT_SPEECH: "Move the microphone away from the noise.",
    Reason.NARROW_BAND: "Run rtverify engine gmm (or neural), and enrol the member again.",
}
_REFUSALS = {
    "unknown_speaker": ("nobody of that name is enrolled", "Check the name, or invite them."),
    "unknown_card": (
        "nobody has that card or PIN",
        "Give it to its holder, with any leading zeros.",
    ),
    "not_allowed": (
        "they are not enrolled yet, a guest, disabled or expired, or not for this door or hour",
        "See the member's access.",
    ),
    "no_digits": ("the member has no enrolled digits", "Enrol them again, with digits."),
    "not_calibrated": ("this model needs more voices at the site", "Enrol more members or guests."),
    "too_many_members": ("too many members may use a door that takes anyone", "Give them cards."),
    "bad_request": ("the claim had no name and no card", "Set anyone = true only if you mean it."),
    "wait": ("too many failures had started a wait", _WAITS),
    "locked": ("so many failures had locked it", "Find out who tried, then clear the lockout."),
    "forbidden": ("that key may not claim at this door", "See rtverify keys."),
}


class Explanation(NamedTuple):
    why: str
    help: str


def explanation(entry: Entry) -> Explanation | None:
    """None for an accept or a change."""
    if entry.decision == "refused":
        return Explanation(*_REFUSALS.get(entry.reason, (entry.reason, "Run rtverify doctor.")))
    if entry.decision != "reject":
        return None
    why, _, cure = ADVICE.get(entry.reason, entry.reason).partition(": ")
    otherwise = f"{cure.capitalize()}." if cure else "It was no fault of the visitor's. Try again."
    return Explanation(why, _HELP.get(entry.reason, otherwise))
