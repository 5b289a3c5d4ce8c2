"""Reporting what happens at doors, and their health, to an MQTT broker, for Home Assistant.

It takes no commands. It subscribes only to its own retained topics, to find those of doors that
have been removed, and never reads a payload.
"""

import hashlib
import logging
import queue
import re
import socket
import threading
from collections.abc import Iterator

import msgspec
from paho.mqtt.client import MQTTMessage

from rtverify.apps import broker
from rtverify.client import Client
from rtverify.errors import RtverifyError
from rtverify.protocol import (
    AttemptEvent,
    DecisionEvent,
    DoorEvent,
    PromptEvent,
    RefusalEvent,
    StatusEvent,
)
from rtverify.store.home import Home
from rtverify.store.settings import Mqtt, read_settings

log = logging.getLogger(__name__)

EVENT_TYPES = {
    "decision": ["accept", "reject"],
    "prompt": ["first", "again"],
    "refusal": ["refused"],
    "lockout": ["wait", "locked"],
}
COMPONENTS = {**dict.fromkeys(EVENT_TYPES, "event"), "health": "binary_sensor"}
"""A door's entities, and the kind that each is in Home Assistant."""


def level(name: str) -> str:
    """`name` as one level of a topic: it has no wildcard or slash, and no other name gives it."""
    plain = re.sub("[^a-zA-Z0-9-]+", "-", name)
    return (
        name
        if plain == name
        else f"{plain.strip('-')}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    )


def _reported_as(event: DoorEvent) -> Iterator[tuple[str, str]]:
    """The entities that `event` sets off, each with its type of event."""
    if isinstance(event, AttemptEvent) and event.prompt:
        yield "prompt", "first"
    elif isinstance(event, PromptEvent):
        yield "prompt", "again"
    elif isinstance(event, DecisionEvent):
        yield "decision", event.decision
        if event.locked or event.retry_after:
            yield "lockout", "locked" if event.locked else "wait"
    elif isinstance(event, RefusalEvent):
        yield "refusal", "refused"
        if event.error == "locked" or event.retry_after:
            yield "lockout", "locked" if event.error == "locked" else "wait"


class Bridge:
    """Passes one daemon's events on to a broker, and reconnects for as long as it takes."""

    def __init__(self, settings: Mqtt, home: Home) -> None:
        self._settings, self._home = settings, home
        self._name = settings.node or socket.gethostname()
        self._node = level(self._name)
        self._availability = f"rtverify/{self._node}/availability"
        self._retained: dict[str, bytes] = {}
        self._status = StatusEvent(doors=[])
        self._connected = threading.Event()
        self._found: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._broker = broker.make_client(
            settings, f"rtverify-{self._node}", self._on_connect, log.warning
        )
        self._broker.will_set(self._availability, "offline", qos=1, retain=True)
        self._broker.on_message = lambda _, __, message: self._on_message(message)

    def run(self, client: Client, stopping: threading.Event) -> None:
        self._broker.loop_start()
        try:
            while not stopping.is_set():
                event = client.receive(0.25)
                if self._connected.is_set():  # a restarted broker may have forgotten everything
                    self._connected.clear()
                    self._retained.clear()
                if isinstance(event, StatusEvent):
                    self._report(event)
                elif isinstance(event, DoorEvent):
                    self._pass_on(event)
                self._clear_removed({self._found.get() for _ in range(self._found.qsize())})
                self._retain(self._availability, b"online" if client.alive else b"offline")
        finally:
            self._retain(self._availability, b"offline")
            self._broker.disconnect()
            self._broker.loop_stop()

    def _pass_on(self, event: DoorEvent) -> None:
        """At most once and never retained: nothing may deliver it late."""
        for what, event_type in _reported_as(event):
            payload = {"event_type": event_type, **msgspec.structs.asdict(event)}
            self._broker.publish(self._topic(event.door, what), msgspec.json.encode(payload))

    def _on_connect(self) -> None:
        log.info("connected to %s", broker.address(self._settings))
        self._connected.set()
        self._ask_what_is_retained()

    def _ask_what_is_retained(self) -> None:
        """The broker answers every subscription, even a repeated one, with what it retains."""
        prefix = self._settings.discovery_prefix
        for component in set(COMPONENTS.values()):
            self._broker.subscribe(f"{prefix}/{component}/rtverify_{self._node}/+/config")
        self._broker.subscribe(f"rtverify/{self._node}/+/health")

    def _on_message(self, message: MQTTMessage) -> None:
        if message.retain:
            self._found.put(message.topic)

    def _clear_removed(self, topics: set[str]) -> None:
        """Clear those of `topics` whose door is neither in the settings nor being served."""
        if not topics:
            return
        try:
            doors = list(read_settings(self._home.settings).doors)
        except (RtverifyError, OSError) as error:
            log.warning("cannot tell which doors have been removed: %s", error)
            return
        doors += [door.door for door in self._status.doors]
        kept = {self._config_topic(door, what) for door in doors for what in COMPONENTS}
        kept |= {self._topic(door, "health") for door in doors}
        for topic in sorted(topics - kept):
            log.info("clearing %s, since its door has been removed", topic)
            self._retained.pop(topic, None)
            self._broker.publish(topic, b"", retain=True)

    def _topic(self, door: str, what: str) -> str:
        return f"rtverify/{self._node}/{level(door)}/{what}"

    def _config_topic(self, door: str, what: str) -> str:
        prefix = self._settings.discovery_prefix
        return f"{prefix}/{COMPONENTS[what]}/rtverify_{self._node}/{level(door)}_{what}/config"

    def _retain(self, topic: str, payload: bytes) -> None:
        if self._retained.get(topic) != payload and self._broker.is_connected():
            self._retained[topic] = payload
            self._broker.publish(topic, payload, retain=True)

    def _report(self, status: StatusEvent) -> None:
        if status.boot != self._status.boot:  # a new daemon has read the settings anew
            self._ask_what_is_retained()
        self._status = status
        for door in status.doors:
            health = {
                "door": door.door,
                "problem": "ON" if door.fault else "OFF",
                "fault": door.fault,
            }
            entities: dict[str, dict[str, object]] = {
                **{what: {"event_types": types} for what, types in EVENT_TYPES.items()},
                "health": {
                    "device_class": "problem",
                    "value_template": "{{ value_json.problem }}",
                    "json_attributes_topic": self._topic(door.door, "health"),
                },
            }
            for what, config in entities.items():
                config |= {
                    "name": f"{door.door} {what}",
                    "unique_id": f"rtverify_{self._node}_{level(door.door)}_{what}",
                    "state_topic": self._topic(door.door, what),
                    "availability_topic": self._availability,
                    "device": {
                        "identifiers": [f"rtverify_{self._node}"],
                        "name": f"rtverify {self._name}",
                    },
                }
                self._retain(self._config_topic(door.door, what), msgspec.json.encode(config))
            self._retain(self._topic(door.door, "health"), msgspec.json.encode(health))
