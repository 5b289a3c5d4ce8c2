"""Checking all that a door needs, and saying how to put each fault right."""

import os
import shlex
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np

from rtverify.audio import RATE, alsa, devices
from rtverify.audio.files import read_audio
from rtverify.audio.levels import CLIPPED_SHARE, clipped_share, level_db
from rtverify.audio.microphone import Microphone, microphone_names
from rtverify.audio.sources.opening import is_microphone
from rtverify.client import Client
from rtverify.errors import AudioError, RtverifyError, require_extra
from rtverify.numeric.arrays import Floats
from rtverify.protocol import StatusEvent
from rtverify.site import health
from rtverify.site.knowledge import door_knowledge
from rtverify.site.site import Site
from rtverify.store import locks, model_files
from rtverify.store.audit import Audit
from rtverify.store.home import Home
from rtverify.store.keys import Keys
from rtverify.store.lockout import Lockouts, how_to_unlock
from rtverify.store.settings import DoorSettings, Mqtt, Settings, load_settings

LISTEN_SECONDS = 2
LEAST_FREE_BYTES = 100 << 20
SILENT_DB, FAINT_DB, NOISY_DB = -119, -80, -38


class Finding(msgspec.Struct):
    status: Literal["ok", "warning", "fault"]
    check: str
    message: str


def examine(home: Home, source: str | None = None) -> Iterator[Finding]:
    """`source` is an input to check in place of those in the settings."""
    settings = Settings()
    try:
        settings = load_settings(home)
        yield Finding("ok", "settings", f"doors: {', '.join(settings.doors)}")
    except (RtverifyError, OSError) as error:
        yield Finding("fault", "settings", str(error))
    serving = False
    try:
        home.require()
        yield from _permissions(home)
        serving = locks.holder(home, locks.DAEMON) is not None
        yield from _site(home, settings)
    except (RtverifyError, OSError) as error:
        yield Finding("fault", "site", str(error))
    if serving:
        yield from _daemon(home)
    else:
        yield Finding("warning", "daemon", "it is not running: start it with rtverify serve")
    doors = [DoorSettings(input=source)] if source else settings.doors.values()
    inputs = list(dict.fromkeys((door.input, door.channel) for door in doors))
    yield from _card_names([name for name, _ in inputs])
    if source or not serving:
        for name, channel in inputs:
            yield _input(name, channel)
    if settings.mqtt:
        yield _broker(settings.mqtt)


def _own_modes(home: Home) -> dict[Path, int]:
    """The modes of the site's folder and of its own files. Others' files are not its concern."""
    paths = [home.root, home.settings, home.model, home.network]
    paths += model_files.spares(home.model) + model_files.spares(home.network)
    for database in (home.voices, home.audit, home.keys):
        paths += [Path(f"{database}{ending}") for ending in ("", "-wal", "-shm")]
    for name in ("events.sock", "requests.sock", locks.DAEMON, locks.ENROLLING, locks.MAKING):
        paths.append(home.root / name)
    modes = {}
    for path in paths:
        with suppress(FileNotFoundError):
            modes[path] = path.stat().st_mode
    return modes


def _permissions(home: Home) -> Iterator[Finding]:
    modes = _own_modes(home)
    if exposed := [path for path, mode in modes.items() if mode & stat.S_IRWXO]:
        names = ", ".join(path.name for path in exposed)
        cure = shlex.join(["chmod", "o=", *map(str, exposed)])
        yield Finding("fault", "permissions", f"open to everyone: {names}. Run {cure}")
    elif shut := [path.name for path in modes if not os.access(path, os.R_OK | os.W_OK)]:
        yield Finding(
            "fault", "permissions", f"you cannot write {', '.join(shut)}: join the site's group"
        )
    else:
        yield Finding("ok", "permissions", f"{home.root} is private")
    free = shutil.disk_usage(home.root).free
    if free < LEAST_FREE_BYTES:
        yield Finding(
            "fault",
            "disk",
            f"{free >> 20} MiB is free, and a full disk rejects everyone: make room",
        )


def _site(home: Home, settings: Settings) -> Iterator[Finding]:
    with Site(home.root, settings=settings) as site, Audit(home) as audit:
        yield Finding("ok", "model", f"{site.model.engine.name}, and its checksum holds")
        site.store.database.check()
        audit.database.check()
        for damage in health.damage(site).values():
            yield Finding("fault", "members", damage)
        people = site.roster.people()
        if members := sum(not person.guest for person in people):
            yield Finding("ok", "members", f"members: {members}, guests: {len(people) - members}")
        else:
            yield Finding("warning", "members", "there are none: run rtverify enroll NAME")
        for remark in health.remarks(site):
            yield Finding("warning", "members", remark)
        for door in door_knowledge(site):
            if not door.unknown:
                yield Finding("ok", "impostors", str(door))
        for remark in health.lacking_telephone_band(site):
            yield Finding("warning", "band", remark)
        for name in Lockouts(audit).locked_names():
            yield Finding("warning", "members", how_to_unlock(name))
        for remark in health.lacking_digits(site, people):
            yield Finding("warning", "digits", remark)
    if any(
        (endpoint or "").startswith("tcp://") for endpoint in (settings.events, settings.requests)
    ):
        with Keys(home) as keys:
            if not keys.clients():
                yield Finding(
                    "fault", "sockets", "a TCP endpoint needs a key: run rtverify keys add NAME"
                )


def _daemon(home: Home) -> Iterator[Finding]:
    try:
        with Client(home.root) as client:
            status = next(event for event in client.events() if isinstance(event, StatusEvent))
    except RtverifyError as error:
        yield Finding("fault", "sockets", f"{error}. Restart the daemon")
        return
    yield Finding(
        "ok",
        "sockets",
        f"events at {home.endpoint('events')}, requests at {home.endpoint('requests')}",
    )
    for door in status.doors:
        if door.fault:
            yield Finding(
                "fault",
                door.door,
                f"{door.fault}. Check its cable, alsamixer and its input in the settings",
            )
        else:
            level = "" if door.level_db is None else f", at {door.level_db:.0f} dBFS"
            yield Finding("ok", door.door, door.state + level)


def _broker(settings: Mqtt) -> Finding:
    try:
        require_extra("mqtt", "paho")
        from rtverify.apps import broker

        broker.try_connecting(settings)
    except RtverifyError as error:
        return Finding("fault", "mqtt", str(error))
    return Finding("ok", "mqtt", f"{broker.address(settings)} lets the bridge connect")


def _card_names(inputs: list[str]) -> Iterator[Finding]:
    """List the cards by names that last, and warn of each input whose name may not."""
    pcms = alsa.capture_pcms()
    for pcm in pcms:
        yield Finding("ok", "card", f'input = "{devices.stable_name(pcm, pcms)}" is {pcm.label}')
    for name in inputs:
        if warning := devices.instability(name, pcms):
            yield Finding("warning", "input", warning)


def _input(source: str, channel: int | None) -> Finding:
    try:
        if source == "-" or Path(source).is_fifo():
            return Finding("ok", "input", f"{source} is a pipe, which only the daemon reads")
        if not is_microphone(source):
            return _judge(source, read_audio(source, channel=channel))
        with Microphone(source, channel=channel) as microphone:
            blocks = [microphone.wait()]
            while sum(map(len, blocks)) < LISTEN_SECONDS * RATE:
                blocks.append(microphone.wait())
        finding = _judge(source, np.concatenate(blocks))
        finding.message += f" (microphones: {', '.join(microphone_names())})"
    except AudioError as error:
        return Finding(
            "fault",
            "input",
            f"{error}. Check the cable, that you are in the audio group, and input in the settings",
        )
    return finding


def _judge(name: str, samples: Floats) -> Finding:
    levels = [level_db(part) for part in np.array_split(samples, max(1, len(samples) * 10 // RATE))]
    noise, peak = float(np.quantile(levels, 0.1)), max(levels)
    figures = f"{name}: noise {noise:.0f} dBFS, peak {peak:.0f} dBFS"
    if peak < SILENT_DB:
        return Finding(
            "fault", "input", f"{name} gives only digital silence: unmute it in alsamixer"
        )
    if clipped_share(samples) > CLIPPED_SHARE:
        return Finding("fault", "input", f"{figures}. It clips: turn its gain down")
    if peak < FAINT_DB:
        return Finding("warning", "input", f"{figures}. It is very faint: turn its gain up")
    if noise > NOISY_DB:
        return Finding(
            "warning",
            "input",
            f"{figures}. It is noisy: move it from the noise, or turn its gain down",
        )
    return Finding("ok", "input", figures)
