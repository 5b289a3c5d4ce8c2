"""Checking all that a door needs, and saying how to put each fault right."""

import os
import shlex
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rtverify.apps import sound
from rtverify.apps.finding import Finding
from rtverify.audio.sources.opening import is_stream
from rtverify.client import Client
from rtverify.errors import RtverifyError, require_extra
from rtverify.protocol import StatusEvent
from rtverify.site import health
from rtverify.site.knowledge import door_knowledge
from rtverify.site.site import Site
from rtverify.store import locks, model_files
from rtverify.store.audit import Audit
from rtverify.store.door_settings import settings_for
from rtverify.store.home import Home
from rtverify.store.keys import Keys
from rtverify.store.lockout import Lockouts, how_to_unlock
from rtverify.store.settings import Mqtt, Settings, load_settings

LEAST_FREE_BYTES = 100 << 20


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
    doors = [settings_for(source)] if source else [d.at(home, n) for n, d in settings.doors.items()]
    yield from sound.card_names([door.input for door in doors if not is_stream(door.input)])
    is_free = bool(source) or not serving
    for door in {(door.input, door.channel): door for door in doors}.values():
        if is_stream(door.input):
            yield sound.examine_stream(door, is_free=is_free)
        elif is_free:
            yield sound.examine_input(door.input, door.channel)
    for door in doors:
        if door.output:
            yield sound.examine_output(door, is_free=is_free)
    if settings.mqtt:
        yield _broker(settings.mqtt)


def _own_modes(home: Home) -> dict[Path, int]:
    """The modes of the site's folder and of its own files. Others' files are not its concern."""
    paths = [home.root, home.settings, home.model, home.network, home.certificate]
    paths += model_files.spares(home.model) + model_files.spares(home.network)
    for database in (home.voices, home.audit, home.keys):
        paths += [Path(f"{database}{ending}") for ending in ("", "-wal", "-shm")]
    for name in ("events.sock", "requests.sock", locks.DAEMON, locks.MAKING):
        paths.append(home.root / name)
    paths += home.root.glob("enrolling-*.lock")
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
        for folder in {door.clips for door in settings.doors.values() if door.clips}:
            yield from sound.examine_voice(site, folder)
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
            echo = sound.round_trip(door.echo_seconds) if door.echo_seconds is not None else ""
            yield Finding("ok", door.door, ". ".join(filter(None, (door.state + level, echo))))


def _broker(settings: Mqtt) -> Finding:
    try:
        require_extra("mqtt", "paho")
        from rtverify.apps import broker

        broker.try_connecting(settings)
    except RtverifyError as error:
        return Finding("fault", "mqtt", str(error))
    return Finding("ok", "mqtt", f"{broker.address(settings)} lets the bridge connect")
