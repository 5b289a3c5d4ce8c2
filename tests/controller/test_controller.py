"""The controller, against a real daemon."""

import signal
import time

import numpy as np
import pytest

from tests.intercom import Controller, Device
from tests.rig import free_port, until
from tests.speech import hiss, say_digits

CARD = "0012345678"


@pytest.fixture
def relay():
    with Device() as device:
        yield device


@pytest.fixture
def daemon(home, run, serve, relay):
    (home / "settings.toml").write_text(
        "false_accept = 0.01\n[doors.front.controller]\nunlock_seconds = 60\n"
        f'unlock_url = "{relay.url}/on"\nlock_url = "{relay.url}/off"\n'
    )
    run("members", "set", "alice", "--card", CARD)
    return serve("--input", "-")


def calls(relay):
    return "".join(call.path for call in relay.calls)


def visit(controller, daemon, voice="member"):
    time.sleep(0.5)  # or it would be the same tap
    controller.tap(CARD)
    while (shown := controller.shown()).startswith(("Say", "Again")):
        controller.tap(CARD)  # an impatient visitor
        daemon.write(np.append(say_digits(voice, shown.split()[1:]), hiss(11)))
    return shown


def test_only_an_accept_of_its_own_claim_unlocks_and_a_second_tap_changes_nothing(
    home, daemon, relay, run
):
    with Controller(home) as controller:
        daemon.write(np.append(say_digits("member", daemon.claim()["prompt"]), hiss(1)))
        assert daemon.next("decision")["decision"] == "accept"
        controller.tap("")
        controller.tap("9999")
        assert controller.shown() == "Not recognised"
        assert visit(controller, daemon, "impostor") == "Not recognised"
        assert calls(relay) == "/off"
        assert visit(controller, daemon) == "Welcome"
        time.sleep(0.6)
        controller.tap(CARD)
        time.sleep(1)
        assert calls(relay) == "/off/on"
        assert "speaker" not in run("waits").stdout
        assert CARD not in controller.log


@pytest.mark.parametrize("end", ["terminated", "interrupted", "killed", "the daemon dies"])
def test_it_locks_however_it_ends(home, daemon, relay, run, end):
    with Controller(home) as controller:
        assert visit(controller, daemon) == "Welcome"
        if end == "the daemon dies":
            daemon.process.kill()
        elif end == "killed":
            controller.process.kill()
            run("controller", "--lock")  # as its unit does
        else:
            controller.process.send_signal({"terminated": signal.SIGTERM}.get(end, signal.SIGINT))
        until(lambda: calls(relay) == "/off/on/off", 10)


def test_a_relay_that_fails_is_not_asked_to_unlock_twice_but_is_to_lock(home, daemon, relay):
    with Controller(home) as controller:
        relay.status = 500
        assert visit(controller, daemon) == "Please wait"
        until(lambda: calls(relay).count("/off") > 2)
        assert calls(relay).count("/on") == 1 and "answered 500" in controller.log


def test_it_runs_on_another_machine_with_a_key_and_no_site(home, run, serve, relay, tmp_path):
    (home / "settings.toml").write_text(
        'false_accept = 0.01\n[doors.front]\ninput = "-"\n[doors.back]\ninput = "/gone.wav"\n'
    )
    run("members", "set", "alice", "--card", CARD)
    run("keys", "add", "relay", tmp_path / "key", "--door", "front")
    ends = [f"--{name}=tcp://127.0.0.1:{free_port()}" for name in ("events", "requests")]
    daemon = serve(*ends)
    options = (*ends, "--key", tmp_path / "key", "--unlock-url", relay.url)
    with Controller(tmp_path / "nothing", *options) as controller:
        assert visit(controller, daemon) == "Welcome"
        controller.process.terminate()
        assert controller.process.wait(10) == 0
    assert calls(relay) == "/"


def test_an_empty_line_is_the_button_at_a_door_that_takes_anyone(home, serve, tmp_path):
    (home / "settings.toml").write_text(
        "false_accept = 0.01\n[doors.front]\nanyone = true\n[doors.front.controller]\n"
        f'unlock_seconds = 0.2\nunlock_command = ["mkdir", "{tmp_path}/open"]\n'
        f'lock_command = ["sh", "-c", "ls {tmp_path} >> {tmp_path}/seen"]\n'
    )
    daemon = serve("--input", "-")
    with Controller(home) as controller:
        controller.tap("")
        controller.process.stdin.close()
        daemon.write(np.append(say_digits("member", controller.shown().split()[1:]), hiss(1)))
        assert controller.shown() == "Welcome" and controller.process.wait(10) == 0
    assert (tmp_path / "seen").read_text().split() == ["seen", "open", "seen"]


def test_bad_settings_and_a_missing_reader_are_named(home, run):
    assert "/dev/input/by-id" in run("controller", "--reader", "/no/reader", code=2).stderr
    assert "http://" in run("controller", "--unlock-url", "relay.local", code=2).stderr
    (home / "settings.toml").write_text("[doors.front]\nunlock_gpio = 17\n")
    assert "[doors.front.controller]" in run("controller", code=2).stderr
