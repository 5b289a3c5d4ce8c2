"""ALSA's own account of the capture devices, which unlike PortAudio's includes busy ones."""

import itertools
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

PROC = Path("/proc/asound")

# The formats are those of the kernel's sound/core/init.c and sound/core/pcm.c.
_CARD = re.compile(r"^ ?(\d+) \[(\S+) *\]: .*? - (.*)\n +(.*)$", re.MULTILINE)
_CAPTURE = re.compile(r"^(\d+)-(\d+): .*? : (.*?)(?: : playback \d+)? : capture \d+$", re.MULTILINE)


@dataclass(frozen=True)
class Pcm:
    """One capture device of one card."""

    card: int
    card_id: str
    card_name: str
    card_long_name: str
    device: int
    device_name: str

    @property
    def address(self) -> str:
        """Its name by number, which changes between boots and when it is plugged in again."""
        return f"hw:{self.card},{self.device}"

    @property
    def alsa_name(self) -> str:
        """Its name by the card's id, which changes only between cards of one model."""
        return f"hw:CARD={self.card_id},DEV={self.device}"

    @property
    def identity(self) -> str:
        """What tells it even from a card of the same model: the long name has the USB port."""
        return f"{self.card_long_name}, device {self.device}"

    @property
    def label(self) -> str:
        """What PortAudio calls it when it is free, which does not repeat the card's name."""
        card_words = self.card_name.split()
        rest = itertools.dropwhile(lambda word: word in card_words, self.device_name.split())
        return f"{self.card_name}: {' '.join(rest) or '-'} ({self.address})"

    def is_busy(self) -> bool:
        """Whether other programs hold it. False on a kernel that does not say."""
        return "subdevices_avail: 0\n" in _read(f"card{self.card}/pcm{self.device}c/info")

    def is_open_here(self) -> bool:
        """Whether this process records from it, directly or through any of ALSA's plugins."""
        for descriptor in Path("/proc/self/fd").iterdir():
            with suppress(FileNotFoundError):  # closed since it was listed
                if descriptor.readlink().name == f"pcmC{self.card}D{self.device}c":
                    return True
        return False


def capture_pcms() -> list[Pcm]:
    """Every capture device: none where the kernel has no sound, or a container hides it."""
    return [
        Pcm(int(card), card_id, card_name, long_name, int(device), device_name)
        for card, card_id, card_name, long_name in _CARD.findall(_read("cards"))
        for owner, device, device_name in _CAPTURE.findall(_read("pcm"))
        if int(owner) == int(card)
    ]


def card_numbers() -> dict[str, str]:
    """Each card's number, by its id in lower case."""
    return {card_id.casefold(): card for card, card_id, _, _ in _CARD.findall(_read("cards"))}


def _read(name: str) -> str:
    try:
        return (PROC / name).read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""
