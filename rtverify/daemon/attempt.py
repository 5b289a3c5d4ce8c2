"""An attempt at a door, as the daemon keeps it."""

import secrets
from dataclasses import dataclass, field
from typing import NamedTuple

from rtverify.store.lockout import Kind
from rtverify.verify.outcome import Reason
from rtverify.verify.search import Search
from rtverify.verify.verifier import Verifier


class Claimant(NamedTuple):
    """Who a claim says is there: a `speaker`, the holder of a `card`, or with neither, anyone.

    `by` names the client, as the log does, if it has a name.
    """

    speaker: str | None = None
    card: str | None = None
    by: str | None = None


@dataclass
class Attempt:
    """`recordings` (each member's, by person and id) and `revision` are as they were when it began.

    `claimed` is empty for a claim with no name, and `card` is the digest of one that was shown.
    Under a standing claim it is `announced` only once speech has begun.
    `stopped` is a reason from outside to reject, and counts until the decision is published.
    `locked` and `retry_after` are set as it is logged, if the next claim will be refused.
    """

    door: str
    claimed: str
    recordings: dict[str, set[tuple[str, int]]]
    revision: str | None
    prompt: str | None
    standing: bool
    search: Search
    by: str | None = None
    card: str | None = None
    client_speaks: bool = False
    id: str = field(default_factory=lambda: secrets.token_hex(12))
    announced: bool = False
    stopped: Reason | None = None
    locked: bool = False
    retry_after: float | None = None

    @property
    def verifier(self) -> Verifier:
        return self.search.leader

    def speaker(self, reason: Reason | None = None) -> str:
        """A claim with no name gets one only by being accepted."""
        return self.search.name if reason is Reason.MATCH else self.claimed

    @property
    def own_run(self) -> tuple[Kind, str]:
        """The run of failures that can lock it out."""
        return ("speaker", self.claimed) if self.claimed else ("anyone", self.door)

    @property
    def runs(self) -> list[tuple[Kind, str]]:
        """What a failure counts against. Passers-by must not lock out a standing claim's member."""
        door: tuple[Kind, str] = ("door", self.door)
        return [door] if self.standing else [door, self.own_run]
