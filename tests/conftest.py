import os
import shutil
import tempfile
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from click.testing import CliRunner
from hypothesis import settings

from rtverify import Clip, Site, enroll, read_clips
from rtverify.cli.main import rtverify
from rtverify.store.recordings import Origin
from tests.rig import Daemon, SoundServer
from tests.speech import CLIPS, colleague, colleagues, reader, readers

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

IN_REAL_TIME = (
    "test_browser",
    "test_live",
    "test_whole_door",
    "test_speaking",
    "test_pages",
    "test_network",
)


def pytest_collection_modifyitems(items):
    """Those that keep to the clock run first, side by side, before others load the cores."""
    places = {name: place for place, name in enumerate(IN_REAL_TIME)}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))


@pytest.fixture
def empty_home(monkeypatch):
    """A short path, as sockets need."""
    with tempfile.TemporaryDirectory(prefix="rtv") as folder:
        monkeypatch.setenv("RTVERIFY_HOME", f"{folder}/site")
        monkeypatch.setenv("XDG_CACHE_HOME", f"{folder}/cache")
        yield Path(folder, "site")


@pytest.fixture(scope="session")
def household(tmp_path_factory):
    """Alice, who has digits, and a guest, Gus. Do not change it: `home` is a copy."""
    folder = tmp_path_factory.mktemp("household")
    with Site(folder, create=True) as site:
        enroll(site, "Alice", read_clips([CLIPS / "member/enrol.opus", CLIPS / "member/digits"]))
        enroll(site, "Gus", read_clips([CLIPS / "guest/enrol.opus"]), guest=True)
    # Two voices make a strict site, and her segment is short. `library` has the default rate.
    (folder / "settings.toml").write_text("false_accept = 0.01\n")
    return folder


@pytest.fixture
def home(household, empty_home):
    return shutil.copytree(household, empty_home)


@pytest.fixture
def site(home):
    with Site(home) as opened:
        yield opened


@pytest.fixture(scope="session")
def shared_site(household):
    with Site(household) as opened:
        yield opened


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    """Eight real readers. Do not change it: `library_home` is a copy."""
    folder = tmp_path_factory.mktemp("library")
    with Site(folder, create=True) as site:
        for name in readers(8):
            enroll(site, name, [Clip(reader(name)[0])])
    return folder


@pytest.fixture(scope="session")
def office(tmp_path_factory):
    """Twelve real people, who all enrolled at the door's microphone. Do not change it."""
    folder = tmp_path_factory.mktemp("office")
    with Site(folder, create=True) as site:
        for name in colleagues()[:12]:
            enroll(site, name, [Clip(colleague(name)[0])], origin=Origin("door", "front"))
    return folder


@pytest.fixture
def library_home(library, empty_home):
    return shutil.copytree(library, empty_home)


@pytest.fixture
def run():
    """Run a command in this process, and check its exit code."""

    def run(*arguments, code=0, stdin=None):
        result = CliRunner().invoke(
            rtverify, list(map(str, arguments)), stdin, catch_exceptions=False
        )
        assert result.exit_code == code and "Traceback" not in result.stderr, result.output
        return result

    return run


@pytest.fixture
def serve(empty_home):
    started = []

    def serve(*arguments, **options):
        started.append(Daemon(empty_home, *arguments, **options))
        return started[-1]

    yield serve
    for daemon in started:
        daemon.close()


@pytest.fixture
def sound():
    with SoundServer() as server:
        yield server
