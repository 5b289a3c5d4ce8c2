"""The sites, recordings and stopwatches that the benchmark's parts share."""

import functools
import json
import os
import shutil
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from rtverify import Site, enroll, read_clips
from rtverify.site.making import make_site
from rtverify.store.home import Home
from tests.rig import RTVERIFY
from tests.speech import CLIPS, RATE, clip, hiss, write


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def cost(*command, home=""):
    """Of a whole process.

    Linux counts the launcher's memory as the child's, so a small one is used.
    """
    launcher = (
        "import resource, subprocess, sys, time; t = time.perf_counter();"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "u = resource.getrusage(resource.RUSAGE_CHILDREN);"
        "print(time.perf_counter() - t, u.ru_utime + u.ru_stime, u.ru_maxrss / 1000)"
    )
    env = os.environ | {"RTVERIFY_HOME": str(home)}
    done = subprocess.run(
        [RTVERIFY[0], "-c", launcher, *map(str, command)], env=env, capture_output=True, text=True
    )
    assert not done.returncode, done.stderr
    return Cost(*map(float, done.stdout.split()))


def least(run, times=3, clock=time.process_time):
    found = []
    for _ in range(times):
        began = clock()
        run()
        found.append(clock() - began)
    return min(found)


class Stage:
    def __init__(self, folder, peers, network, corpus):
        self.folder, self._peers, self.network, self.corpus = folder, peers, network, corpus
        self.engines = ["gmm", "neural"] if network else ["gmm"]
        self._made, self.recordings = functools.cache(self._site), functools.cache(self._recordings)

    def peer(self, *arguments, **env):
        command = [self._peers, Path(__file__).with_name("peers.py"), *arguments]
        return json.loads(subprocess.check_output(command, env=os.environ | env))

    def site(self, engine="gmm", size=20):
        return self._made(engine, size)

    def _site(self, engine, size):
        """m0 is the demo's member. m1 and the rest are its guest, shuffled into other voices."""
        home = self.folder / f"{engine}{size}"
        make_site(Home(home), file=self.network if engine == "neural" else None)
        (home / "settings.toml").write_text("false_accept = 0.01\n")
        with Site(home) as site, site.store.database.transaction(write=True):
            enroll(site, "m0", read_clips([CLIPS / "member/enrol.opus", CLIPS / "member/digits"]))
            other = enroll(site, "guest", read_clips([CLIPS / "guest/enrol.opus"])).person
            voices = site.backend().voices
            derived = voices.derive_stored(other)
            for at in range(1, size - 1):
                shuffled = {}
                for band, voice in derived.voices.items():
                    order = np.random.default_rng(at).permutation(len(voice.model.vector))
                    model = voice.model._replace(vector=voice.model.vector[order])
                    shuffled[band] = voice._replace(
                        model=model, embeddings=voice.embeddings[:, order]
                    )
                person = msgspec.structs.replace(other, id=str(at), name=f"m{at}")
                site.roster.save(person)
                voices.save(person, derived._replace(voices=shuffled))
        return home

    def copy(self, *which):
        shutil.rmtree(self.folder / "copy", ignore_errors=True)
        return shutil.copytree(self.site(*which), self.folder / "copy")

    def _recordings(self, seconds, count):
        voices = [np.concatenate([clip(v, "enrol"), clip(v)]) for v in ("member", "impostor")]
        noise = hiss(seconds, 1e-3)
        cuts = (
            np.resize(np.roll(voices[at % 2], -at * 7919), seconds * RATE) for at in range(count)
        )
        return [
            write(self.folder / f"{seconds}s/{at}.wav", cut + noise) for at, cut in enumerate(cuts)
        ]

    def trials(self, lines):
        (self.folder / "trials").write_text("\n".join(lines))
        return self.folder / "trials"
