"""`settings.toml`: the policy, the doors and the sockets."""

import difflib
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any

import msgspec

from rtverify.common.addresses import STREAM_SCHEMES, checked, is_address
from rtverify.common.names import clean_name, name_key
from rtverify.errors import LaterReleaseError, RtverifyError, SiteError
from rtverify.store.door_settings import ControllerSettings, DoorSettings
from rtverify.store.home import Home
from rtverify.verify.policy import Policy

FORMAT = 1
MAX_BYTES = 1 << 18
MAX_DOORS = 256
DEFAULT_DOOR = "front"

TEMPLATE = f"""\
# rtverify's settings. Restart the daemon after a change.
version = {FORMAT}

# The share of impostors' attempts that may be accepted.
# false_accept = 0.001

# Enrolments' audio is kept, so that the site can move to another engine.
# keep_audio = false

# Where audio is kept, so are a few of each member's accepted answers, from which the door learns.
# learn = false

# [doors.front]
# input = "default"    # part of a microphone's name (see `rtverify doctor`), or rtsp://...
# output = "default"   # the door then says its prompts
"""


class Mqtt(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    host: str
    port: Annotated[int, msgspec.Meta(ge=1, le=65535)] | None = None
    tls: bool = True
    ca_file: str | None = None
    username: str | None = None
    password: str | None = None
    node: str | None = None
    discovery_prefix: str = "homeassistant"


class Web(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """`url` is where people reach it, and `proxy` the address of a reverse proxy that does TLS."""

    listen: str = "127.0.0.1:8750"
    url: str | None = None
    cert_file: str | None = None
    key_file: str | None = None
    proxy: str | None = None


class Settings(Policy, frozen=True, kw_only=True, forbid_unknown_fields=True):
    version: Annotated[int, msgspec.Meta(ge=1, le=FORMAT)] = FORMAT
    prompt: bool = True
    keep_audio: bool | None = None
    learn: bool = True
    claim_seconds: Annotated[float, msgspec.Meta(ge=1, le=60)] = 10.0
    log_days: Annotated[int, msgspec.Meta(ge=1, le=36500)] = 90
    events: str | None = None
    requests: str | None = None
    doors: Annotated[dict[str, DoorSettings], msgspec.Meta(min_length=1, max_length=MAX_DOORS)] = (
        msgspec.field(default_factory=lambda: {DEFAULT_DOOR: DoorSettings()})
    )
    mqtt: Mqtt | None = None
    web: Web = Web()

    def door(self, name: str | None) -> str:
        """The door's name as the settings spell it. A site with one door need not name it."""
        for known in self.doors:
            if name_key(known) == name_key(name) if name else len(self.doors) == 1:
                return known
        problem = f"there is no door named {name!r}" if name else "say which door"
        raise RtverifyError(f"{problem}: this site has {', '.join(self.doors)}")

    def judging_door(self, name: str | None) -> str | None:
        """As `door`, but None at a site of several if none is named."""
        return self.door(name) if name or len(self.doors) == 1 else None

    def overridden(
        self,
        *,
        door: str | None,
        input_: str | None,
        speaker: str | None,
        no_prompt: bool,
        events: str | None,
        requests: str | None,
    ) -> "Settings":
        """For one run of the daemon. With a door, an input or a speaker, it has only one door."""
        if input_ and is_address(input_):
            checked(input_, STREAM_SCHEMES)
        doors = {}
        for name in [self.door(door)] if door or input_ or speaker else self.doors:
            own = self.doors[name]
            doors[name] = msgspec.structs.replace(
                own,
                input=input_ or own.input,
                speaker=speaker or own.speaker,
                prompt=False if no_prompt else own.prompt,
            )
        return msgspec.structs.replace(
            self, doors=doors, events=events or self.events, requests=requests or self.requests
        )

    def prompts_at(self, door: str) -> bool:
        own = self.doors[door].prompt
        return self.prompt if own is None else own


def load_settings(home: Home) -> Settings:
    """The site's settings; the defaults if it has no file."""
    return read_settings(home.settings) if home.settings.exists() else Settings()


def read_settings(path: Path) -> Settings:
    if path.stat().st_size > MAX_BYTES:
        raise SiteError(f"{path} is larger than the limit of {MAX_BYTES >> 10} KiB")
    try:
        text = path.read_text(encoding="utf-8-sig")
        table = tomllib.loads(text)
    except UnicodeDecodeError as error:
        raise SiteError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise SiteError(f"{path} is not TOML: {error}") from error

    if isinstance(version := table.get("version"), int) and version > FORMAT:
        raise LaterReleaseError(path, version)

    def fault(key: str, problem: str) -> SiteError:
        place = re.search(rf"(?im)^[^#\n]*?(?<![\w-]){re.escape(key)}[\"']?[ \t]*[=\].]", text)
        line = f", line {text.count(chr(10), 0, place.start()) + 1}" if key and place else ""
        return SiteError(f"{path}{line}: {problem}")

    def known_keys(values: Any, kind: type[msgspec.Struct]) -> Any:
        if not isinstance(values, dict):
            return values
        folded = {}
        for key, value in values.items():
            field = key.lower().replace("-", "_")
            if field not in kind.__struct_fields__:
                raise fault(key, f"unknown key {key!r}: {_advice(field, kind)}")
            if field in folded:
                raise fault(key, f"{field} is given twice")
            folded[field] = value
        return folded

    table = known_keys(table, Settings)
    table["mqtt"] = known_keys(table.get("mqtt"), Mqtt)
    table["web"] = known_keys(table.get("web", {}), Web)
    if isinstance(doors := table.get("doors"), dict):
        if len(doors) > MAX_DOORS:
            raise SiteError(f"{path} has {len(doors)} doors, over the limit of {MAX_DOORS}")
        table["doors"] = {}
        for name, door in doors.items():
            if not isinstance(door, dict):
                raise fault(name, "each door has a table of its own, such as [doors.front]")
            try:
                if name_key(name) in map(name_key, table["doors"]):
                    raise RtverifyError(f"the door {name!r} is given twice")
                clean = clean_name(name)
            except RtverifyError as error:
                raise fault(name, str(error)) from error
            table["doors"][clean] = door = known_keys(door, DoorSettings)
            if "controller" in door:
                door["controller"] = known_keys(door["controller"], ControllerSettings)
    try:
        return msgspec.convert(table, Settings)
    except msgspec.ValidationError as error:
        keys = re.findall(r"^\w+(?=: )|\w+(?=`$)", str(error)) or [
            k for k in table if k in str(error)
        ]
        raise fault(next(iter(keys), ""), str(error).replace("$.", "")) from error


def _advice(key: str, kind: type[msgspec.Struct]) -> str:
    if key in Settings.__struct_fields__:
        return "it belongs at the top, before any [table]"
    if kind not in (Mqtt, Web) and key in DoorSettings.__struct_fields__:
        return f"it belongs under a door, such as [doors.{DEFAULT_DOOR}]"
    if kind not in (Mqtt, Web) and key in ControllerSettings.__struct_fields__:
        return f"it belongs under a door's controller, such as [doors.{DEFAULT_DOOR}.controller]"
    close = difflib.get_close_matches(key, kind.__struct_fields__, 1)
    return f"did you mean {close[0]!r}?" if close else f"use {', '.join(kind.__struct_fields__)}"
