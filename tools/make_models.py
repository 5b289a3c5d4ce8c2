#!/usr/bin/env python3
"""The recipe for the models in rtverify/data.

    make_models.py gmm CORPUS DEV
    make_models.py campplus CORPUS DEV --network campplus.onnx

Everything that hears or scores is trained on CORPUS/background. Only the calibration, some thirty
numbers, is fitted to the dev tests in DEV. Make the gmm first: the other uses its enhancer.
"""

import argparse
import dataclasses
import functools
import tempfile
from pathlib import Path

import numpy as np
from devsets import trajectories

from rtverify.audio.corpus import read_corpus
from rtverify.features.augmentation import Augmentation
from rtverify.models.network import Network
from rtverify.training.background import Recipe
from rtverify.training.calibrate import fit_calibration
from rtverify.training.cohort import fit_cohort
from rtverify.training.enhancer import train_enhancer
from rtverify.training.shards import Shards
from rtverify.training.train import train_engine
from rtverify.verify.engines.neural import NeuralEngine
from rtverify.verify.model import KNOWN_NETWORKS, SHIPPED, Model

CREDITS = (
    "Trained on LibriSpeech (Panayotov, Chen, Povey and Khudanpur 2015) and Speech Commands (Warden"
    " 2018), both CC BY 4.0, with noise from those, Arabic Speech Commands (Ghandoura, Hjabo and Al"
    " Dakkak 2021, CC BY 4.0) and ESC-10 (Piczak 2015, CC0), and public-domain OpenAIR rooms."
    " Calibrated also on AN4 (Carnegie Mellon University)."
)
FITS = {
    "gmm": {"power": 0.95},
    "neural": {"power": 0.0, "trust": 0.0, "small_site_slope_share": 1.0},
}
"""How each engine's calibration is shaped."""


def embeddings(network, shard):
    return np.array([network.embed(segment) for segment in shard.segments[::10]])


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("which", choices=["gmm", "campplus"])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("dev", type=Path)
    parser.add_argument("--network", type=Path)
    parser.add_argument("--keep-enhancer", action="store_true", help="use the shipped one again")
    parser.add_argument("--keep-engine", action="store_true", help="only calibrate again")
    args = parser.parse_args()
    background = args.corpus / "background"
    recordings = read_corpus([background / "books", background / "commands"])
    augmentation = Augmentation.read(background / "noise", background / "rooms")
    with tempfile.TemporaryDirectory() as cache:
        if args.keep_engine and args.which == "gmm":
            model, path = Model.load(), SHIPPED
        elif args.keep_engine:
            network = Network(args.network.read_bytes(), str(args.network))
            model, path = Model.around(network), KNOWN_NETWORKS[0]
        elif args.which == "gmm":
            enhancer = (
                Model.load().features.enhancer
                if args.keep_enhancer
                else train_enhancer(recordings, augmentation)
            )
            model, path = (
                train_engine([recordings], Recipe(), enhancer, augmentation, Shards(), Path(cache)),
                SHIPPED,
            )
        else:
            network = Network(args.network.read_bytes(), str(args.network))
            model, path, shards = Model.uncalibrated(network), KNOWN_NETWORKS[0], Shards()
            shards.extract(recordings, model.features, augmentation, 0, Path(cache))
            vectors, size = functools.partial(embeddings, network), len(network.fingerprint)
            # The network has already evened out its embeddings, so only the cohort's mean helps.
            cohort = fit_cohort(shards, vectors, size, 1, np.random.default_rng(0))
            cohort = dataclasses.replace(cohort, excess=np.zeros(1))
            model = dataclasses.replace(
                model, engine=NeuralEngine(model.parameters.engine, network, cohort)
            )
    calibration = fit_calibration(trajectories(model, args.dev), **FITS[model.engine.name])
    path.write_bytes(
        dataclasses.replace(model, calibration=calibration, credits=CREDITS).to_bytes()
    )
    print(f"Wrote {path}: {calibration}")


if __name__ == "__main__":
    main()
