"""From a card, through an intercom, to a relay, with real processes and real speech."""

import json
import signal
import time

import psutil
import pytest

from tests.intercom import PASSWORD, WholeDoor
from tests.rig import until
from tests.speech import counters, real_answer


@pytest.mark.parametrize("codec", ["aac", "g711"])
def test_a_card_and_the_members_answer_open_the_door_and_a_strangers_do_not(empty_home, codec):
    member, stranger = counters()[0], counters()[11]
    with WholeDoor(empty_home, codec) as door:
        assert door.visit(stranger).words == ["not-recognised"]
        assert not door.relay.calls
        assert door.visit(member).words == ["welcome"]
        until(lambda: door.relay.calls)
        processes = psutil.Process().children(recursive=True)
        shown = [p.cmdline() for p in processes if p.status() != psutil.STATUS_ZOMBIE]
        door.controller.process.send_signal(signal.SIGTERM)
        assert door.controller.process.wait(10) == 0
        assert [call.path for call in door.relay.calls] == ["/relay/0?turn=on&timer=1"]
        first, second = door.daemon.next("decision"), door.daemon.next("decision")
        assert first["reason"] != "output_failed" and second["reason"] == "match"
        assert door.daemon.door(lambda status: status["echo_seconds"])
        told = json.dumps([shown, door.daemon.seen, door.daemon.log, door.controller.log])
        assert "rtverify" in told and PASSWORD not in told
        assert all(PASSWORD.encode() not in f.read_bytes() for f in empty_home.glob("audit.db*"))


def test_a_stream_that_is_killed_or_frozen_in_mid_answer_rejects_and_comes_back(empty_home):
    member = counters()[0]
    with WholeDoor(empty_home, "aac") as door:
        bell = door.bell
        for fail, mend in ((bell.kill, bell.start), (bell.freeze, bell.thaw)):
            asked = door.tap()
            began = door.loudspeaker.answer(real_answer(member, asked.digits), asked)
            time.sleep(began + 1 - time.monotonic())
            fail()
            assert door.daemon.next("decision")["reason"] == "input_failed"
            fault = door.daemon.door(lambda status: status["state"] == "fault")["fault"]
            assert f"rtsp://127.0.0.1:{bell.port}" in fault and PASSWORD not in door.daemon.log
            assert door.loudspeaker.next().words == ["not-recognised"]
            mend()
            door.daemon.door(lambda status: status["state"] == "idle")
        assert not door.relay.calls
