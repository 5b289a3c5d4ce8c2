import shlex
import subprocess
import time

import pytest

from rtverify.apps import doctor
from rtverify.audio import alsa
from rtverify.store.audit import Audit
from rtverify.store.home import Home
from rtverify.store.lockout import Lockouts
from tests.audio.test_capture import BACK, BOARD, FRONT, write_asound


@pytest.fixture
def examine(home, monkeypatch, tmp_path):
    """The findings of one check at a door with `source` for its input, which is not opened."""
    monkeypatch.setattr(alsa, "PROC", tmp_path)
    monkeypatch.setattr(doctor.sound, "examine_input", lambda *_: doctor.Finding("ok", "level", ""))

    def examine(check, source="-"):
        (home / "settings.toml").write_text(f'[doors.front]\ninput = "{source}"\n')
        return [finding for finding in doctor.examine(Home(home)) if finding.check == check]

    return examine


def test_files_that_are_not_the_sites_own_are_not_judged(home, examine):
    (home / ".config").mkdir()
    (home / ".config").chmod(0o755)
    (home / "dangling").symlink_to("nowhere")
    assert [finding.status for finding in examine("permissions")] == ["ok"]


@pytest.mark.parametrize("name", ["voices.db", "settings.toml", "daemon.lock"])
def test_an_exposed_file_comes_with_a_cure_that_works(home, examine, name):
    (home / name).touch()
    (home / name).chmod(0o666)
    (fault,) = examine("permissions")
    assert fault.status == "fault" and name in fault.message
    subprocess.run(shlex.split(fault.message.partition("Run ")[2]), check=True)
    assert examine("permissions")[0].status == "ok"


def test_cards_are_listed_by_names_that_last(examine, tmp_path):
    write_asound(tmp_path, [BOARD, FRONT])
    listed = [finding.message.split('"')[1] for finding in examine("card")]
    assert listed == ["hw:CARD=PCH,DEV=0", "hw:CARD=Device,DEV=0"]


@pytest.mark.parametrize(
    ("source", "better"),
    [
        ("hw:0,0", "hw:CARD=PCH,DEV=0"),
        ("hw:9,0", "hw:CARD=NAME"),
        ("hw:CARD=Device_1", "USB PnP Device at usb-1.3, device 0"),
    ],
)
def test_a_name_that_may_not_last_draws_a_warning(examine, tmp_path, source, better):
    write_asound(tmp_path, [BOARD, FRONT, BACK])
    (warning,) = examine("input", source)
    assert warning.status == "warning" and better in warning.message


@pytest.mark.parametrize("source", ["hw:CARD=PCH", "USB PnP Device at usb-1.3, device 0"])
def test_a_name_that_lasts_draws_none(examine, tmp_path, source):
    write_asound(tmp_path, [BOARD, FRONT, BACK])
    assert not examine("input", source)


def test_a_locked_name_is_reported_with_its_cure(home, examine):
    assert not any("locked" in finding.message for finding in examine("members"))
    with Audit(Home(home)) as audit:
        Lockouts(audit).count("speaker", "Alice", time.time())
        Lockouts(audit).lock("speaker", "Alice")
    assert any("waits clear Alice" in finding.message for finding in examine("members"))
