"""Copying a whole site to one file, and bringing it back."""

import shutil
import sqlite3
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from rtverify.common.storage import replacing
from rtverify.errors import LaterReleaseError, RtverifyError, SiteError
from rtverify.site import health
from rtverify.site.site import Site
from rtverify.store import locks, model_files
from rtverify.store.audit import Audit
from rtverify.store.changes import record_change
from rtverify.store.comparison import Changes, compare_sites
from rtverify.store.home import FILE_MODE, Home
from rtverify.store.keys import Keys
from rtverify.store.store import Store
from rtverify.verify.model import Band

FORMAT = 1
"""Of the archive itself. Each file in it has a format of its own."""

_MARKER = "rtverify-backup"


def back_up(home: Home, path: Path) -> None:
    """Safe while the daemon runs. A damaged site is refused, so it never replaces a good backup."""
    home.require()
    if path.exists() and _format(path) is None:
        raise SiteError(f"{path} is already there and is not a backup: choose another name")
    with (
        replacing(path, 0o600) as draft,
        zipfile.ZipFile(draft, "w") as archive,
        tempfile.TemporaryDirectory(dir=path.parent) as scratch,
    ):
        copy = Home(Path(scratch).absolute())
        try:
            for source, target in zip(_own_files(home), _own_files(copy), strict=True):
                if source.exists():
                    _copy(source, target)
            _copy_models(home, copy, listed_by=copy)
            if damage := _check(copy):
                raise SiteError("; ".join(damage.values()))
            if copy.audit.exists() and not _has_sound_log(copy):
                raise SiteError(f"{copy.audit} is damaged: move it out of the site")
        except RtverifyError as error:
            cause = str(error).replace(str(copy.root), str(home.root))
            raise SiteError(f"nothing was backed up, because {cause}") from error
        archive.writestr(_MARKER, str(FORMAT))
        for file in sorted(copy.root.iterdir()):
            if _belongs(copy, file.name):
                archive.write(file, file.name)


def restore(home: Home, path: Path, agree: Callable[[Changes], bool]) -> bool:
    """Replace the site, if `agree` does. An audit log that can still be read is kept."""
    version = _format(path)
    if version is None:
        raise SiteError(f"{path} is not a backup from rtverify")
    if version > FORMAT:
        raise LaterReleaseError(path, version)
    home.create()
    with (
        locks.holding(home, locks.DAEMON),
        locks.holding(home, locks.MAKING),
        tempfile.TemporaryDirectory(prefix=".restore-", dir=home.root) as scratch,
    ):
        saved = Home(Path(scratch))
        try:
            _extract(path, saved)
            damage = _check(saved)
        except (zipfile.BadZipFile, zlib.error, EOFError, RtverifyError) as error:
            raise SiteError(f"cannot restore {path}: {error}") from error
        if not agree(compare_sites(home, saved, list(damage))):
            return False
        if not _has_sound_log(saved):
            saved.audit.unlink(missing_ok=True)
        _copy_models(saved, home, listed_by=saved)
        for source, target in zip(_own_files(saved), _own_files(home), strict=True):
            if target != home.audit or not _has_sound_log(home):
                _put_in_place(source, target)
        with Store(home) as store:
            store.models.tidy()
        record_change(home, "restored", detail=ascii(path.name)[1:-1])
    return True


@contextmanager
def scratch_copy(site: Site) -> Iterator[Site]:
    """The site's voices and models in a private temporary folder, to change and throw away."""
    with tempfile.TemporaryDirectory(prefix="rtverify-") as scratch:
        copy = Home(Path(scratch).absolute())
        _copy(site.home.voices, copy.voices)
        _copy_models(site.home, copy, listed_by=copy)
        with Site(copy.root, settings=site.settings) as opened:
            yield opened


def _own_files(home: Home) -> list[Path]:
    """All but the models. The voices come last, since they say which model is the site's."""
    return [home.settings, home.keys, home.audit, home.voices]


def _belongs(home: Home, name: str) -> bool:
    models = (home.model, home.network)
    usual = {file.name for file in (*_own_files(home), *models)}
    return name in usual or any(model_files.is_spare(file, name) for file in models)


def _copy(source: Path, target: Path) -> None:
    if source.suffix != ".db":
        shutil.copyfile(source, target)
        return
    try:
        with closing(sqlite3.connect(source, 20)) as live, closing(sqlite3.connect(target)) as new:
            live.backup(new)
    except sqlite3.Error as error:
        raise SiteError(f"cannot copy {source}: {error}") from error


def _copy_models(source: Home, target: Home, listed_by: Home) -> None:
    """They go beside any that `target` has, which goes on working."""
    with Store(listed_by) as store:
        listed = store.models.all()
    for key, network in listed.items():
        model_files.add(target.model, model_files.read(source.model, key))
        if network:
            model_files.add(target.network, model_files.read(source.network, network))


def _put_in_place(source: Path, target: Path) -> None:
    for suffix in ("-journal", "-wal", "-shm"):  # they belong to the file being replaced
        Path(f"{target}{suffix}").unlink(missing_ok=True)
    if source.exists():
        with replacing(target, FILE_MODE) as draft:
            shutil.copyfile(source, draft)
    else:
        target.unlink(missing_ok=True)


def _extract(path: Path, home: Home) -> None:
    with zipfile.ZipFile(path) as archive:
        entries = [entry for entry in archive.infolist() if _belongs(home, entry.filename)]
        if sum(entry.file_size for entry in entries) > shutil.disk_usage(home.root).free // 2:
            raise SiteError("there is not enough room on the disk for it")
        archive.extractall(home.root, entries)


def _check(home: Home) -> dict[str, str]:
    """Read a copy of a site. Returns the damage that is only to people, and raises the rest."""
    with Site(home.root) as site:
        site.store.database.check()
        site.store.models.tidy()
        _ = site.backend().calibrations[Band.WIDE]
        damage = health.damage(site)
    if home.keys.exists():
        with Keys(home) as keys:
            keys.database.check()
    return damage


def _format(path: Path) -> int | None:
    with (
        suppress(zipfile.BadZipFile, KeyError, ValueError),
        zipfile.ZipFile(path) as archive,
        archive.open(_MARKER) as marker,
    ):
        return int(marker.read(16))
    return None


def _has_sound_log(home: Home) -> bool:
    with suppress(SiteError):
        if home.audit.exists():
            with Audit(home) as audit:
                audit.database.check()
            return True
    return False
