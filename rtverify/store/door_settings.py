"""One door's tables in `settings.toml`."""

from typing import Annotated

import msgspec

from rtverify.common.addresses import (
    HTTP_SCHEMES,
    KIOSK_PREFIX,
    STREAM_SCHEMES,
    Trust,
    checked,
    is_address,
)
from rtverify.errors import RtverifyError
from rtverify.store.home import Home

DEFAULT_INPUT = "default"
KIOSK = "kiosk"

Text = Annotated[str, msgspec.Meta(min_length=1, max_length=4096)]
Command = Annotated[list[Text], msgspec.Meta(min_length=1)]
Pin = Annotated[int, msgspec.Meta(ge=0, le=1023)]


def _check_address(key: str, address: str | None, schemes: tuple[str, ...]) -> None:
    try:
        if address is not None:
            checked(address, schemes)
    except RtverifyError as error:
        raise ValueError(f"{key}: {error}") from None


class ControllerSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A door's reader and lock. The endpoints and `key` are for a daemon on another machine.

    `unlock_for` names the web tokens whose claims count as its own.
    """

    reader: Text | None = None
    button_gpio: Pin | None = None
    unlock_seconds: Annotated[float, msgspec.Meta(ge=0.1, le=60)] = 4.0
    unlock_gpio: Pin | None = None
    active_low: bool = False
    unlock_url: Text | None = None
    lock_url: Text | None = None
    unlock_command: Command | None = None
    lock_command: Command | None = None
    unlock_for: tuple[Text, ...] = ()
    events: Text | None = None
    requests: Text | None = None
    key: Text | None = None

    def __post_init__(self) -> None:
        for key in ("unlock_url", "lock_url"):
            _check_address(key, getattr(self, key), HTTP_SCHEMES)
        if (
            sum(way is not None for way in (self.unlock_gpio, self.unlock_url, self.unlock_command))
            > 1
        ):
            raise ValueError("give only one of unlock_gpio, unlock_url and unlock_command")
        if (self.lock_url and not self.unlock_url) or (
            self.lock_command and not self.unlock_command
        ):
            raise ValueError("lock_url goes with unlock_url, and lock_command with unlock_command")

    def overridden(self, reader: str | None, unlock_url: str | None) -> "ControllerSettings":
        """For one run. An `unlock_url` takes the place of whatever lock is set."""
        changes: dict[str, object] = {"reader": reader or self.reader}
        if unlock_url is not None:
            changes |= dict.fromkeys(("unlock_gpio", "unlock_command", "lock_command", "lock_url"))
            changes["unlock_url"] = checked(unlock_url, HTTP_SCHEMES)
        return msgspec.structs.replace(self, **changes)


class DoorSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """`speaker` is a standing claim. `prompt` overrides the site's. `channel` counts from 1.

    `output` is a sound card's name, an address or a command. With `anyone`, a claim needs no name.
    """

    input: Text = DEFAULT_INPUT
    channel: Annotated[int, msgspec.Meta(ge=1, le=8)] | None = None
    output: Text | Command | None = None
    clips: Text | None = None
    ca_file: Text | None = None
    verify_tls: bool = True
    prompt: bool | None = None
    speaker: str | None = None
    anyone: bool = False
    controller: ControllerSettings = ControllerSettings()

    def __post_init__(self) -> None:
        if is_address(self.input):
            _check_address("input", self.input, STREAM_SCHEMES)
        if isinstance(self.output, str) and is_address(self.output):
            _check_address("output", self.output, HTTP_SCHEMES)

    def at(self, home: Home, name: str) -> "DoorSettings":
        """As the door `name` of that site opens them: a kiosk is also its loudspeaker."""
        if not self.is_kiosk:
            return self
        socket = f"{KIOSK_PREFIX}{home.root / Home.kiosk_socket(name)}.sock"
        return msgspec.structs.replace(self, input=socket, output=self.output or socket)

    @property
    def is_kiosk(self) -> bool:
        return self.input.lower() == KIOSK

    @property
    def trust(self) -> Trust:
        return Trust(self.ca_file, self.verify_tls)


def settings_for(input_: str) -> DoorSettings:
    """For an input that is given on the command line."""
    return DoorSettings(input=checked(input_, STREAM_SCHEMES) if is_address(input_) else input_)
