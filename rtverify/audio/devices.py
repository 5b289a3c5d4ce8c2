"""Which microphone a name means: the one that was meant, or else an error, but never another.

PortAudio leaves out whatever it cannot open just now, so a name is resolved against ALSA's
capture devices first, and only then looked up in PortAudio's list.
"""

import re
from dataclasses import dataclass
from typing import Any

from rtverify.audio.alsa import Pcm
from rtverify.errors import AudioError

ALSA_NAME = re.compile(
    r"(?P<plugin>hw|plughw|sysdefault):(?:CARD=)?(?P<card>[^,]+)(?:,(?:DEV=)?(?P<device>\d+))?",
    re.IGNORECASE,
)
_NUMBERED = re.compile(r"(?:hw|sysdefault):(?:CARD=)?\d+\b", re.IGNORECASE)


@dataclass(frozen=True)
class Device:
    """An input in PortAudio's list. `index` holds only within one process."""

    name: str
    index: int
    channels: int
    rate: int

    def is_pcm(self, pcm: Pcm) -> bool:
        return self.name.endswith((f"({pcm.address})", f"(plug{pcm.address})"))


def load_sounddevice() -> Any:
    try:
        import sounddevice  # initialises PortAudio, so only ever in a child
    except OSError as error:
        raise AudioError("PortAudio is missing: install libportaudio2") from error
    except Exception as error:  # a PortAudioError, whose class the failed import took with it
        raise AudioError(
            f"PortAudio cannot start ({error}). One built for PulseAudio needs a sound server,"
            " even for a card: start PipeWire or PulseAudio for this user, or install a"
            " PortAudio built without PulseAudio"
        ) from error
    return sounddevice


def environment(name: str, pcms: list[Pcm], source: str = "") -> dict[str, str]:
    """The variables to set before PortAudio starts, for it to offer what `name` means."""
    if _plugin(name) == "plughw":
        return {"PA_ALSA_PLUGHW": "1"}
    if _plugin(name) == "sysdefault":
        cards = _pcms_called(name, [], pcms, source)
    elif name.casefold() in ("default", "sysdefault"):
        cards = [pcm for pcm in pcms if pcm.identity == source]
    else:
        cards = []
    return {"ALSA_PCM_CARD": str(cards[0].card)} if len(cards) == 1 else {}


def choose(name: str, devices: list[Device], pcms: list[Pcm], source: str = "") -> Device:
    """The one device that `name` means. `source` is the identity that it had before, if any."""
    wanted = name.casefold()
    others = _not_cards(devices, pcms)
    known = f"microphones: {', '.join(names(devices, pcms)) or 'none'}"
    if exact := [device for device in others if device.name.casefold() == wanted]:
        return exact[0]
    if wanted == "default":  # PortAudio's own default would be the first card that works
        if len(pcms) == 1:  # as on a Raspberry Pi, whose card 0 only plays
            require_same(source, pcms[0].identity)
            return _device_of(pcms[0], name, devices)
        raise AudioError(
            f"the default microphone is busy or missing{_busy(pcms)}: name the one to use ({known})"
        )

    cards = _pcms_called(name, devices, pcms, source)
    plugins = [device for device in others if wanted in device.name.casefold()]
    matches = [stable_name(pcm, pcms) for pcm in cards] + [device.name for device in plugins]
    if not matches:
        raise AudioError(f"no microphone or file is called {name!r} ({known})")
    if len(matches) > 1:
        raise AudioError(f"{name!r} matches several microphones: {', '.join(map(repr, matches))}")
    if cards:
        require_same(source, cards[0].identity)
        return _device_of(cards[0], name, devices)
    if busy := _busy(pcms):  # nothing lists the plugins of a busy card, which might match too
        raise AudioError(f"{name!r} may mean a microphone that is busy{busy}: give its whole name")
    return plugins[0]


def require_same(source: str, found: str) -> None:
    """Refuse the microphone `found`, unless it is `source` or none has been opened before."""
    if source and found != source:
        raise AudioError(
            f"the microphone {source} was swapped for {found or 'another'}: put it back, or restart"
        )


def names(devices: list[Device], pcms: list[Pcm]) -> list[str]:
    """The best name for each microphone, busy or not."""
    plugins = [device.name for device in _not_cards(devices, pcms)]
    return [stable_name(pcm, pcms) for pcm in pcms] + plugins


def stable_name(pcm: Pcm, pcms: list[Pcm]) -> str:
    """A name that lasts. Cards of one model get their ids in the order that they are found."""
    has_twin = any(
        other.card_name == pcm.card_name and other.card_long_name != pcm.card_long_name
        for other in pcms
    )
    return pcm.identity if has_twin else pcm.alsa_name


def instability(name: str, pcms: list[Pcm]) -> str | None:
    """Why `name` may mean another microphone after a reboot, and what to write instead."""
    cards = _pcms_called(name, [], pcms)
    better = stable_name(cards[0], pcms) if len(cards) == 1 else None
    cure = f'write input = "{better}"' if better else "write a name such as hw:CARD=NAME,DEV=0"
    if _NUMBERED.search(name):
        return f"{name} goes by a card's number, which can change at any boot: {cure}"
    if _plugin(name) and better and better != cards[0].alsa_name:
        return f"{name} is one of several cards of a model, whose names can swap at a boot: {cure}"
    return None


def _plugin(name: str) -> str | None:
    spelling = ALSA_NAME.fullmatch(name)
    return spelling["plugin"].lower() if spelling else None


def _not_cards(devices: list[Device], pcms: list[Pcm]) -> list[Device]:
    return [device for device in devices if not any(map(device.is_pcm, pcms))]


def _busy(pcms: list[Pcm]) -> str:
    busy = [pcm.alsa_name for pcm in pcms if pcm.is_busy()]
    return f" (in use: {', '.join(busy)})" if busy else ""


def _pcms_called(name: str, devices: list[Device], pcms: list[Pcm], source: str = "") -> list[Pcm]:
    """The capture devices that `name` fits, or just the one that it meant before."""
    spelling = ALSA_NAME.fullmatch(name)
    if spelling:
        found = _pcms_at(spelling["card"], spelling["device"], pcms)
    else:
        found = [pcm for pcm in pcms if _has_name(pcm, name.casefold(), devices)]
    before = [pcm for pcm in pcms if pcm.identity == source]
    if len(before) == 1 and (spelling or _NUMBERED.search(name) or before[0] in found):
        return before
    return found


def _pcms_at(card: str, device: str | None, pcms: list[Pcm]) -> list[Pcm]:
    """`card` is an id or a number. With no `device`, ALSA means device 0."""
    on_card = [pcm for pcm in pcms if card.casefold() in (pcm.card_id.casefold(), str(pcm.card))]
    found = [pcm for pcm in on_card if pcm.device == int(device or 0)]
    return found if found or device else on_card


def _has_name(pcm: Pcm, wanted: str, devices: list[Device]) -> bool:
    labels = [pcm.label, *(device.name for device in devices if device.is_pcm(pcm))]
    return wanted == pcm.identity.casefold() or any(wanted in label.casefold() for label in labels)


def _device_of(pcm: Pcm, name: str, devices: list[Device]) -> Device:
    shared = _plugin(name) == "sysdefault"  # `environment` has pointed that at the card
    for device in devices:
        if device.name == "sysdefault" if shared else device.is_pcm(pcm):
            return device
    if pcm.is_busy():
        raise AudioError(
            f"{pcm.alsa_name} is busy: stop the other door, program or sound server that has it"
        )
    raise AudioError(f"{pcm.alsa_name} cannot be opened: it is busy, or needs the audio group")
