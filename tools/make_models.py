#!/usr/bin/env python3
"""The recipe for the models in rtverify/data.

    make_models.py CORPUS DEV
    make_models.py CORPUS DEV --network campplus.onnx

Everything that hears or scores is trained on CORPUS/background. Only the calibration, some fifty
numbers, is fitted to the dev tests in DEV. Make the gmm first: the other uses its enhancers.
"""

import argparse
import dataclasses
import functools
import tempfile
from pathlib import Path

import numpy as np
from fitting import fit_calibrations, with_answers
from msgspec.structs import replace
from staging import Stage

from rtverify.audio.corpus import read_corpus
from rtverify.features.augmentation import Augmentation
from rtverify.features.frontend import FeatureConfig
from rtverify.models.network import Network
from rtverify.training.background import Recipe
from rtverify.training.cohort import fit_cohort
from rtverify.training.enhancer import train_enhancer
from rtverify.training.shards import Shards
from rtverify.training.train import train_engine
from rtverify.verify.engines.neural import NeuralEngine
from rtverify.verify.model import KNOWN_NETWORKS, SHIPPED, Band, Model

CREDITS = (
    "Trained on LibriSpeech (Panayotov, Chen, Povey and Khudanpur 2015) and Speech Commands (Warden"
    " 2018), both CC BY 4.0, with noise from those, Arabic Speech Commands (Ghandoura, Hjabo and Al"
    " Dakkak 2021, CC BY 4.0) and ESC-10 (Piczak 2015, CC0), and public-domain OpenAIR rooms."
    " Calibrated also on AN4 (Carnegie Mellon University)."
)


def embeddings(network, shard):
    return np.array([network.embed(segment) for segment in shard.segments[::10]])


def gmm(recordings, augmentation, cache):
    enhancer = train_enhancer(recordings, augmentation)
    return train_engine([recordings], Recipe(), enhancer, augmentation, Shards(), cache)


def campplus(network, recordings, augmentation, cache):
    shipped = Model.load().bands[Band.TELEPHONE if augmentation.telephone else Band.WIDE].features
    front_end = replace(shipped.parameters, filterbank_window=network.window)
    features, shards = FeatureConfig(shipped.enhancer, front_end), Shards()
    shards.extract(recordings, features, augmentation, 0, cache)
    vectors, size = functools.partial(embeddings, network), len(network.fingerprint)
    # The network has already evened out its embeddings, so only the cohort's mean helps.
    cohort = fit_cohort(shards, vectors, size, 1, np.random.default_rng(0))
    cohort = dataclasses.replace(cohort, excess=np.zeros(1))
    model = Model.uncalibrated(network)
    engine = NeuralEngine(model.parameters.engine, network, cohort)
    return dataclasses.replace(model, features=features, engine=engine)


def trained(corpus, network, cache):
    background = corpus / "background"
    recordings = read_corpus([background / "books", background / "commands"])
    augmentation = Augmentation.read(background / "noise", background / "rooms")
    make = functools.partial(campplus, network) if network else gmm
    wide, telephone = (
        make(recordings, dataclasses.replace(augmentation, telephone=narrow), cache)
        for narrow in (False, True)
    )
    return dataclasses.replace(wide, telephone=telephone)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", type=Path)
    parser.add_argument("dev", type=Path)
    parser.add_argument("--network", type=Path)
    parser.add_argument("--keep-engine", action="store_true", help="only calibrate again")
    parser.add_argument("--cache", type=Path, help="keep the trials here, for accuracy.py")
    args = parser.parse_args()
    network = Network(args.network.read_bytes(), str(args.network)) if args.network else None
    with tempfile.TemporaryDirectory() as scratch:
        if args.keep_engine:
            model = Model.around(network) if network else Model.load()
        else:
            model = trained(args.corpus, network, Path(scratch))
        stage = Stage(model, args.corpus, args.dev, args.cache or Path(scratch))
        fitted = with_answers(stage, fit_calibrations(stage))
    wide, telephone = (
        dataclasses.replace(half, calibration=fitted[band], credits=CREDITS)
        for band, half in model.bands.items()
    )
    path = KNOWN_NETWORKS[0] if network else SHIPPED
    path.write_bytes(dataclasses.replace(wide, telephone=telephone).to_bytes())
    print(f"Wrote {path}: {fitted}")


if __name__ == "__main__":
    main()
