"""Every message that crosses a socket, defined once for the daemon and its clients."""

from typing import Annotated, Literal

import msgspec

VERSION = 1
HEARTBEAT_SECONDS = 1.0
EVENT_LIFE_SECONDS = 2.0
MAX_REQUEST_BYTES = 4096
SPEAKING_SECONDS = 8.0
"""The door listens after this long, even if a client that speaks has not said so."""

PASSING_ERRORS = frozenset({"wait", "busy", "input_failed"})
"""The refusals for which a visitor is told to wait. Of any other they are told nothing."""

Text = Annotated[str, msgspec.Meta(min_length=1, max_length=400)]


class Claim(msgspec.Struct, tag_field="op", tag="claim", omit_defaults=True):
    """It has a `speaker`, or a `card` or PIN; or neither, at a door that takes anyone.

    `expires`, in Unix time, keeps a claim that waited in a queue from starting an attempt.
    `prompts` is how many the client can show in one attempt. No more than two are used. A client
    that `speaks` them itself sends `Listen` after each. Over ipc, `by` says for whom it asks.
    """

    speaker: Text | None = None
    door: Text | None = None
    expires: float | None = None
    prompts: Annotated[int, msgspec.Meta(ge=1)] | None = None
    card: Text | None = None
    speaks: bool = False
    by: Text | None = None


class Listen(msgspec.Struct, tag_field="op", tag="listen"):
    attempt: Text


class Cancel(msgspec.Struct, tag_field="op", tag="cancel"):
    attempt: Text


Request = Claim | Listen | Cancel


class Granted(msgspec.Struct, kw_only=True):
    """The reply to a claim that began an attempt, or to a request about one.

    Here and in events, `speaker` is empty for a claim with no name, until that is accepted.
    """

    ok: Literal[True] = True
    attempt: str
    prompt: str | None
    door: str
    speaker: str
    boot: str


class Refused(msgspec.Struct, kw_only=True):
    """`retry_after` is in seconds, and set when `error` is `wait`."""

    ok: Literal[False] = False
    error: str
    message: str
    retry_after: float | None = None


class Event(msgspec.Struct, kw_only=True):
    """What every event carries. The publisher fills these in."""

    v: int = VERSION
    boot: str = ""
    seq: int = 0
    time: float = 0.0
    expires: float = 0.0


class DoorEvent(Event, kw_only=True):
    """One that is about a single door."""

    door: str


class AttemptEvent(DoorEvent, kw_only=True):
    attempt: str
    speaker: str
    prompt: str | None


class PromptEvent(DoorEvent, kw_only=True):
    """The same attempt asks for a further answer."""

    attempt: str
    speaker: str
    prompt: str


class ProgressEvent(DoorEvent, kw_only=True):
    attempt: str
    speaker: str
    llr: float | None
    upper: float
    lower: float
    speech_seconds: float
    audio_seconds: float
    frame_llr: float | None = None


class DecisionEvent(DoorEvent, kw_only=True):
    attempt: str
    speaker: str
    decision: Literal["accept", "reject"]
    reason: str
    prompted: bool
    llr: float | None
    decided_at: float
    locked: bool = False
    answers: int = 1
    retry_after: float | None = None
    by: str | None = None

    @property
    def accepted(self) -> bool:
        return self.decision == "accept"


class RefusalEvent(DoorEvent, kw_only=True):
    """A claim that began no attempt."""

    attempt: None = None
    speaker: str
    error: str
    retry_after: float | None


DoorState = Literal["idle", "listening", "enrolling", "starting", "fault"]


class DoorStatus(msgspec.Struct):
    """`fault` says what is wrong, if anything is. `attempt` is the one being heard."""

    door: str
    state: DoorState
    fault: str | None
    attempt: str | None
    prompts: bool
    level_db: float | None
    anyone: bool = False
    echo_seconds: float | None = None


class StatusEvent(Event, kw_only=True):
    doors: list[DoorStatus]


TOPICS: dict[type[Event], bytes] = {
    AttemptEvent: b"attempt",
    PromptEvent: b"prompt",
    ProgressEvent: b"progress",
    DecisionEvent: b"decision",
    RefusalEvent: b"refusal",
    StatusEvent: b"status",
}

Z85Key = Annotated[str, msgspec.Meta(pattern=r"^[-0-9a-zA-Z.:+=^!/*?&<>()\[\]{}@%$#]{40}$")]


class KeyFile(msgspec.Struct):
    """What `rtverify keys add` writes for a client: its CURVE pair, and the daemon's public key."""

    version: Literal[1]
    server: Z85Key
    public: Z85Key
    secret: Z85Key
