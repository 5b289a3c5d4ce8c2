import time

import msgspec
import numpy as np
import pytest

from rtverify import Client, DaemonLost
from rtverify.client import Freshness
from rtverify.protocol import DecisionEvent
from tests.rig import until
from tests.speech import hiss, say_digits

ACCEPT = DecisionEvent(
    boot="b",
    seq=5,
    time=100,
    expires=102,
    door="front",
    attempt="a",
    speaker="Alice",
    decision="accept",
    reason="match",
    prompted=True,
    llr=9,
    decided_at=2,
)


def like(**changes):
    return msgspec.structs.replace(ACCEPT, **changes)


@pytest.mark.parametrize(
    "event",
    [
        ACCEPT,
        like(seq=6),
        like(seq=4, attempt="earlier"),
        like(seq=6, attempt="x", time=90, expires=92),
        like(seq=6, attempt="x", time=90, expires=1e9),
        like(seq=6, attempt="x", time=200, expires=202),
        like(seq=6, attempt="x", v=2),
        like(boot="older", attempt="x", time=99.9),
    ],
)
def test_a_repeated_stale_or_out_of_order_accept_is_dropped(event):
    freshness = Freshness()
    assert freshness.admits(ACCEPT, 100.1)
    assert not freshness.admits(event, 100.2)
    assert freshness.admits(like(seq=7, attempt="next"), 100.2)


def test_a_daemon_that_has_been_replaced_is_not_believed():
    freshness = Freshness()
    assert freshness.admits(ACCEPT, 100) and freshness.admits(
        like(boot="c", seq=1, attempt="x"), 100
    )
    assert not freshness.admits(like(seq=6, attempt="y", time=100.5), 100.5)


def answer(daemon, prompt, voice="member"):
    daemon.write(np.concatenate([say_digits(voice, prompt), hiss(1)]))


def test_a_stalled_a_late_and_an_orphaned_subscriber_get_no_usable_accept(home, serve):
    daemon = serve("--input", "-")
    with Client() as stalled:
        attempt = stalled.claim("alice")
        answer(daemon, attempt.prompt)
        accept = daemon.next("decision")
        assert accept["decision"] == "accept"
        with Client() as late, pytest.raises(DaemonLost, match="lost"):
            late.decision(attempt)
        until(lambda: time.time() > accept["expires"])
        with pytest.raises(DaemonLost, match="too late"):
            stalled.decision(attempt)
        attempt = stalled.claim("alice")
        daemon.process.kill()
        daemon = serve("--input", "-")
        answer(daemon, daemon.claim()["prompt"])
        with pytest.raises(DaemonLost, match="restarted"):
            stalled.decision(attempt)
