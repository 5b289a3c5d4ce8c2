"""The child process that owns PortAudio, which can hang or abort, and so must be killable.

It writes packets to stdout, and on a fault one line to stderr. It ends when its stdin closes.
"""

import json
import os
import shutil
import signal
import struct
import subprocess
import sys
import threading
import time
from typing import Any, NoReturn

from rtverify.audio import RATE, alsa, devices
from rtverify.audio.devices import Device
from rtverify.errors import AudioError

BLOCK_SECONDS = 0.02
HEADER = struct.Struct("<dIHI")
"""When the block was read (monotonic), its rate, its channels, and its bytes of int16 samples."""

SOURCE_PREFIX = "source: "
"""Starts the line on stderr that names the card, or the sound server's source, if known."""

_SERVER_DEVICES = ("default", "pulse", "pipewire")


def _inputs() -> list[Device]:
    """The inputs that PortAudio can open just now."""
    return [
        Device(d["name"], d["index"], d["max_input_channels"], int(d["default_samplerate"]))
        for d in devices.load_sounddevice().query_devices()
        if d["max_input_channels"]
    ]


def _channel_counts(device: Device, channel: int | None) -> list[int]:
    """How many channels to ask for, best first. Both of a card's, since one may be dead."""
    pair = min(device.channels, 2)
    if channel is None:
        return [1] if device.name in _SERVER_DEVICES else [pair, 1, device.channels]
    if channel > device.channels:
        raise AudioError(f"{device.name!r} has no channel {channel}: it has {device.channels}")
    # Asked for one channel, a sound server or a plugin would mix the second into it.
    return [max(channel, pair), channel, device.channels]


def _open(device: Device, channel: int | None) -> Any:
    """At 16 kHz if the device offers it, and with `channel` among its channels."""
    import sounddevice

    refusal = None
    for rate in (RATE, device.rate, 48_000, 44_100):
        for channels in _channel_counts(device, channel):
            try:
                block = round(rate * BLOCK_SECONDS)
                return sounddevice.RawInputStream(rate, block, device.index, channels, "int16", 0.1)
            except sounddevice.PortAudioError as error:
                refusal = error
    purpose = f" for channel {channel}" if channel else ""
    raise AudioError(f"cannot open {device.name!r}{purpose}: {refusal}")


def _server_source() -> str | None:
    """The PulseAudio or PipeWire source that this process is recording from."""

    def listing(kind: str) -> Any:
        command = ["pactl", "--format=json", "list", kind]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    try:
        for stream in listing("source-outputs"):
            if stream["properties"].get("application.process.id") == str(os.getpid()):
                return next(
                    (s["name"] for s in listing("sources") if s["index"] == stream["source"]), ""
                )
    except (subprocess.CalledProcessError, ValueError):
        pass  # no sound server, or one too old to say
    return None


def _guard_server_source() -> str:
    """The sound server's source, if there is one. The process ends if it changes.

    A sound server silently moves a stream to another source when its own goes away.
    """
    if not shutil.which("pactl"):
        return ""
    events = subprocess.Popen(
        ["pactl", "subscribe"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    source = _server_source()
    if source is None:
        events.kill()
        return ""

    def watch() -> None:
        for line in events.stdout or ():
            if b"source" in line and (now := _server_source()) != source:
                end(f"the microphone {source} was swapped for {now or 'nothing'}")

    threading.Thread(target=watch, daemon=True).start()
    return source


def end(why: str) -> NoReturn:
    """Leave at once, and take `pactl` too: closing a frozen stream would hang."""
    try:
        print(why, file=sys.stderr, flush=True)
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)
    raise SystemExit


def _stream(name: str, expected_source: str, channel: str = "") -> NoReturn:
    pcms = alsa.capture_pcms()
    os.environ.update(devices.environment(name, pcms, expected_source))
    device = devices.choose(name, _inputs(), pcms, expected_source)
    stream = _open(device, int(channel) if channel else None)
    # Only now can it be seen which card is behind a name such as `default`.
    cards = [pcm.identity for pcm in alsa.capture_pcms() if pcm.is_open_here()]
    source = " and ".join(cards) or _guard_server_source()
    devices.require_same(expected_source, source)
    if source:
        print(SOURCE_PREFIX + source, file=sys.stderr, flush=True)
    layout = int(stream.samplerate), stream.channels
    block = stream.blocksize
    stream.start()
    while True:
        data, overflowed = stream.read(block)
        if overflowed:
            raise AudioError("the microphone lost audio (an overflow)")
        os.writev(1, (HEADER.pack(time.monotonic(), *layout, len(data)), data))


def main() -> None:
    """Stream, given DEVICE SOURCE [CHANNEL]. With no arguments, list the devices' names.

    SOURCE is the one that an earlier stream had, and CHANNEL counts from 1. Either may be empty.
    """
    try:
        if len(sys.argv) == 1:
            print(json.dumps(devices.names(_inputs(), alsa.capture_pcms())))
            return
        threading.Thread(target=lambda: (os.read(0, 1), end("closed")), daemon=True).start()
        _stream(*sys.argv[1:])
    except AudioError as error:
        end(str(error))
    except Exception as error:
        end(f"the microphone stopped: {error}")


if __name__ == "__main__":
    main()
