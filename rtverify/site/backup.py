"""Copying a whole site to one file, and bringing it back."""

import shutil
import sqlite3
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from rtverify.common.names import name_key
from rtverify.common.storage import replacing
from rtverify.errors import RtverifyError, SiteError
from rtverify.site.site import Site
from rtverify.store import locks
from rtverify.store.audit import Audit
from rtverify.store.changes import record_change
from rtverify.store.home import FILE_MODE, Home
from rtverify.store.keys import Keys
from rtverify.store.loosening import differences, loosenings
from rtverify.store.roster import TUNING, Person, Roster
from rtverify.store.settings import Settings, load_settings

FORMAT = b"1"
_MARKER = "rtverify-backup"


class Changes(msgspec.Struct):
    """What a restore would do to who gets in. `unknown` says why the site cannot be compared."""

    let_back_in: list[str]
    keys_let_back_in: list[str]
    lost: list[str]
    loosened: list[str]
    settings_changed: list[str]
    damaged: list[str]
    unknown: str | None = None


def _files(home: Home) -> list[Path]:
    """The voices come last: they say which model is the site's."""
    return [home.model, home.network, home.settings, home.keys, home.audit, home.voices]


def back_up(home: Home, path: Path) -> None:
    """Safe while the daemon runs. A damaged site is refused, so it never replaces a good backup."""
    home.require()
    if path.exists() and not _is_backup(path):
        raise SiteError(f"{path} is already there and is not a backup: choose another name")
    with (
        replacing(path, 0o600) as draft,
        zipfile.ZipFile(draft, "w") as archive,
        tempfile.TemporaryDirectory(dir=path.parent) as scratch,
    ):
        copy = Home(Path(scratch).absolute())
        for source, target in zip(_files(home), _files(copy), strict=True):
            if source.exists():
                _copy(source, target)
        try:
            if damage := _check(copy):
                raise SiteError("; ".join(damage.values()))
        except RtverifyError as error:
            cause = str(error).replace(str(copy.root), str(home.root))
            raise SiteError(f"nothing was backed up, because {cause}") from error
        archive.writestr(_MARKER, FORMAT)
        for file in filter(Path.exists, _files(copy)):
            archive.write(file, file.name)


def _copy(source: Path, target: Path) -> None:
    if source.suffix != ".db":
        shutil.copyfile(source, target)
        return
    try:
        with closing(sqlite3.connect(source, 20)) as live, closing(sqlite3.connect(target)) as new:
            live.backup(new)
    except sqlite3.Error as error:
        raise SiteError(f"cannot copy {source}: {error}") from error


def _check(home: Home) -> dict[str, str]:
    """Read all of a site. Returns the damage that is only to single people, and raises the rest."""
    with Site(home.root) as site:
        site.roster.database.check()
        _ = site.calibration
        damage = site.voices.damage()
    for path, store in ((home.keys, Keys), (home.audit, Audit)):
        if path.exists():
            with store(home) as opened:
                opened.database.check()
    return damage


def restore(home: Home, path: Path, agree: Callable[[Changes], bool]) -> bool:
    """Replace the site, if `agree` does. An audit log that can still be read is kept."""
    if not _is_backup(path):
        raise SiteError(f"{path} is not a backup from this rtverify or an earlier one")
    home.create()
    with (
        locks.holding(home, locks.DAEMON),
        locks.holding(home, locks.MAKING),
        tempfile.TemporaryDirectory(prefix=".restore-", dir=home.root) as scratch,
    ):
        saved = Home(Path(scratch))
        try:
            with zipfile.ZipFile(path) as archive:
                entries = [
                    archive.getinfo(f.name) for f in _files(saved) if f.name in archive.namelist()
                ]
                if sum(entry.file_size for entry in entries) > shutil.disk_usage(scratch).free // 2:
                    raise SiteError("there is not enough room on the disk for it")
                archive.extractall(scratch, entries)
            damage = _check(saved)
        except (zipfile.BadZipFile, zlib.error, EOFError, RtverifyError) as error:
            raise SiteError(f"cannot restore {path}: {error}") from error
        if not agree(_changes(home, saved, list(damage))):
            return False
        for source, target in zip(_files(saved), _files(home), strict=True):
            if target == home.audit and _has_sound_log(home):
                continue
            for suffix in ("-journal", "-wal", "-shm"):  # they belong to the file being replaced
                Path(f"{target}{suffix}").unlink(missing_ok=True)
            if source.exists():
                with replacing(target, FILE_MODE) as draft:
                    shutil.copyfile(source, draft)
            else:
                target.unlink(missing_ok=True)
        record_change(home, "restored", detail=ascii(path.name)[1:-1])
    return True


def _is_backup(path: Path) -> bool:
    with (
        suppress(zipfile.BadZipFile, KeyError),
        zipfile.ZipFile(path) as archive,
        archive.open(_MARKER) as marker,
    ):
        return marker.read(16) == FORMAT
    return False


def _has_sound_log(home: Home) -> bool:
    with suppress(SiteError):
        if home.audit.exists():
            with Audit(home) as audit:
                audit.database.check()
            return True
    return False


class _Contents(NamedTuple):
    """What decides who gets in: people by name, and the names of keys by their public halves."""

    people: dict[str, Person]
    keys: dict[str, str]
    tuning: str | None


def _contents(home: Home) -> _Contents:
    with Roster(home) as roster:
        people = {name_key(person.name): person for person in roster.people()}
        tuning = roster.fact(TUNING)
    if not home.keys.exists():
        return _Contents(people, {}, tuning)
    with Keys(home) as keys:
        return _Contents(people, {p: key.name for p, key in keys.clients().items()}, tuning)


def _changes(home: Home, saved: Home, damaged: list[str]) -> Changes:
    then, unknown = _contents(saved), None
    try:
        now = _contents(home)
    except SiteError as error:
        now, unknown = _Contents({}, {}, None), str(error)
    settings_then = load_settings(saved)
    try:
        settings_now = load_settings(home)
    except SiteError:  # so the backup's are set against the defaults
        settings_now = Settings()
    loosened = loosenings(settings_then, settings_now)
    if then.tuning != now.tuning:
        loosened.append("its tuning is not the site's present one, and may be laxer")
    return Changes(
        let_back_in=[
            person.name
            for key, person in then.people.items()
            if person.has_access_beyond(now.people.get(key))
        ],
        keys_let_back_in=[name for public, name in then.keys.items() if public not in now.keys],
        lost=[person.name for key, person in now.people.items() if key not in then.people],
        loosened=loosened,
        settings_changed=differences(settings_then, settings_now),
        damaged=damaged,
        unknown=unknown,
    )
