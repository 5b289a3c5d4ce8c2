#!/usr/bin/env python3
"""Feed mutated input to each reader. Anything but a result or an `RtverifyError` is a crash.

python -m tools.fuzz [--runs N] [--seed N]
"""

import argparse
import collections
import dataclasses
import random
import signal
import tempfile
import warnings
from pathlib import Path

import msgspec
import numpy as np

from rtverify import RtverifyError, Site, read_audio
from rtverify.daemon.requests import parse
from rtverify.evaluation.scores import read_scores
from rtverify.evaluation.trials import read_trials
from rtverify.models.cohort import Cohort
from rtverify.models.gmm import Gmm
from rtverify.numeric.arrays import pack, unpack
from rtverify.store.hours import tidy
from rtverify.store.settings import read_settings
from rtverify.store.sheet import import_people
from rtverify.training.session import first_guess
from rtverify.verify.engines.classical import GaussianEngine, VqEngine
from rtverify.verify.engines.gmm import GmmEngine
from rtverify.verify.model import Model
from tests.speech import CLIPS, hiss, write

HANG_SECONDS = 10
TOKENS = [bytes([byte]) for byte in b"\"'\\,;\t\r\n[]{}=.#-0\0\xff"]
TOKENS += [*rb"1e999 nan -1 true null \ud800 [[ ]]".split(), b"\xef\xbb\xbf", b"9" * 20]
SETTINGS = (
    b'false_accept = 0.01\nprompt = false\nlog_days = 3\n[doors."a b"]\ninput = "-"\nspeaker ='
    b' "x"\n[mqtt]\nhost = "h"\nport = 1\n'
)
DOOR_SETTINGS = (
    b'[doors.a]\ninput = "rtsp://u:p@[::1]:554/s"\noutput = ["aplay", "-"]\nanyone = true\n'
    b'[doors.a.controller]\nunlock_url = "http://r/0?turn=on"\nunlock_seconds = 1.5\n'
)
SHEET = b'Name,Card,PIN,Doors,Hours,Expires\n"a, b",00123456,1234,front,Mon 8-9,2030-01-01\nc\n'
TRIALS = (
    b'name,file,label\n"a b",c.wav,target\nd,e.mp3,\n',
    b"a b.wav target 47291\n1 a.wav b.wav\n",
)
SCORES = (
    b'{"speaker":"a","file":"f","label":"target","decision":"accept",'
    b'"llr":1.5,"decided_at":1,"trace":[[1,2,3,4]]}\n'
)
REQUESTS = (
    b'{"op":"claim","speaker":"alice","door":"front","expires":1.5,"prompts":2}',
    b'{"op":"claim","card":"0012345678","speaks":true}',
    b'{"op":"listen","attempt":"a"}',
    b'{"op":"cancel","attempt":"a"}',
)


def mutate(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 6])):
        at = int(len(data) * chance.random() ** chance.choice([1, 1, 6]))  # often in the header
        end, byte, token = (
            at + chance.choice([0, 1, 1, 4, 30]),
            chance.randbytes(1),
            chance.choice(TOKENS),
        )
        data[at:end] = chance.choice(
            [b"", byte, byte * (end - at), token, token * 2000, data[at:end] * 2]
        )
    return bytes(data)


def mutate_model(data, chance):
    """Mostly inside the checksums, where a change of bytes alone would never get."""
    if chance.random() < 0.2:
        return mutate(data, chance)
    arrays = unpack(data, "seed")
    name = chance.choice([*arrays, "header", "header", "header"])
    array = arrays.pop(name)
    if name == "header":
        arrays[name] = np.frombuffer(mutate(array.tobytes(), chance), np.uint8)
    elif chance.random() < 0.9:
        flat = np.atleast_1d(array)
        forms = [
            flat[:-1],
            flat[..., 1:],
            flat[:0],
            flat.T,
            flat[None],
            flat.ravel(),
            flat[0],
            -flat,
            0 * flat,
        ]
        arrays[name] = np.asarray(
            chance.choice([*forms, flat.astype(int), flat > 0, flat.astype(float) * 1e300])
        )
    return pack(arrays)


def small_models():
    shipped, generator, prior = Model.load(), np.random.default_rng(0), np.zeros(20)
    means = generator.normal(size=(4, 40))
    numbers = shipped.parameters.engine
    engines = (
        GmmEngine(
            numbers,
            prior,
            Gmm(np.full(4, 0.25), means, 1 + 0 * means),
            first_guess((4, 40), 3, generator),
            Cohort.empty(160),
        ),
        VqEngine(numbers, prior, np.eye(40), means.ravel()),
        GaussianEngine(numbers, prior, np.eye(40), np.eye(41).ravel()),
    )
    return [dataclasses.replace(shipped, engine=engine).to_bytes() for engine in engines]


def hang(*_):
    raise KeyboardInterrupt(f"a reader took more than {HANG_SECONDS} s")


def fuzz(runs, seed):
    """How many inputs each reader took and refused. A crash leaves its input in fuzz-crash."""
    chance, tally = random.Random(seed), collections.Counter()
    signal.signal(signal.SIGALRM, hang)
    with (
        tempfile.TemporaryDirectory() as folder,
        warnings.catch_warnings(action="ignore"),
        Site(Path(folder, "site"), create=True) as site,
    ):
        path = Path(folder, "input")
        sounds = [
            write(path.with_suffix(end), hiss(0.2, 0.1)).read_bytes()
            for end in (".wav", ".flac", ".mp3", ".aiff")
        ]
        readers = {
            "request": (lambda: parse([path.read_bytes()]), REQUESTS, mutate),
            "settings": (lambda: read_settings(path), [SETTINGS, DOOR_SETTINGS], mutate),
            "hours": (
                lambda: tidy([path.read_text(errors="replace")]),
                [b"Mon-Fri 08:00-18:00; sat,sun 22:00-06:00"],
                mutate,
            ),
            "sheet": (
                lambda: import_people(site.store, site.settings, path.read_bytes()),
                [SHEET],
                mutate,
            ),
            "trial list": (lambda: msgspec.json.encode(list(read_trials(path))), TRIALS, mutate),
            "scores": (lambda: read_scores(path), [SCORES], mutate),
            "model": (lambda: Model.load(path), small_models(), mutate_model),
            "audio": (
                lambda: read_audio(path),
                [*sounds, (CLIPS / "member/said/1.opus").read_bytes()],
                mutate,
            ),
        }
        for name, (read, seeds, change) in readers.items():
            for _ in range(runs):
                path.write_bytes(change(chance.choice(seeds), chance))
                signal.alarm(HANG_SECONDS)
                try:
                    read()
                    tally[name, "read"] += 1
                except RtverifyError:
                    tally[name, "refused"] += 1
                except BaseException:
                    Path("fuzz-crash").write_bytes(path.read_bytes())
                    raise
                finally:
                    signal.alarm(0)
    return tally


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    for (reader, outcome), count in sorted(fuzz(args.runs, args.seed).items()):
        print(f"{reader}: {count} {outcome}")
