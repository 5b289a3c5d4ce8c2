"""The docs' `sh`, `python` and `toml` blocks are run. Their `console` blocks need a person or a
machine, so only their options are checked.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import click
import numpy as np
import pytest

from rtverify import Reason, protocol
from rtverify.cli.main import rtverify
from rtverify.evaluation.scores import ScoreLine
from rtverify.store.door_settings import ControllerSettings, DoorSettings
from rtverify.store.settings import Mqtt, Settings, Web, read_settings
from tests.speech import CLIPS, hiss, say_digits

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}


def blocks(language, page=None):
    text = PAGES[page] if page else "\n".join(PAGES[name] for name in sorted(PAGES))
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


@pytest.fixture
def desk(tmp_path, monkeypatch):
    for name, source in (
        ("talk", "member/enrol"),
        ("attempt", "member/attempt"),
        ("neighbour", "guest/enrol"),
        ("stranger", "impostor/attempt"),
    ):
        shutil.copy(CLIPS / f"{source}.opus", tmp_path / f"{name}.opus")
    shutil.copytree(CLIPS / "member/digits", tmp_path / "digits")
    (tmp_path / "trials.txt").write_text(blocks("text", "training.md")[0])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")


def test_the_shell_examples_work_in_order(desk, empty_home):
    subprocess.run(["sh", "-ec", "".join(blocks("sh"))], check=True)
    assert Path("report.html").exists()


@pytest.mark.parametrize("code", blocks("python"), ids=lambda code: code.partition("\n")[0])
def test_each_python_example_ends_in_an_accept(desk, home, serve, code):
    daemon = serve("--input", "-")
    with subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, text=True
    ) as example:
        if (line := example.stdout.readline()).startswith("Say"):
            daemon.write(np.concatenate([say_digits("member", line.split()[1]), hiss(1)]))
            line = example.stdout.readline()
    assert line == "accept\n"


@pytest.mark.parametrize("text", blocks("toml"), ids=lambda text: text.partition("\n")[0])
def test_each_example_of_settings_is_valid(tmp_path, text):
    (tmp_path / "settings.toml").write_text(text)
    assert read_settings(tmp_path / "settings.toml") != Settings()


def test_every_command_and_option_that_is_mentioned_exists():
    lines = re.findall(r"(?m)^(?:\w+=\S+ )?rtverify (.*)", "".join(blocks("console")))
    lines += re.findall(r"`rtverify ([^`]*)`", "".join(PAGES.values()))
    assert len(lines) > 20
    for line in lines:
        command, words = rtverify, shlex.split(line, comments=True)
        while isinstance(command, click.Group) and words and not words[0].startswith("-"):
            command = command.get_command(None, words.pop(0))
            assert command, line
        known = {name for option in command.params for name in option.opts + option.secondary_opts}
        assert {word for word in words if word.startswith("--")} <= known, line


def test_every_name_on_the_wire_or_in_a_file_is_documented():
    source = "".join(path.read_text() for path in ROOT.glob("rtverify/**/*.py"))
    errors = re.findall(r'(?:ClaimError\(\s*|error=)"(\w+)"', source)
    fields = [
        name for kind in (*protocol.TOPICS, protocol.DoorStatus) for name in kind.__struct_fields__
    ]
    settings = [name for kind in (Settings, DoorSettings, Mqtt) for name in kind.__struct_fields__]
    for page, names in (
        ("protocol.md", [*Reason, *errors, *fields]),
        ("operating.md", settings),
        ("web.md", Web.__struct_fields__),
        ("doors.md", ControllerSettings.__struct_fields__),
        ("training.md", ScoreLine.__struct_fields__),
    ):
        assert [name for name in names if not re.search(rf"\b{name}\b", PAGES[page])] == []


def test_links_lead_somewhere():
    for name, text in PAGES.items():
        for target in re.findall(r"\]\(([^)#:]+)[)#]", text):
            assert (ROOT / ("" if name == "README.md" else "docs") / target).exists(), target
