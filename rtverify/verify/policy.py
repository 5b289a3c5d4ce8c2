"""What the operator asks of the decisions."""

from typing import Annotated, NamedTuple

import msgspec

DEFAULT_FALSE_ACCEPT = 0.001
FALSE_ACCEPT_RANGE = (1e-6, 0.1)

STOLEN_CARD_RISK = 0.017
"""FIDO's limit on a thief's tries times the false-accept rate."""

FEWEST_TRIES = 5

Positive = Annotated[float, msgspec.Meta(gt=0, le=1e9)]


class Limits(NamedTuple):
    """On an answer's speech, on a pause in it, and on the wait for it, if that has a limit.

    If it `sets_aside` speech that may not be the visitor's, it goes on waiting for theirs.
    """

    speech_seconds: float
    pause_seconds: float
    wait_seconds: float | None = None
    sets_aside: bool = True


class Policy(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A false-accept rate, or else a prior and two costs; and an attempt's limits in audio time.

    `prior` is the chance that a claim is true.
    """

    false_accept: float | None = None
    prior: Annotated[float, msgspec.Meta(gt=0, lt=1)] | None = None
    cost_false_accept: Positive | None = None
    cost_false_reject: Positive | None = None
    max_speech_seconds: Annotated[float, msgspec.Meta(ge=2, le=6)] = 6.0
    max_pause_seconds: Annotated[float, msgspec.Meta(ge=1, le=10)] = 2.5

    def __post_init__(self) -> None:
        risk = (self.prior, self.cost_false_accept, self.cost_false_reject)
        if None in risk and risk != (None, None, None):
            raise ValueError("give prior, cost_false_accept and cost_false_reject together")
        if self.prior is not None and self.false_accept is not None:
            raise ValueError("give false_accept, or a prior and costs, but not both")
        least, most = FALSE_ACCEPT_RANGE
        if self.false_accept is not None and not least <= self.false_accept <= most:
            raise ValueError(
                f"false_accept is a fraction from {least:f} to {most} (0.001 is 0.1%),"
                f" not {self.false_accept}"
            )

    @property
    def limits(self) -> Limits:
        return Limits(self.max_speech_seconds, self.max_pause_seconds)

    @property
    def rate(self) -> float:
        return self.false_accept or DEFAULT_FALSE_ACCEPT

    @property
    def most_tries(self) -> int:
        """How many failures in a row lock a name. Under costs, Wald's bound stands for the rate."""
        rate = self.rate if self.bayes_odds is None else 1 / self.bayes_odds
        return max(FEWEST_TRIES, int(round(STOLEN_CARD_RISK / rate, 6)))

    @property
    def bayes_odds(self) -> float | None:
        """The likelihood ratio above which accepting is the lesser risk, if costs are given."""
        if self.prior is None or self.cost_false_accept is None or self.cost_false_reject is None:
            return None
        return self.cost_false_accept * (1 - self.prior) / (self.cost_false_reject * self.prior)
