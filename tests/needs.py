"""What some tests need from outside the checkout. They skip without it, except in CI."""

import os
import shutil
from pathlib import Path

import pytest

CORPUS = Path(os.environ.get("RTVERIFY_CORPUS", Path(__file__).parents[2] / "shared" / "corpus"))


def need(present, what):
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


def need_program(*names):
    for name in names:
        need(shutil.which(name), f"the program {name}")


def need_corpus():
    need(CORPUS.is_dir(), "the speech corpus (set RTVERIFY_CORPUS)")
    return CORPUS


def need_mediamtx():
    path = shutil.which(os.environ.get("RTVERIFY_MEDIAMTX", "mediamtx"))
    need(path, "the RTSP server mediamtx (set RTVERIFY_MEDIAMTX)")
    return path


def need_campplus():
    path = Path(os.environ.get("RTVERIFY_CAMPPLUS", "none"))
    need(path.is_file(), "CAM++ as ONNX (set RTVERIFY_CAMPPLUS)")
    return path
