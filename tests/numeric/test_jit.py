import os
import subprocess
import sys


def test_a_cache_emptied_by_a_power_cut_is_rebuilt(tmp_path):
    code = (
        "import numpy as n; from rtverify.numeric.dense import Dense; print(Dense(n.ones((2,"
        " 1)))(n.ones((1, 2))))"
    )
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    for _ in range(2):
        assert subprocess.check_output([sys.executable, "-c", code], env=env) == b"[[2.]]\n"
        indexes = list(tmp_path.rglob("*.nbi"))
        assert indexes and all(index.stat().st_size for index in indexes)
        for index in indexes:
            index.write_bytes(b"")
