"""How many tries a thief gets with a member's card."""

import time

import pytest

from rtverify import Site
from rtverify.daemon.attempt import Claimant
from rtverify.daemon.claims import Claims
from rtverify.daemon.ledger import Ledger
from rtverify.errors import ClaimError
from rtverify.verify.policy import Policy

HOUR = 3600


@pytest.mark.parametrize(
    ("policy", "tries"),
    [
        (Policy(), 17),
        (Policy(false_accept=0.0001), 170),
        (Policy(false_accept=0.002), 8),
        (Policy(false_accept=0.1), 5),
        (Policy(prior=0.5, cost_false_accept=1000, cost_false_reject=1), 17),
        (Policy(prior=0.999, cost_false_accept=1, cost_false_reject=1), 5),
    ],
)
def test_tries_times_the_rate_stay_within_fidos_limit(policy, tries):
    assert policy.most_tries == tries


@pytest.mark.parametrize("hours_between", [0.1, 7, 25, 12 * 24])
def test_no_pace_gives_a_thief_more_than_17_tries(home, monkeypatch, hours_between):
    (home / "settings.toml").write_text("")
    start, tries, refusal = time.time(), 0, None
    with Site() as site:
        claims = Claims(Ledger(site), "front")
        for turn in range(60):
            monkeypatch.setattr(time, "time", lambda at=start + turn * hours_between * HOUR: at)
            try:
                claims.begin(Claimant("alice"), prompts=0)
                tries += 1
            except ClaimError as error:
                refusal = error.code
    assert (tries, refusal) == (17, "locked")
