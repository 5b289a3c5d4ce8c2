"""The capture child, against a made-up /proc/asound and a made-up PortAudio."""

import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, replace

import pytest

from rtverify.audio.capture import HEADER, SOURCE_PREFIX

# Like PortAudio, it leaves out busy cards, and its default is then the first that works.
# A stream holds its card's device file open, and its samples are the card's serial number.
SOUNDDEVICE = """
import json, os, time, types

class PortAudioError(Exception):
    pass

cards = json.loads(os.environ["CARDS"])
plug = "plug" if os.environ.get("PA_ALSA_PLUGHW") else ""
listed = [(f"{c['label']} ({plug}hw:{c['number']},0)", c) for c in cards if not c["busy"]]
default = types.SimpleNamespace(device=[0, 0])
plugins = json.loads(os.environ["PLUGINS"])
plugins["sysdefault"] = plugins["default"] = int(os.environ.get("ALSA_PCM_CARD", 0))
listed += [(n, c) for n in plugins for c in cards if c["number"] == plugins[n] and not c["busy"]]

def query_devices():
    return [
        {"name": n, "index": i, "max_input_channels": c["channels"], "default_samplerate": 48e3}
        for i, (n, c) in enumerate(listed)
    ]

class RawInputStream:
    def __init__(self, rate, block, index, channels, *_):
        self.samplerate, self.blocksize, self.channels = rate, block, channels
        self.card = listed[index][1]
        self.file = open(f"pcmC{self.card['number']}D0c", "w")

    def start(self):
        pass

    def read(self, block):
        time.sleep(0.02)
        return bytes([self.card["serial"], 0]) * block * self.channels, False
"""

CHILD = """
import pathlib
from rtverify.audio import capture
capture.alsa.PROC = pathlib.Path("asound")
capture.main()
"""


@dataclass
class Card:
    serial: int
    number: int
    id: str
    name: str
    label: str
    port: str
    channels: int = 2
    busy: bool = False


BOARD = Card(1, 0, "PCH", "HDA Intel PCH", "HDA Intel PCH: USB Audio", "0xf7f10000", channels=4)
FRONT = Card(2, 1, "Device", "USB PnP Device", "USB PnP Device: Audio", "usb-1.2")
BACK = Card(3, 2, "Device_1", "USB PnP Device", "USB PnP Device: Audio", "usb-1.3")
WEBCAM = Card(4, 2, "C270", "C270 WEBCAM", "C270 WEBCAM: USB Audio", "usb-1.4", channels=1)


def write_asound(folder, cards):
    """The kernel's files for `cards`, each of which also has a device that only plays."""
    listing = pcms = ""
    for card in cards:
        listing += f"{card.number:2} [{card.id:15}]: USB-Audio - {card.name}\n"
        listing += f"{'':22}{card.name} at {card.port}\n"
        pcms += f"{card.number:02}-00: USB Audio : USB Audio : playback 1 : capture 1\n"
        pcms += f"{card.number:02}-03: HDMI 0 : HDMI 0 : playback 1\n"
        info = folder / f"card{card.number}/pcm0c/info"
        info.parent.mkdir(parents=True, exist_ok=True)
        info.write_text(f"subdevices_count: 1\nsubdevices_avail: {int(not card.busy)}\n")
    (folder / "cards").write_text(listing)
    (folder / "pcm").write_text(pcms)


@dataclass
class Outcome:
    serial: int | None = None
    channels: int = 0
    source: str = ""
    error: str = ""
    names: list[str] | None = None


@pytest.fixture
def capture(tmp_path):
    """Run the child with `arguments` on a machine with `cards`, up to its first packet."""

    def capture(cards, *arguments, plugins=None, hidden=False, sounddevice=SOUNDDEVICE):
        if not hidden:
            write_asound(tmp_path / "asound", cards)
        (tmp_path / "sounddevice.py").write_text(sounddevice)
        env = {
            "PATH": "",
            "CARDS": json.dumps([vars(card) for card in cards]),
            "PLUGINS": json.dumps(plugins or {}),
            "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
        }
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-c", CHILD, *arguments]
        with subprocess.Popen(
            command, cwd=tmp_path, env=env, start_new_session=True, **pipes
        ) as child:
            output = child.stdout.read(HEADER.size + 1 if arguments else -1)
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            message = child.stderr.read().decode().strip()
        assert "\n" not in message
        if not output:
            return Outcome(error=message)
        if not arguments:
            return Outcome(names=json.loads(output))
        return Outcome(
            output[-1], HEADER.unpack_from(output)[2], message.removeprefix(SOURCE_PREFIX)
        )

    return capture


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("default", BOARD),
        ("pnp", FRONT),
        ("hw:1,0", FRONT),
        ("hw:2", WEBCAM),
        ("USB PnP Device: Audio (hw:1,0)", FRONT),
        ("hw:CARD=Device", FRONT),
        ("hw:CARD=C270,DEV=0", WEBCAM),
        ("hw:c270,0", WEBCAM),
        ("plughw:CARD=Device,DEV=0", FRONT),
        ("sysdefault:CARD=C270", WEBCAM),
        ("USB PnP Device at usb-1.2, device 0", FRONT),
    ],
)
def test_each_spelling_opens_its_own_card(capture, name, meant):
    assert capture([BOARD, FRONT, WEBCAM], name, "").serial == meant.serial


@pytest.mark.parametrize("name", ["pnp", "hw:1,0"])
def test_names_and_numbers_work_where_a_container_hides_alsas_files(capture, name):
    assert capture([BOARD, FRONT], name, "", hidden=True).serial == FRONT.serial


@pytest.mark.parametrize("name", ["hw:CARD=Nope", "hw:CARD=Device,DEV=3", "hw:7,0", "nope"])
def test_an_unknown_name_is_answered_with_the_known_ones(capture, name):
    error = capture([BOARD, FRONT], name, "").error
    assert "no microphone" in error and "hw:CARD=Device,DEV=0" in error


@pytest.mark.parametrize("name", ["pnp", "Device: Audio"])
def test_a_name_that_also_fits_a_busy_card_is_ambiguous(capture, name):
    error = capture([replace(FRONT, busy=True), BACK], name, "").error
    assert "several" in error and FRONT.port in error and BACK.port in error


@pytest.mark.parametrize("name", ["pnp", "hw:1,0", "hw:CARD=Device", "sysdefault:CARD=Device"])
def test_a_busy_card_is_called_busy(capture, name):
    error = capture([BOARD, replace(FRONT, busy=True)], name, "").error
    assert error.startswith("hw:CARD=Device,DEV=0 is busy")


def test_default_never_falls_back_to_another_card(capture):
    busy = capture([replace(BOARD, busy=True), FRONT], "default", "").error
    assert "in use: hw:CARD=PCH" in busy
    assert "hw:CARD=Device" in capture([FRONT, WEBCAM], "default", "").error


def test_with_no_default_the_only_card_that_records_is_meant(capture):
    assert capture([FRONT], "default", "").serial == FRONT.serial


def test_a_busy_plugin_is_not_taken_for_one_with_a_longer_name(capture):
    plugins = {"door": 1, "door2": 2}
    assert capture([FRONT, BACK], "door", "", plugins=plugins).serial == FRONT.serial
    assert capture([FRONT, BACK], "or2", "", plugins=plugins).serial == BACK.serial
    assert "busy" in capture([replace(FRONT, busy=True), BACK], "door", "", plugins=plugins).error


@pytest.mark.parametrize(
    "name", ["default", "hw:0,0", "hw:CARD=Device", "sysdefault:CARD=Device", "pnp"]
)
def test_reopening_stays_with_the_card_first_opened(capture, name):
    first = capture([replace(FRONT, number=0)], name, "")
    usurper = replace(BACK, number=0, id="Device")
    assert "swapped" in capture([usurper], name, first.source).error
    again = capture([usurper, replace(FRONT, id="Device_1")], name, first.source)
    assert (again.serial, again.source) == (FRONT.serial, first.source)


def test_a_plugin_that_comes_back_on_another_card_is_refused(capture):
    first = capture([FRONT, BACK], "door", "", plugins={"door": 1})
    assert "swapped" in capture([FRONT, BACK], "door", first.source, plugins={"door": 2}).error


def test_the_list_has_busy_cards_under_names_that_last(capture):
    assert capture([BOARD, replace(FRONT, busy=True), BACK]).names == [
        "hw:CARD=PCH,DEV=0",
        "USB PnP Device at usb-1.2, device 0",
        "USB PnP Device at usb-1.3, device 0",
        "sysdefault",
        "default",
    ]


@pytest.mark.parametrize(
    ("name", "channel", "opened"), [("hda", "3", 3), ("default", "", 1), ("default", "1", 2)]
)
def test_a_named_channel_is_opened_unmixed(capture, name, channel, opened):
    assert capture([BOARD], name, "", channel).channels == opened


def test_a_channel_that_the_card_lacks_is_refused(capture):
    assert "no channel 2: it has 1" in capture([WEBCAM], "webcam", "", "2").error


@pytest.mark.parametrize("arguments", [(), ("hw:CARD=PCH", "")])
def test_a_portaudio_that_needs_a_sound_server_says_so(capture, arguments):
    failing = "raise Exception('Error initializing PortAudio: Unanticipated host error')"
    assert "start PipeWire or PulseAudio" in capture([BOARD], *arguments, sounddevice=failing).error


def test_the_child_does_without_numpy():
    check = "import sys, rtverify.audio.capture; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
