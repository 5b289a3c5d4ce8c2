"""How well a recipe does on speech that it has not heard: cross-validation, and sweeps."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from rtverify.audio import RATE
from rtverify.audio.corpus import CorpusFile
from rtverify.errors import EnrolmentError, RtverifyError
from rtverify.evaluation.detection import Curve, equal_error_rate
from rtverify.evaluation.folds import assign_folds, jackknife_error
from rtverify.evaluation.intervals import Interval, SpeakerBootstrap, percentile_interval
from rtverify.features.augmentation import Augmentation
from rtverify.numeric.arrays import Flags, Floats
from rtverify.training.background import Recipe
from rtverify.training.shards import Shards, chunks
from rtverify.training.train import ENROLLED_SHARE, SITE_VOICES, speech_of, train_engine, voice_of
from rtverify.training.trajectories import Trials, Utterance, try_sites
from rtverify.verify.calibration import SITE_ALONE
from rtverify.verify.model import Model
from rtverify.verify.speech import Clip


class Scored(NamedTuple):
    """A row a trial.

    Scores are in each site's own standard deviations, so that sites can be pooled.
    """

    score: Floats
    target: Flags
    speaker: np.ndarray

    @classmethod
    def join(cls, parts: Sequence["Scored"]) -> "Scored":
        if not parts or len(set(np.concatenate([part.target for part in parts]))) < 2:
            raise RtverifyError("too few speakers have enough speech both to enrol and to test")
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def eer(self) -> float:
        return equal_error_rate(self.score, self.target)


class Validation(msgspec.Struct):
    eer: float
    by_speaker: Interval | None
    jackknife_error: float
    folds: int
    trials: int


class Point(msgspec.Struct):
    """`training` is the EER on the very speech that the models were made from."""

    setting: str
    value: float
    training: float
    held_out: float


@dataclass(frozen=True)
class Study:
    """`shards` makes an empty `Shards`, and so says where to work and whom to tell."""

    recordings: Sequence[CorpusFile]
    augmentation: Augmentation
    cache: Path
    shards: Callable[[], Shards] = Shards

    def cross_validate(
        self, recipe: Recipe, folds: int | None, by: Literal["speaker", "recording"]
    ) -> Validation:
        """Each fold's attempts are from speakers, or recordings, that nothing was trained on.

        With `folds` None, it leaves out one at a time.
        """
        units = [r.speaker if by == "speaker" else r.path for r in self.recordings]
        parts, results = self._split(assign_folds(units, folds, recipe.seed)), []
        for held in parts:
            rest = [part for part in parts if part is not held]
            trained, tested = self._speech(list(itertools.chain(*rest))), self._speech(held)
            if by == "speaker":
                enrolments, attempts = _halves(tested)
                if len(tested) == 1:  # they need somebody to impersonate
                    enrolments |= dict(itertools.islice(trained.items(), SITE_VOICES - 1))
            else:
                enrolments = {
                    name: trained[name] for name in [*tested, *trained] if name in trained
                }
                attempts = tested
            results.append(list(self._score(self._train(recipe, rest), enrolments, attempts)))
        pooled = Scored.join(list(itertools.chain(*results)))
        left_out = [
            Scored.join([s for other in results if other is not one for s in other]).eer
            for one in results
        ]
        draws = Curve.resampled(pooled.score, pooled.target, SpeakerBootstrap(pooled.speaker)).eer()
        error = jackknife_error(np.array(left_out))
        return Validation(
            pooled.eer, percentile_interval(draws), error, len(parts), len(pooled.score)
        )

    def sweep(self, base: Recipe, settings: Mapping[str, Sequence[float]]) -> Iterator[Point]:
        """Vary each setting in turn: `seconds` of enrolment, or a field of the recipe."""
        held, *rest = self._split(assign_folds([r.speaker for r in self.recordings], 3, base.seed))
        seen = _halves(self._speech(rest[0]))[0]
        unseen, attempts = _halves(self._speech(held))
        models: dict[Recipe, Model] = {}
        for setting, values in settings.items():
            for value in values:
                recipe = base if setting == "seconds" else replace(base, **{setting: int(value)})  # type: ignore[arg-type]
                model = models[recipe] = models.get(recipe) or self._train(recipe, rest)
                length = int(value * RATE) if setting == "seconds" else None
                old, new = (
                    {name: samples[:length] for name, samples in d.items()} for d in (seen, unseen)
                )
                errors = (
                    Scored.join(list(self._score(model, *pair))).eer
                    for pair in ((old, old), (new, attempts))
                )
                yield Point(setting, value, *errors)

    def _split(self, fold: np.ndarray) -> list[list[CorpusFile]]:
        if len(np.unique(fold)) < 2:
            raise RtverifyError(
                "there is nothing to hold out: the corpus needs a folder for each speaker"
            )
        return [
            list(itertools.compress(self.recordings, fold == number)) for number in np.unique(fold)
        ]

    def _train(self, recipe: Recipe, parts: list[list[CorpusFile]]) -> Model:
        return train_engine(
            parts,
            recipe,
            Model.load().features.enhancer,
            self.augmentation,
            self.shards(),
            self.cache,
        )

    def _speech(self, recordings: list[CorpusFile]) -> dict[str, Floats]:
        """Of at most five sites' worth of speakers, so that memory does not grow with a corpus."""
        groups = itertools.groupby(sorted(recordings), lambda recording: recording.speaker)
        return {
            name: speech_of(list(theirs), [])
            for name, theirs in itertools.islice(groups, 5 * SITE_VOICES)
        }

    def _score(
        self, model: Model, enrolments: dict[str, Floats], attempts: dict[str, Floats]
    ) -> Iterator[Scored]:
        for site in np.array_split(
            np.array(list(enrolments), object), max(1, len(enrolments) // SITE_VOICES)
        ):
            if not any(name in attempts for name in site):
                continue
            voices = {}
            for name in site:
                try:
                    voices[name] = voice_of(model, [Clip(enrolments[name])])
                except EnrolmentError:
                    continue
            # An impostor is never one of the voices in the anti-model of the member claimed.
            spoken = [
                (name, chunk)
                for name in voices
                if name in attempts
                for chunk in chunks(attempts[name])
            ]
            for half in (list(voices)[::2], list(voices)[1::2]):
                tries = [
                    Utterance(chunk.view, name, [name] if name in half else half)
                    for name, chunk in spoken
                ]
                rows = (
                    try_sites(model, {name: voices[name] for name in half}, tries, 0, (0,))
                    if len(half) > 1
                    else []
                )
                if any(row.trajectory.looks for row in rows):
                    trials = Trials.of(rows)
                    yield Scored(trials.llr(SITE_ALONE)[:, -1], trials.target, trials.speaker)


def _halves(speech: dict[str, Floats]) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """Each speaker's speech as a part to enrol, and a part to try."""
    cuts = {name: int(ENROLLED_SHARE * len(samples)) for name, samples in speech.items()}
    return {n: speech[n][:cut] for n, cut in cuts.items()}, {
        n: speech[n][cut:] for n, cut in cuts.items()
    }
