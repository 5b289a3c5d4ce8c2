"""Training the enhancer, on speech with and without added rooms and noise."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
from scipy.ndimage import maximum_filter1d
from scipy.special import expit

from rtverify.audio import RATE
from rtverify.audio.corpus import CorpusFile
from rtverify.common.parallel import Report, ordered_map, silent
from rtverify.errors import AudioError
from rtverify.features.augmentation import Augmentation, in_room
from rtverify.features.enhancer import BANDS, INPUTS, LOOKAHEAD, OUTPUTS, Context, Enhancer
from rtverify.features.filterbank import power_spectra
from rtverify.features.frontend import FrontEndParameters
from rtverify.features.noises import Random, coloured
from rtverify.numeric.arrays import Floats, single

HIDDEN = (128, 96)
SCENES = 14_000
SCENE_SECONDS = 5
FRAMES_A_SCENE = 130
STEPS = 40_000
BATCH = 512
LEARNING_RATE = 3e-3
PRESENCE_WEIGHT = 6.0
"""How many bands the error in the odds of speech counts for."""

_DB = np.log(10) / 10


def train_enhancer(
    recordings: Sequence[CorpusFile],
    augmentation: Augmentation,
    seed: int = 0,
    report: Report = silent,
    scenes: int = SCENES,
    steps: int = STEPS,
) -> Enhancer:
    random = np.random.default_rng(seed)
    chosen = random.permutation(len(recordings))[:scenes]
    job = functools.partial(_examples, recordings, augmentation, seed, scenes // len(chosen))
    parts = []
    for done, part in enumerate(ordered_map(job, chosen)):
        parts.append(part)
        report("Mixing speech and noise", done, len(chosen))
    examples = np.concatenate(parts)
    sizes = (INPUTS, *HIDDEN, OUTPUTS)
    layers = [single(random.normal(0, n**-0.5, (n + 1, m))) for n, m in itertools.pairwise(sizes)]
    means, squares = ([np.zeros_like(layer) for layer in layers] for _ in range(2))
    for step in range(steps):  # Adam (Kingma and Ba 2015)
        batch = single(examples[random.integers(len(examples), size=BATCH)])
        rate = LEARNING_RATE * (1 - step / steps) * min(1, (step + 1) / 200)
        slopes = gradients(layers, batch[:, :INPUTS], batch[:, INPUTS:])
        for layer, slope, mean, square in zip(layers, slopes, means, squares, strict=True):
            mean += 0.1 * (slope - mean)
            square += 0.01 * (slope**2 - square)
            layer -= rate * mean / (np.sqrt(square) + 1e-6)
        report("Training the enhancer", step, steps)
    return Enhancer(layers)


def gradients(layers: list[Floats], inputs: Floats, targets: Floats) -> list[Floats]:
    """Of the summed cross-entropy, by back-propagation."""
    seen = [inputs]
    for layer in layers[:-1]:
        seen.append(np.maximum(seen[-1] @ layer[1:] + layer[0], 0))
    error = expit(seen[-1] @ layers[-1][1:] + layers[-1][0]) - targets
    error[:, BANDS] *= PRESENCE_WEIGHT
    slopes: list[Floats] = []
    for layer, values in zip(layers[::-1], seen[::-1], strict=True):
        slopes.insert(0, np.vstack([error.sum(axis=0), values.T @ error]))
        if values is not inputs:
            error = (error @ layer[1:].T) * (values > 0)
    return slopes


def _examples(
    recordings: Sequence[CorpusFile], augmentation: Augmentation, seed: int, scenes: int, index: int
) -> Floats:
    random = np.random.default_rng([seed, index])
    try:
        speech = np.concatenate(recordings[index].read())
        if len(speech) < RATE // 2:
            raise AudioError("too short")
    except AudioError:  # it is listed when the corpus is read
        return np.empty((0, INPUTS + OUTPUTS), np.float16)
    return np.concatenate([_scene(speech, augmentation, random) for _ in range(scenes)])


def _scene(speech: Floats, augmentation: Augmentation, random: Random) -> Floats:
    """Rows of inputs and targets from one made-up scene. In some, nobody speaks."""
    size, mel = SCENE_SECONDS * RATE, FrontEndParameters(telephone=augmentation.telephone).mel
    start = random.integers(max(1, len(speech) - size))
    speech = coloured(speech[start : start + size], random, 2.5)
    level = _level(mel(power_spectra(speech)))
    threshold = max(
        level.max() - 40 * _DB, min(np.quantile(level, 0.08) + 8 * _DB, level.max() - 20 * _DB)
    )
    lead = int(random.integers(2 * RATE)) * (random.random() < 0.4)
    clean = np.pad(speech, (lead, RATE // 4)) * (random.random() > 0.15)
    heard = in_room(clean, augmentation.room(random)) if random.random() < 0.6 else clean
    noise = augmentation.noise(len(clean), random, made_up=0.4)
    if random.random() < 0.3:
        noise = in_room(noise, augmentation.room(random))
    snr_db = random.uniform(3, 25) if random.random() < 0.75 else random.uniform(30, 70)
    noise = noise / (noise.std() + 1e-12) + 10 ** random.uniform(-4, -1) * random.normal(
        size=len(noise)
    )
    heard = heard + noise * speech.std() * 10 ** (-snr_db / 20)

    line = augmentation.line(random)
    energies, inputs = Context()(mel(power_spectra(line(heard))))
    wanted = mel(power_spectra(line(clean)))[:-LOOKAHEAD]
    energies, inputs = energies[LOOKAHEAD:], inputs[LOOKAHEAD:]
    share = np.exp(np.minimum(0, wanted - energies) / 2)
    present = (_level(wanted) > threshold) & (share.mean(axis=1) > 0.25)
    rows = np.column_stack([inputs, share, maximum_filter1d(present, 3)])
    return rows[random.permutation(len(rows))[:FRAMES_A_SCENE]].astype(np.float16)


def _level(energies: Floats) -> Floats:
    return np.asarray(np.logaddexp.reduce(energies[:, 2:36], axis=1))
