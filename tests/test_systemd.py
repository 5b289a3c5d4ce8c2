import subprocess
import sys
from pathlib import Path

import pytest

from tests.needs import need_program

FOLDER = Path(__file__).parents[1] / "systemd"
each_unit = pytest.mark.parametrize("unit", sorted(FOLDER.glob("*.service")), ids=lambda p: p.name)


def values(unit, key):
    lines = [line for line in unit.read_text().splitlines() if line.startswith(f"{key}=")]
    return [word for line in lines for word in line.removeprefix(f"{key}=").split()]


@each_unit
def test_a_unit_is_valid_and_its_exposure_is_at_most_2(unit, tmp_path):
    need_program("systemd-analyze")
    copy = tmp_path / unit.name.replace("@", "@front")
    copy.write_text(unit.read_text().replace("/opt/rtverify/bin/rtverify", sys.executable))
    for check in ("verify --recursive-errors=no", "security --offline=true --threshold=20"):
        done = subprocess.run(
            ["systemd-analyze", *check.split(), copy], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr


@each_unit
def test_a_service_has_its_home_outside_the_site(unit):
    environment = dict(pair.split("=") for pair in values(unit, "Environment"))
    assert not Path(environment["HOME"]).is_relative_to(environment["RTVERIFY_HOME"])


def test_the_daemon_starts_after_the_module_that_its_devices_belong_to():
    for key in ("Wants", "After"):
        assert "modprobe@snd.service" in values(FOLDER / "rtverify.service", key)
