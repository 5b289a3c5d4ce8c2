"""From a corpus to a whole model: an engine, its cohort, and a calibration on speakers held out."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rtverify.audio import RATE
from rtverify.audio.corpus import CorpusFile, read_corpus
from rtverify.common.storage import replacing
from rtverify.enrolment.clips import gather
from rtverify.enrolment.screening import screened
from rtverify.errors import AudioError, EnrolmentError, RtverifyError
from rtverify.features.augmentation import Augmentation, in_room, mixed
from rtverify.features.enhancer import Enhancer
from rtverify.features.frontend import FeatureConfig, FrontEndParameters
from rtverify.features.noises import coloured
from rtverify.numeric.arrays import Floats
from rtverify.store.home import Home
from rtverify.training.background import Recipe, Trainer
from rtverify.training.calibrate import adapt_calibration
from rtverify.training.enhancer import train_enhancer
from rtverify.training.shards import Shards, chunks
from rtverify.training.trajectories import Trials, Utterance, try_sites
from rtverify.verify.calibration import SITE_ALONE
from rtverify.verify.model import Model
from rtverify.verify.parameters import DEFAULTS
from rtverify.verify.speech import Clip
from rtverify.verify.voice import Voice

HELD_OUT_SHARE = 0.2
HELD_OUT = range(4, 61)
"""The fewest and the most speakers to calibrate on."""

THRESHOLD_MARGINS = {"gmm": 1.0, "vq": 3.5, "gaussian": 0.0}
"""Added to the shipped thresholds, for how heavy the upper tail of impostors' scores is."""

SITE_VOICES = 20
MOST_SECONDS = 50
ENROLLED_SHARE = 0.6


@dataclass(frozen=True)
class Trained:
    model: Model
    speakers: int
    held_out: int
    skipped: list[str]


def train_engine(
    parts: Sequence[Sequence[CorpusFile]],
    recipe: Recipe,
    enhancer: Enhancer,
    augmentation: Augmentation,
    shards: Shards,
    cache: Path,
) -> Model:
    """A model with no calibration of its own. `shards` is empty, and says where to work.

    Each of `parts` is cached apart, so that another choice among them reads nothing again.
    """
    front_end = FrontEndParameters(cepstra=recipe.cepstra, telephone=augmentation.telephone)
    features = FeatureConfig(enhancer, front_end)
    for recordings in parts:
        shards.extract(recordings, features, augmentation, recipe.seed, cache)
    return Model(features, Trainer(recipe, shards).train(), DEFAULTS[recipe.kind], SITE_ALONE)


def train(
    recordings: Sequence[CorpusFile],
    recipe: Recipe,
    enhancer: Enhancer,
    augmentation: Augmentation,
    shards: Shards,
    cache: Path,
) -> Trained:
    by_speaker = {
        name: list(theirs) for name, theirs in itertools.groupby(recordings, lambda r: r.speaker)
    }
    held_out = _hold_out(by_speaker, recipe.seed)
    rest = [recording for recording in recordings if recording.speaker not in held_out]
    model = train_engine([rest], recipe, enhancer, augmentation, shards, cache)
    rows, voices_used = [], 0
    for site in np.array_split(np.array(held_out, object), -(-len(held_out) // SITE_VOICES) or 1):
        speech = {name: speech_of(by_speaker[name], shards.skipped) for name in site}
        for group in range(3):
            random = np.random.default_rng([recipe.seed, group, voices_used])
            voices, attempts = _stage(model, speech, augmentation, group, random)
            if len(voices) >= HELD_OUT.start:
                rows += try_sites(model, voices, attempts, group, report=shards.report)
        voices_used += len(voices)
    if len({row.target for row in rows if row.trajectory.looks}) < 2:
        return Trained(model, len(by_speaker), 0, shards.skipped)
    calibration = adapt_calibration(
        Trials.of(rows), Model.load().calibration, THRESHOLD_MARGINS[recipe.kind]
    )
    return Trained(
        replace(model, calibration=calibration), len(by_speaker), voices_used, shards.skipped
    )


def train_to_file(
    corpus: Sequence[Path],
    output: Path,
    recipe: Recipe,
    augmentation: Augmentation,
    shards: Shards,
    cache: Path,
    *,
    new_enhancer: bool,
) -> Trained:
    """`output` is written whole or not at all, and is never a site's own model.

    It has the shipped model's half for the telephone band.
    """
    site = Home(output.absolute().parent)
    if site.voices.exists() and output.absolute() == site.model:
        raise RtverifyError(f"{output} is a site's own model: choose another --output")
    recordings = read_corpus(list(corpus))
    with replacing(output) as draft:
        if new_enhancer:
            enhancer = train_enhancer(recordings, augmentation, recipe.seed, shards.report)
        else:
            enhancer = Model.load().features.enhancer
        done = train(recordings, recipe, enhancer, augmentation, shards, cache.absolute())
        draft.write_bytes(replace(done.model, telephone=Model.load().telephone).to_bytes())
    return done


def _hold_out(by_speaker: dict[str, list[CorpusFile]], seed: int) -> list[str]:
    """Some of the speakers who have the most speech, going by the size of their files."""
    if len(by_speaker) < 2 * HELD_OUT.start:
        return []
    count = min(max(round(HELD_OUT_SHARE * len(by_speaker)), HELD_OUT.start), HELD_OUT[-1])
    size = {
        name: sum(r.path.stat().st_size for r in theirs if r.path.exists())
        for name, theirs in by_speaker.items()
    }
    longest = sorted(size, key=lambda name: -size[name])[: 3 * count]
    return [longest[at] for at in np.random.default_rng(seed).permutation(len(longest))[:count]]


def voice_of(model: Model, clips: Iterable[Clip]) -> Voice:
    """As enrolment would make it, or else an `EnrolmentError`."""
    speech, _ = screened(model, gather(clips))
    return Voice.of(model, speech[model.band].segments)


def speech_of(recordings: list[CorpusFile], skipped: list[str]) -> Floats:
    parts = [np.zeros(RATE // 10, np.float32)]
    for recording in recordings:
        try:
            parts += recording.read()
        except AudioError as error:
            skipped.append(str(error))
        if sum(map(len, parts)) >= MOST_SECONDS * RATE:
            break
    return np.concatenate(parts)[: MOST_SECONDS * RATE]


def _stage(
    model: Model,
    speech: dict[str, Floats],
    augmentation: Augmentation,
    group: int,
    random: np.random.Generator,
) -> tuple[dict[str, Voice], list[Utterance]]:
    """A site: as recorded (group 0), at one odd microphone (1), or in one room and noise (2)."""
    microphone, room = int(random.integers(1 << 30)), augmentation.room(random)

    def heard(samples: Floats, snr_db: float) -> Floats:
        if group == 0:
            return samples
        samples = coloured(samples, np.random.default_rng(microphone), 6.0)
        if group == 1:
            return samples
        return mixed(in_room(samples, room), augmentation.noise(len(samples), random), snr_db)

    voices, spoken = {}, []
    for name, samples in speech.items():
        cut = int(ENROLLED_SHARE * len(samples))
        try:
            voices[name] = voice_of(model, [Clip(heard(samples[:cut], 25))])
        except EnrolmentError:
            continue
        spoken += [(name, heard(chunk, random.uniform(10, 20))) for chunk in chunks(samples[cut:])]
    return voices, [Utterance(samples.view, name, list(voices)) for name, samples in spoken]
