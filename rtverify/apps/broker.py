"""Connecting to an MQTT broker, and naming the cause and the cure when that fails."""

import queue
import re
import secrets
import socket
import ssl
import sys
from collections.abc import Callable

import paho.mqtt.client as paho
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from rtverify.errors import RtverifyError
from rtverify.store.settings import Mqtt

TLS_PORT, PLAIN_PORT = 8883, 1883
KEEPALIVE_SECONDS = 15
TRY_SECONDS = 10

_PLAIN_CURE = (
    "if the broker speaks plain MQTT, as Home Assistant's does until it is given a certificate,"
    f" set tls = false under [mqtt] (the port is then {PLAIN_PORT} unless you give one)"
)


def port(settings: Mqtt) -> int:
    return settings.port or (TLS_PORT if settings.tls else PLAIN_PORT)


def address(settings: Mqtt) -> str:
    return f"{settings.host}:{port(settings)}"


def make_client(
    settings: Mqtt,
    client_id: str,
    on_connect: Callable[[], None],
    on_trouble: Callable[[str], None],
) -> paho.Client:
    """A client that connects, and keeps reconnecting, once its loop is started.

    Each try ends in a call of `on_connect` or of `on_trouble`, from the loop's thread.
    """
    if not re.fullmatch(r"[\w/-]+", settings.discovery_prefix):
        raise RtverifyError(f"discovery_prefix cannot be {settings.discovery_prefix!r}")
    client = paho.Client(CallbackAPIVersion.VERSION2, client_id)
    if settings.tls:
        try:
            client.tls_set(settings.ca_file)
        except OSError as error:
            raise RtverifyError(f"cannot use ca_file {settings.ca_file}: {error}") from error
    if settings.username:
        client.username_pw_set(settings.username, settings.password)
    answer: ReasonCode | None = None

    def answered(_: paho.Client, __: object, ___: object, reason: ReasonCode, ____: object) -> None:
        nonlocal answer
        answer = reason
        if reason.is_failure:
            on_trouble(
                f"{address(settings)} refused ({reason}): check username and password under [mqtt]"
            )
        else:
            on_connect()

    def closed(_: paho.Client, __: object, ___: object, reason: ReasonCode, ____: object) -> None:
        nonlocal answer
        if reason.is_failure and answer is None:
            on_trouble(_explain_silence(settings))
        elif reason.is_failure and answer is not None and not answer.is_failure:
            on_trouble(f"lost the connection to {address(settings)}")
        answer = None

    client.on_connect, client.on_disconnect = answered, closed
    # paho does not pass the error, but calls this while it is handling it.
    client.on_connect_fail = lambda *_: on_trouble(explain(settings, sys.exception()))
    client.reconnect_delay_set(1, 30)
    try:
        settings.host.encode("idna")  # else the error would end the loop's thread
        client.connect_async(settings.host, port(settings), KEEPALIVE_SECONDS)
    except ValueError as error:
        raise RtverifyError(f"cannot use the host {settings.host!r}: {error}") from error
    return client


def try_connecting(settings: Mqtt) -> None:
    """Connect and leave, or raise `RtverifyError`. A running bridge is not disturbed."""
    outcomes: queue.SimpleQueue[str | None] = queue.SimpleQueue()
    # A broker drops a client, and publishes its will, when another comes with its id.
    client_id = f"rtverify-try-{secrets.token_hex(4)}"
    client = make_client(settings, client_id, lambda: outcomes.put(None), outcomes.put)
    client.loop_start()
    try:
        trouble = outcomes.get(timeout=TRY_SECONDS)
    except queue.Empty:
        trouble = f"{address(settings)} does not answer: check host and port under [mqtt]"
    finally:
        client.disconnect()
        client.loop_stop()
    if trouble:
        raise RtverifyError(trouble)


def explain(settings: Mqtt, error: BaseException | None) -> str:
    """The cause and the cure of an `error` in making the connection, before any MQTT is spoken."""
    where = address(settings)
    if isinstance(error, socket.gaierror):
        return f"no machine is called {settings.host!r}: give host under [mqtt] as a bare name"
    if isinstance(error, ssl.SSLCertVerificationError):
        return (
            f"the certificate of {where} is not trusted ({error.verify_message}): under [mqtt], set"
            " ca_file to the certificate of its authority, and host to the name that it is for"
        )
    if settings.tls and isinstance(error, ssl.SSLError | ConnectionResetError):
        return f"{where} does not speak TLS ({error}): {_PLAIN_CURE}"
    if isinstance(error, ConnectionRefusedError):
        cause = f"nothing listens on {where}"
    else:
        cause = f"cannot reach {where} ({error})"
    cure = _PLAIN_CURE if settings.tls else "if the broker speaks only TLS, set tls = true"
    return f"{cause}: check host and port, and that the broker runs; {cure}"


def _explain_silence(settings: Mqtt) -> str:
    if settings.tls:
        cure = "check that port under [mqtt] is for MQTT, and asks for no client certificate"
    else:
        cure = "if that port speaks TLS, set tls = true under [mqtt]"
    return f"{address(settings)} hung up without an answer: {cure}"
