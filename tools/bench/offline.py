"""The parts of the benchmark that need no daemon. Each yields rows of what and how much."""

import json
import os
import subprocess
import sys
import time

import numpy as np

from rtverify import Clip, Site, enroll, read_audio
from rtverify.common.parallel import cores
from rtverify.evaluation.scoring import score
from rtverify.evaluation.trials import read_trials
from rtverify.training.trajectories import Labelled, Trajectory, Trials, as_row
from rtverify.training.tune import Heard, tune
from rtverify.verify.engines import Evidence
from rtverify.verify.looks import Look
from rtverify.verify.model import Model
from rtverify.verify.peers import Likenesses
from rtverify.verify.scale import ScoreStatistics
from tests.rig import RTVERIFY
from tests.speech import clip
from tools.bench.stage import cost, least

KERNEL = """
import timeit, numpy as np
from rtverify.models.gmm import with_squares
from rtverify.verify.model import Model
gmm = Model.load().engine.ubm
frames = np.random.default_rng(0).normal(size=(240, 40)).astype("f")
rows, weights = with_squares(frames), np.ones((80, 256), "f")
for run in (lambda: gmm.joint(frames), lambda: rows @ weights):
    print(min(timeit.repeat(run, number=50, repeat=20)) / 50 / 240e-6)
"""
EM = """
import sys, time, numpy as np
from pathlib import Path
from rtverify.common.parallel import ordered_map
from rtverify.training import em
frames, random = np.load(sys.argv[1]), np.random.default_rng(0)
model = em.split_up(frames[:50_000], 256, random)
began = time.perf_counter()
shards = np.split(frames, 10)
first, *rest = ordered_map(lambda at: model.statistics(shards[at]), range(10))
em.maximise(sum(rest, first), 256, random)
Path(sys.argv[2]).write_text(str(time.perf_counter() - began))
"""


def files(stage):
    for seconds, count in ((5, 200), (300, 4)):
        paths = stage.recordings(seconds, count)
        trials, frames = stage.trials(f"m0 {path}" for path in paths), seconds * count * 100
        with Site(stage.site()) as site:
            ours = least(
                lambda site=site, trials=trials: list(score(site, read_trials(trials), 1)), 5
            )
        peer = min(stage.peer("classic", *paths) for _ in range(3))
        text = (
            f"{1e6 * ours / frames:.1f} µs for each 10 ms; classic peer {1e6 * peer / frames:.1f}"
            f" ({peer / ours:.1f}×)"
        )
        if stage.network:
            sherpa = stage.peer("sherpa", stage.network, *paths[: count // 4]) * 4
            text += f"; sherpa-onnx {1e6 * sherpa / frames:.0f} ({sherpa / ours:.0f}×)"
        yield f"`gmm`, `score` of {count} files of {seconds} s, beyond start-up", text


def kernel(_):
    for name, env in (
        ("this processor", {}),
        ("plain AVX2", {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": ""}),
    ):
        ours, blas = map(
            float,
            subprocess.check_output([sys.executable, "-c", KERNEL], env=os.environ | env).split(),
        )
        yield (
            f"The scoring kernel, 256 × 40, for {name}",
            f"{ours:.2f} µs a frame; sgemm {blas:.2f} ({ours / blas:.2f} of its time)",
        )


def accepts(stage):
    """On real members, since how many looks an accept takes depends on the speech."""
    if not (stage.network and stage.corpus):
        return
    from rtverify.site.making import make_site
    from rtverify.store.home import Home

    make_site(Home(stage.folder / "real"), file=stage.network)
    speakers = sorted(
        p for p in (stage.corpus / "dev/books").iterdir() if len(list(p.glob("*/"))) > 1
    )[:20]
    with Site(stage.folder / "real") as site:
        attempts = []
        for speaker in speakers:
            first, other = (sorted(session.iterdir()) for session in sorted(speaker.iterdir())[:2])
            enroll(
                site,
                speaker.name,
                [Clip(np.concatenate([read_audio(p) for p in first[:8]])[:480_000])],
            )
            attempts += [(speaker.name, read_audio(path)[:80_000]) for path in other[:5]]
        spent = []
        for name, samples in attempts:
            verifier, began = site.verifier(name), time.process_time()
            if verifier.finish(samples).accepted:
                spent.append(time.process_time() - began)
    sherpa = stage.peer("sherpa", stage.network, *stage.recordings(5, 200)[:50]) / 50
    yield (
        "`neural`, CPU for an average accept of a real member",
        f"{1000 * np.mean(spent):.0f} ms; sherpa-onnx on one 5 s clip {1000 * sherpa:.0f} ms",
    )


def enrolment(stage):
    speech = np.resize(clip("impostor", "enrol"), 480_000)
    for size in (20, 1000):
        with Site(stage.copy("gmm", size)) as site:
            seconds = least(
                lambda site=site: enroll(site, "new", [Clip(speech)], replace=True),
                clock=time.perf_counter,
            )
            attempt = least(lambda site=site: site.verify("m0", clip("member")), 10)
        yield (
            f"Enrolling 30 s at {size:,} members, beyond start-up",
            f"{seconds:.2f} s; then an attempt takes {1000 * attempt:.1f} ms",
        )


def lists(stage):
    paths = stage.recordings(5, 200)
    for names in (19, 999):
        trials = stage.trials(f"m{name} {path}" for name in range(names) for path in paths)
        found = cost(*RTVERIFY, "score", trials, home=stage.site("gmm", names + 1))
        yield (
            f"`rtverify score`, {names * len(paths):,} trials of 200 files, {names + 1} members",
            f"{found.seconds:.1f} s on {found.cpu_seconds / found.seconds:.1f} cores;"
            f" {found.megabytes:.0f} MB a process",
        )


def statistics(stage):
    count, random = 1_000_000, np.random.default_rng(0)
    target, speaker = np.arange(count) % 11 == 0, np.arange(count) % 500
    paths = [stage.folder / name for name in "ab"]
    for path in paths:
        with path.open("w") as file:
            for at, llr in enumerate(3 * random.normal(size=count) + np.where(target, 4.5, -4.5)):
                line = {
                    "speaker": f"m{speaker[at]}",
                    "file": f"{at}.wav",
                    "label": "target" if target[at] else "nontarget",
                    "decision": "accept" if llr > 4 else "reject",
                    "llr": llr,
                    "decided_at": 2,
                    "final_llr": llr,
                    "trace": [[0.5, 1.25, -4.5, 9.5]] * 5,
                }
                print(json.dumps(line), file=file)
    rows = [as_row(Look(Evidence(s, 0.0), s, True, s == 5)) for s in np.linspace(0.5, 5, 10)]
    usual = ScoreStatistics(Likenesses(5, 1.4, 0, 0.2, 0.05, 1.4), 19, 4, 0, 0.5, 0, 0.5)
    many = Trials.of([Labelled(Trajectory(rows, usual), True, "")])[np.zeros(count, int)]
    many.looks.evidence.score[:] = random.normal(0, 0.5, (count, 10)) + 3 * target[:, None]
    trials = Trials(
        many.table,
        many.statistics_table,
        target,
        speaker,
        1 * target,
        0 * speaker,
    )
    with Site(stage.site()) as site:
        heard = Heard(trials, np.ones(count, bool))
        tuning = least(lambda: tune(heard, site.model.calibration, site.settings), 1)
    evaluate, compare = cost(*RTVERIFY, "evaluate", paths[0]), cost(*RTVERIFY, "compare", *paths)
    yield (
        "1M trials' scores",
        f"`evaluate` {evaluate.seconds:.1f} s, `compare` {compare.seconds:.1f} s, `tune`'s fit"
        f" {tuning:.1f} s",
    )


def training(stage):
    model, random = Model.load().engine.ubm, np.random.default_rng(0)
    drawn = random.choice(
        256, 1_000_000, p=model.weights.astype(float) / model.weights.sum(dtype=float)
    )
    frames = model.means[drawn] + np.sqrt(model.variances[drawn]) * random.standard_normal(
        (len(drawn), 40), np.float32
    )
    np.save(path := stage.folder / "frames.npy", frames)
    memory = cost(sys.executable, "-c", EM, path, stage.folder / "took").megabytes
    ours = float((stage.folder / "took").read_text())
    seconds, theirs = stage.peer(
        "em", path, OPENBLAS_NUM_THREADS=str(cores()), OMP_NUM_THREADS=str(cores())
    )
    yield (
        f"An EM iteration, 256 × 40, 1M frames, {cores()} cores",
        f"{ours:.2f} s and {memory:.0f} MB; scikit-learn {seconds:.1f} s ({seconds / ours:.1f}×)"
        f" and {theirs:.0f} MB",
    )
    if stage.corpus:
        speakers = sorted((stage.corpus / "background/commands").glob("*/"))
        for count in (len(speakers) // 10, len(speakers)):
            (folder := stage.folder / f"corpus{count}").mkdir()
            for speaker in speakers[:count]:
                (folder / speaker.name).symlink_to(speaker.resolve())
            found = cost(
                *RTVERIFY,
                "train",
                folder,
                "--components",
                64,
                "--cache",
                stage.folder / "cache",
                "-o",
                folder / "m.npz",
            )
            yield (
                f"`rtverify train`, {count} speakers, 64 components",
                f"{found.seconds:.0f} s; {found.megabytes:.0f} MB a process",
            )
