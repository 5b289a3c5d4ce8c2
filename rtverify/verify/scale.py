"""What is known of a member's scores, and of their impostors', before an attempt begins."""

from typing import Any, NamedTuple

import msgspec

from rtverify.verify.peers import Likenesses, Peers


class ScoreStatistics(NamedTuple):
    """What enrolment speech says of a member's scores, with their anti-model taken off.

    `own` is the mean for their own speech. `impostor` and `spread` are the mean and the standard
    deviation for the `others`' speech, and `site_impostor` and `site_spread` those of all members.
    The door has learnt `door_seconds` of the member's speech, and some of `door_others`', which
    scores `door_impostor` under the member's enrolled model alone.
    """

    likenesses: Likenesses
    others: int
    own: float
    impostor: float = 0.0
    spread: float = 0.0
    site_impostor: float = 0.0
    site_spread: float = 0.0
    door_seconds: float = 0.0
    door_others: int = 0
    door_impostor: float = 0.0


class ImpostorScale(NamedTuple):
    """What a member's scores are measured against.

    `under_anti` is what the anti-model takes off their own score, and so off a peer's. `known`
    is from 0 to 1: how far the site's other voices stand for this member's impostors.
    """

    spread: Any
    mean: Any
    peers: Peers
    seen: Likenesses
    under_anti: Any
    known: Any
    statistics: ScoreStatistics


def weighted_sum(weights: msgspec.Struct, terms: msgspec.Struct) -> Any:
    pairs = zip(msgspec.structs.astuple(weights), msgspec.structs.astuple(terms), strict=True)
    return sum(weight * term for weight, term in pairs)
