"""A door that says its prompts, and a client that says them itself."""

import json
import shutil
import time

import numpy as np
import pytest

from rtverify import Client, protocol
from rtverify.talkback.clips import SHIPPED
from tests.intercom import Air, Loudspeaker, PipedDoor
from tests.rig import until
from tests.speech import CLIPS, hiss, say_digits


@pytest.fixture
def door(home, serve):
    """It is heard faster than real time."""

    def door(settings=""):
        (home / "settings.toml").write_text(
            f'false_accept = 0.01\n{settings}\n[doors.front]\noutput = "{speaker.url}"\n'
        )
        daemon = serve("--input", "-")
        speaker.write = daemon.write
        return daemon, speaker

    with PipedDoor() as speaker:
        yield door


def test_it_asks_again_welcomes_and_counts_its_time_from_the_beep(door):
    daemon, speaker = door("claim_seconds = 1")
    prompt = daemon.claim()["prompt"]
    assert speaker.next().words == ["say", *prompt]
    daemon.write(np.append(say_digits("member", prompt[:2] + prompt[:3] + prompt[4:]), hiss(3)))
    again = speaker.next()
    assert again.words == ["again", *daemon.next("prompt")["prompt"]]
    daemon.write(np.append(say_digits("member", again.digits), hiss(1)))
    assert speaker.next().words == ["welcome"]
    assert daemon.next("decision")["answers"] == 2

    daemon.claim()
    speaker.next()
    daemon.write(hiss(3))
    decision = daemon.next("decision")
    assert (decision["reason"], decision["llr"], decision["decided_at"]) == ("no_speech", None, 1)
    assert speaker.next().words == ["not-recognised"]


def test_it_gives_no_reason_but_a_wait(door):
    daemon, speaker = door()
    assert daemon.claim("gus")["error"] == "not_allowed"
    assert speaker.next().words == ["not-recognised"]
    errors = [daemon.ask(op="claim", card=f"999{n}")["error"] for n in range(6)]
    assert errors == ["unknown_card"] * 5 + ["wait"]
    until(lambda: daemon.ask(op="claim", card="9999") and not speaker.sayings.empty())
    assert speaker.next().words == ["please-wait"]


def test_an_intercom_that_fetches_its_sound_and_is_silent_while_it_speaks(home, serve):
    with Loudspeaker(Air(lambda _: None), delay=0) as speaker:
        output = speaker.url + "/api/ffmpeg?dst=door&file={url}"
        (home / "settings.toml").write_text(
            f'false_accept = 0.01\n[doors.front]\noutput = "{output}"\n'
        )
        daemon = serve("--input", "-")
        daemon.claim()
        asked = speaker.next()
        time.sleep(asked.over_at + 0.3 - time.monotonic())
        daemon.write(np.append(say_digits("member", asked.digits), hiss(1)))
        assert daemon.next("decision")["reason"] == "match"
        speaker.air.closed = True


def test_a_sound_card_that_its_own_microphone_hears(home, sound, serve):
    (home / "settings.toml").write_text(
        'false_accept = 0.01\n[doors.front]\noutput = "loudspeaker"\n'
    )
    sound.play(hiss(60))
    daemon = serve(env=sound.env)
    daemon.door(lambda door: door["state"] == "idle")
    prompt = daemon.claim()["prompt"]
    until(lambda: len(sound.pactl("list", "short", "sink-inputs").splitlines()) == 2)
    time.sleep(2)
    until(lambda: len(sound.pactl("list", "short", "sink-inputs").splitlines()) == 1)
    sound.play(np.append(hiss(0.3), say_digits("member", prompt)))
    assert daemon.next("decision")["reason"] == "match"
    assert daemon.door(lambda door: door["attempt"] is None)["echo_seconds"] is not None


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ('["sh", "-c", "echo no http://u:hush@cam/x >&2; exit 3"]', "speak: no http://cam"),
        ('["/no/such/player"]', "cannot run /no/such/player"),
    ],
)
def test_a_door_that_cannot_speak_rejects_and_says_why(home, serve, run, output, cause):
    (home / "settings.toml").write_text(f'[doors.front]\ninput = "-"\noutput = {output}\n')
    assert cause in run("doctor", code=2).stdout
    daemon = serve()
    daemon.claim()
    assert daemon.next("decision")["reason"] == "output_failed"
    assert cause in daemon.door(lambda door: door["fault"])["fault"] and "hush" not in daemon.log


def test_doctor_refuses_clips_in_a_members_voice(home, run, tmp_path):
    clips = shutil.copytree(SHIPPED, tmp_path / "clips")
    (home / "settings.toml").write_text(
        f'false_accept = 0.01\n[doors.front]\ninput = "-"\noutput = ["true"]\nclips = "{clips}"\n'
    )
    shutil.copytree(CLIPS / "impostor/said", clips, dirs_exist_ok=True)
    assert "clips" not in {f["check"] for f in json.loads(run("doctor", "--json").stdout)}
    shutil.copytree(CLIPS / "member/said", clips, dirs_exist_ok=True)
    assert "sound like Alice" in run("doctor", code=2).stdout


def test_a_client_that_speaks_is_not_heard_until_it_says_so(door):
    daemon, speaker = door()
    with Client() as client:
        attempt = client.claim("alice", speaks=True)
        daemon.write(np.append(say_digits("impostor", attempt.prompt), hiss(3)))
        time.sleep(2)  # longer than a pipe may otherwise stall
        client.listen(attempt)
        daemon.write(np.append(say_digits("member", attempt.prompt), hiss(1)))
        assert client.decision(attempt).accepted
        assert speaker.sayings.empty()


def test_a_client_that_never_says_so_gains_only_a_few_seconds(home, serve):
    (home / "settings.toml").write_text("claim_seconds = 1\n")
    daemon = serve("--input", "-")
    air = Air(lambda data: daemon.write(np.frombuffer(data, "<i2") / 32768))
    daemon.claim(speaks=True)
    began, decision = daemon.next("attempt"), daemon.next("decision")
    air.closed = True
    assert decision["reason"] == "no_speech"
    assert decision["time"] - began["time"] > protocol.SPEAKING_SECONDS
