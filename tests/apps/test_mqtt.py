import contextlib
import itertools
import json
import queue
import shutil
import signal
import socket
import subprocess
import threading
import time

import msgspec
import numpy as np
import paho.mqtt.client as paho
import pytest

from rtverify.apps.broker import explain
from rtverify.apps.mqtt import Bridge, level
from rtverify.protocol import DoorStatus, StatusEvent
from rtverify.store.home import Home
from rtverify.store.settings import Mqtt, load_settings
from tests.needs import need, need_program
from tests.rig import RTVERIFY, free_port, until
from tests.speech import hiss, say_digits

MOSQUITTO = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")


class Broker(msgspec.Struct):
    """A mosquitto on loopback, with one port for TLS and one for plain MQTT."""

    port: int
    plain_port: int
    certificate: str

    def table(self, **changes):
        """An [mqtt] table that works, unless `changes` spoil it. None leaves a key out."""
        keys = {"host": "127.0.0.1", "port": self.port, "node": "n1", "ca_file": self.certificate}
        keys |= {"username": "door", "password": "secret", **changes}
        lines = [
            f"{key} = {json.dumps(value)}\n" for key, value in keys.items() if value is not None
        ]
        return "[mqtt]\n" + "".join(lines)

    @contextlib.contextmanager
    def listen(self):
        """Yield a client, and the messages on every topic, the retained ones first."""
        messages, subscribed = queue.Queue(), threading.Event()
        client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        client.username_pw_set("door", "secret")
        client.on_message = lambda _, __, message: messages.put(message)
        client.on_subscribe = lambda *_: subscribed.set()
        client.connect("127.0.0.1", self.plain_port)
        client.subscribe("#")
        client.loop_start()
        try:
            assert subscribed.wait(30)
            yield client, iter(lambda: messages.get(timeout=30), None)
        finally:
            client.disconnect()
            client.loop_stop()

    def retained(self):
        with self.listen() as (client, messages):
            client.publish("end", "")
            before_end = itertools.takewhile(lambda m: m.topic != "end", messages)
            return {m.topic: m.payload for m in before_end if m.retain}

    def topics_of(self, door):
        return [topic for topic in self.retained() if f"/{door}" in topic]


@pytest.fixture
def broker(tmp_path):
    need(MOSQUITTO, "the program mosquitto")
    need_program("openssl", "mosquitto_passwd")
    port = free_port()
    plain_port = next(other for other in iter(free_port, None) if other != port)
    for command in (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key"
        " -out cert -subj /CN=broker -addext subjectAltName=IP:127.0.0.1",
        "mosquitto_passwd -c -b passwords door secret",
    ):
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "conf").write_text(
        f"user {tmp_path.owner()}\nlistener {port} 127.0.0.1\ncertfile cert\nkeyfile key\n"
        f"listener {plain_port} 127.0.0.1\npassword_file passwords\n"
    )

    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", plain_port)) == 0

    with subprocess.Popen(
        [MOSQUITTO, "-c", "conf"], cwd=tmp_path, stderr=subprocess.DEVNULL
    ) as process:
        try:
            until(listening)
            yield Broker(port, plain_port, str(tmp_path / "cert"))
        finally:
            process.kill()


@pytest.fixture
def configure(empty_home):
    """Write the settings of a site that has nothing else, with a piped input at each door."""

    def configure(table, doors=("front",)):
        empty_home.mkdir(exist_ok=True)
        tables = [f'[doors.{door}]\ninput = "-"\n' for door in doors]
        draft = empty_home / "draft"
        draft.write_text("".join(tables) + table)
        draft.replace(empty_home / "settings.toml")

    return configure


class Heartbeats:
    """Stands in for a client of a daemon that serves `doors`."""

    alive = True

    def __init__(self, doors):
        self._boots = itertools.count()
        self.restart(doors)

    def restart(self, doors):
        states = [DoorStatus(door, "idle", None, None, True, None) for door in doors]
        self._status = StatusEvent(boot=str(next(self._boots)), doors=states)

    def receive(self, _):
        time.sleep(0.01)
        return self._status


@contextlib.contextmanager
def bridging(*doors):
    """Run a bridge in this process, and yield its daemon."""
    home, daemon, stopping = Home.find(), Heartbeats(doors), threading.Event()
    bridge = Bridge(load_settings(home).mqtt, home)
    thread = threading.Thread(target=bridge.run, args=(daemon, stopping))
    thread.start()
    try:
        yield daemon
    finally:
        stopping.set()
        thread.join()


def doctors_finding(run):
    findings = json.loads(run("doctor", "--json", code=2).stdout)  # there is no site
    return next(finding for finding in findings if finding["check"] == "mqtt")


def test_names_cannot_become_wildcards_or_collide():
    levels = [level(name) for name in ("a/b", "a+b", "a#b", "a b", "a-b", "门", "门门")]
    assert len(set(levels)) == len(levels)
    assert not set("/+#") & set("".join(levels))


def test_the_bridge_reports_to_home_assistant_and_retains_no_decision(home, serve, broker):
    (home / "settings.toml").write_text('[doors."hall/#"]\ninput = "-"\n' + broker.table())
    daemon = serve()
    with broker.listen() as (_, messages), subprocess.Popen([*RTVERIFY, "mqtt"]) as bridge:
        try:
            config = json.loads(
                next(m for m in messages if m.topic.startswith("homeassistant/event/")).payload
            )
            daemon.write(np.concatenate([say_digits("member", daemon.claim()["prompt"]), hiss(1)]))
            decision = json.loads(
                next(m for m in messages if m.topic == config["state_topic"]).payload
            )
            assert (decision["event_type"], decision["speaker"], decision["door"]) == (
                "accept",
                "Alice",
                "hall/#",
            )
            kept = broker.retained()
            assert kept[config["availability_topic"]] == b"online"
            assert (
                config["state_topic"] not in kept
                and config["state_topic"].replace("decision", "health") in kept
            )
            daemon.process.kill()
            assert next(
                m
                for m in messages
                if m.topic == config["availability_topic"] and m.payload == b"offline"
            )
        finally:
            bridge.terminate()
    assert bridge.returncode == 0


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ("plain broker", ["does not speak TLS", "tls = false"]),
        ("plain bridge", ["hung up", "tls = true"]),
        ("certificate", ["not trusted", "ca_file"]),
        ("password", ["refused", "password"]),
        ("port", ["nothing listens", "tls = false"]),
    ],
)
def test_the_bridge_and_doctor_name_the_cause_and_the_cure(
    broker, configure, run, caplog, mistake, words
):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        changes = {
            "plain broker": {"port": broker.plain_port},
            "plain bridge": {"tls": False},
            "certificate": {"ca_file": None},
            "password": {"password": "wrong"},
            "port": {"port": deaf.getsockname()[1]},
        }
        configure(broker.table(**changes[mistake]))
        finding = doctors_finding(run)
        with bridging("front"):
            until(lambda: caplog.messages)
    assert finding["status"] == "fault"
    for word in words:
        assert word in finding["message"] and word in caplog.messages[0]


def test_the_default_port_is_named_when_nothing_listens_on_it():
    advice = explain(Mqtt(host="broker"), ConnectionRefusedError())
    assert "nothing listens on broker:8883" in advice and "tls = false" in advice


@pytest.mark.parametrize("host", ["", "a..b"])
def test_a_host_that_cannot_be_one_is_refused(configure, run, host):
    configure(f'[mqtt]\nhost = "{host}"\n')
    assert "cannot use the host" in doctors_finding(run)["message"]


def test_doctor_tries_the_broker_without_disturbing_the_bridge(broker, configure, run):
    configure(broker.table(tls=False, port=broker.plain_port))
    with broker.listen() as (client, messages), bridging("front"):
        next(m for m in messages if m.payload == b"online")
        assert doctors_finding(run)["status"] == "ok"
        client.publish("end", "")
        since = itertools.takewhile(lambda m: m.topic != "end", messages)
        assert b"offline" not in [m.payload for m in since]


def test_a_door_removed_while_the_bridge_was_down_leaves_home_assistant(broker, configure):
    configure(broker.table(node="n2"), ["shed"])
    with bridging("shed"):
        until(lambda: len(broker.topics_of("shed")) == 6)
    configure(broker.table(), ["front", "back", "garage"])
    with bridging("front", "back", "garage"):
        until(lambda: len(broker.topics_of("garage")) == 6)
    configure(broker.table(), ["front", "back"])
    with bridging("front"):
        until(lambda: not broker.topics_of("garage"))
    # Neither a door that is not served just now, nor another node's, has been removed.
    assert [len(broker.topics_of(door)) for door in ("front", "back", "shed")] == [6, 6, 6]


def test_a_running_bridge_follows_the_settings_when_the_daemon_restarts(broker, configure):
    configure(broker.table(), ["front", "garage"])
    with bridging("front", "garage") as daemon:
        until(lambda: len(broker.topics_of("garage")) == 6)
        configure(broker.table(), ["front"])
        daemon.restart(["front"])
        until(lambda: not broker.topics_of("garage"))
        configure(broker.table(), ["front", "garage"])
        daemon.restart(["front", "garage"])
        until(lambda: len(broker.topics_of("garage")) == 6)


def test_no_door_is_cleared_while_the_settings_cannot_be_read(broker, configure, caplog):
    configure(broker.table(), ["front", "garage"])
    with bridging("front", "garage") as daemon:
        until(lambda: len(broker.topics_of("garage")) == 6)
        configure("not TOML")
        daemon.restart(["front"])
        until(lambda: "cannot tell which doors" in caplog.text)
    assert len(broker.topics_of("garage")) == 6


def test_the_bridge_stops_cleanly_at_a_hangup(broker, configure):
    def as_without_nohup():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)

    configure(broker.table())
    with subprocess.Popen([*RTVERIFY, "mqtt"], preexec_fn=as_without_nohup) as bridge:
        try:
            until(broker.retained)
            bridge.send_signal(signal.SIGHUP)
            assert bridge.wait(30) == 0
        finally:
            bridge.kill()


def test_home_assistant_sees_prompts_refusals_and_lockouts(home, serve, broker):
    (home / "settings.toml").write_text('[doors.front]\ninput = "-"\n' + broker.table())
    daemon = serve()
    with broker.listen() as (_, messages), subprocess.Popen([*RTVERIFY, "mqtt"]) as bridge:

        def reported(what):
            return json.loads(
                next(m for m in messages if m.topic.endswith(f"front/{what}")).payload
            )

        try:
            reported("health")
            for _ in range(5):
                granted = daemon.claim()
                assert reported("prompt")["prompt"] == granted["prompt"]
                daemon.ask(op="cancel", attempt=granted["attempt"])
                daemon.next("decision")
            lockout = reported("lockout")
            assert (lockout["event_type"], lockout["retry_after"]) == ("wait", 30)
            daemon.ask(op="claim", card="0012345678")
            refusal = reported("refusal")
            assert refusal["error"] == "unknown_card" and "0012345678" not in json.dumps(refusal)
            assert {t.rpartition("/")[2] for t in broker.retained()} == {
                "config",
                "health",
                "availability",
            }
        finally:
            bridge.terminate()
