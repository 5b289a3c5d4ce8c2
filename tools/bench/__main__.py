"""Time rtverify through each interface, beside its peers, and print docs/measurements.md's table.

    python -m tools.bench [PART...] --peers PYTHON [--network campplus.onnx] [--corpus FOLDER]

The speech is the demo's synthetic voices, which nothing was tuned on. `make bench` runs this.
"""

import argparse
import os
import tempfile
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"

from tools.bench import live, offline, pages
from tools.bench.stage import Stage

PARTS = {
    part.__name__: part
    for part in (
        *(
            offline.files,
            offline.kernel,
            offline.accepts,
            live.microphone,
            live.stream,
            live.latency,
            live.doors,
        ),
        *(live.starts, offline.enrolment, offline.lists, offline.statistics, offline.training),
        pages.pages,
    )
}

parser = argparse.ArgumentParser(
    description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
)
parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
parser.add_argument("--peers", required=True, help="the Python of the peers' environment")
parser.add_argument("--network", type=Path, help="CAM++; without it the neural rows are left out")
parser.add_argument(
    "--corpus", type=Path, help="without it, training on a large corpus is left out"
)
args = parser.parse_args()
with tempfile.TemporaryDirectory(prefix="rtv") as folder:
    stage = Stage(Path(folder), args.peers, args.network, args.corpus)
    print("| What | Measured |\n| --- | --- |")
    for name in args.parts:
        for what, measured in PARTS[name](stage):
            print(f"| {what} | {measured} |", flush=True)
