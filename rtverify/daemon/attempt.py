"""An attempt at a door, as the daemon keeps it."""

import secrets
from dataclasses import dataclass, field

from rtverify.store.lockout import Kind
from rtverify.verify.outcome import Reason
from rtverify.verify.verifier import Verifier


@dataclass
class Attempt:
    """`recordings` (by person and id) and the site's `revision` are as they were when it began.

    Under a standing claim it is `announced` only once speech has begun.
    `stopped` is a reason from outside to reject, and counts until the decision is published.
    `locked` is set as it is logged, if it leaves the name waiting for an operator.
    """

    door: str
    speaker: str
    recordings: set[tuple[str, int]]
    revision: str | None
    prompt: str | None
    standing: bool
    verifier: Verifier
    key: str | None = None
    id: str = field(default_factory=lambda: secrets.token_hex(12))
    announced: bool = False
    stopped: Reason | None = None
    locked: bool = False

    @property
    def runs(self) -> list[tuple[Kind, str]]:
        """What a failure counts against. Passers-by must not lock out a standing claim's member."""
        door: tuple[Kind, str] = ("door", self.door)
        return [door] if self.standing else [door, ("speaker", self.speaker)]
