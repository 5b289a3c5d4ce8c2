"""Fitting a site's calibration and thresholds to its own labelled trials."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from rtverify.common.names import name_key
from rtverify.common.parallel import Report, silent
from rtverify.errors import RtverifyError
from rtverify.evaluation.folds import assign_folds
from rtverify.evaluation.intervals import Rate, SpeakerBootstrap
from rtverify.evaluation.labels import OWN_VOICE_LABELS, TARGET, meaning
from rtverify.evaluation.runner import Answers, Runner
from rtverify.evaluation.trials import Trial
from rtverify.numeric.arrays import Flags, Floats
from rtverify.site.backend import Backend
from rtverify.site.site import Site
from rtverify.training import calibrate
from rtverify.training.trajectories import Labelled, Trajectory, Trials, trajectory
from rtverify.verify.calibration import RATES, Calibration
from rtverify.verify.engines import Evidence
from rtverify.verify.model import Band
from rtverify.verify.policy import Policy
from rtverify.verify.stopping import settled_upper
from rtverify.verify.verifier import ClaimedVoice

FOLDS = 5
LEAST_TRIALS = 10


class Outcome(msgspec.Struct):
    false_accept: Rate
    false_reject: Rate
    seconds_to_accept: float | None
    seconds_to_reject: float | None


class Tuning(msgspec.Struct):
    """`tuned` is cross-validated by speaker. `needed` impostor trials would support the rate."""

    now: Outcome
    tuned: Outcome
    folds: int
    needed: int
    supported: bool
    calibration: Calibration


class Heard(NamedTuple):
    """`tests_voice` is False where the member's own voice should be rejected, as in a replay.

    These are the trials of the `band` that most are in. So many more were in the `other_band`.
    """

    trials: Trials
    tests_voice: Flags
    band: Band = Band.WIDE
    other_band: int = 0


def hear_trials(
    site: Site,
    backend: Backend,
    trials: Iterable[Trial],
    jobs: int | None = None,
    report: Report = silent,
) -> Heard:
    """Each labelled trial that has speech, heard as the door would hear it, prompt and all."""

    def hear(claimed: ClaimedVoice, answers: Answers) -> Trajectory:
        if claimed.model is not backend.model.bands.get(claimed.model.band):
            raise RtverifyError("a trial claims somebody who is still under an earlier model")
        second = (answers.second_prompt, answers.second) if answers.second_prompt else None
        limits = site.settings.limits
        return trajectory(answers.first, claimed.voiceprints, limits, answers.prompt, second)

    def refuse(code: str, message: str) -> Trajectory:
        raise RtverifyError(message)

    rows, tests_voice, bands, groups = [], [], [], dict[str, int]()
    runner = Runner(site, hear, refuse, Trajectory)
    for trial, path in runner.run((t for t in trials if t.label), jobs, report):
        if path.looks:
            label = meaning(trial.label or "")
            group = groups.setdefault(label, len(groups))
            rows.append(Labelled(path, label == TARGET, name_key(trial.speaker), group))
            tests_voice.append(label not in OWN_VOICE_LABELS)
            bands.append(path.band)
    if not rows:
        raise RtverifyError("no trial has both speech and a label, such as target or nontarget")
    band = max(Band, key=bands.count)
    kept = np.array([other is band for other in bands])
    return Heard(Trials.of(rows)[kept], np.array(tests_voice)[kept], band, int((~kept).sum()))


def tune(heard: Heard, now: Calibration, policy: Policy) -> Tuning:
    """Refit `now`, the calibration in use, to the trials of the voice; and judge it on them all."""
    trials, tests_voice = heard.trials, heard.tests_voice
    speaker = np.unique(trials.speaker, return_inverse=True)[1]
    fold = assign_folds(speaker.tolist(), FOLDS)
    folds = [fold == number for number in np.unique(fold)]
    for held in folds:
        target = trials.target[tests_voice & ~held]
        if min(target.sum(), (~target).sum()) < LEAST_TRIALS:
            raise RtverifyError(
                f"tuning is cross-validated by speaker, so it needs {LEAST_TRIALS} target and"
                f" {LEAST_TRIALS} impostor trials for each of two members or more"
            )
    accepted, seconds = np.zeros(len(fold), bool), np.zeros(len(fold))
    for held in folds:
        fitted = refit(trials[tests_voice & ~held], now, policy)
        accepted[held], seconds[held] = _decisions(trials[held], fitted, policy)
    bootstrap = SpeakerBootstrap(speaker)

    def outcome(accepted: Flags, seconds: Floats) -> Outcome:
        times = (
            float(seconds[kind].mean()) if kind.any() else None for kind in (accepted, ~accepted)
        )
        return Outcome(
            bootstrap.rate(accepted, ~trials.target),
            bootstrap.rate(~accepted, trials.target),
            *times,
        )

    needed = _needed(_rate_asked(policy))
    supported = int((tests_voice & ~trials.target).sum()) >= needed
    return Tuning(
        outcome(*_decisions(trials, now, policy)),
        outcome(accepted, seconds),
        len(folds),
        needed,
        supported,
        refit(trials[tests_voice], now, policy),
    )


def refit(trials: Trials, now: Calibration, policy: Policy) -> Calibration:
    """`now` with its LLRs made true of `trials`, and its thresholds moved to suit them.

    It still reads each member's score statistics, so it stays right as members come and go. A
    threshold that the trials are too few to support may rise, and never falls. If they are too few
    for the rate that `policy` asks, none falls, since that rate may lie between two of `RATES`.
    """
    offset, slope = calibrate.fit_scale(trials, now)
    same = calibrate.scaled(now, offset, slope)
    supported = int((~trials.target).sum()) >= _needed(_rate_asked(policy))
    if supported and policy.bayes_odds is None:
        same = _with_rise_for_all(trials, same)
    uppers, peak = np.array(same.uppers), trials[~trials.target].peaks(same)
    for column, (rate, fitted) in enumerate(
        zip(RATES, calibrate.fit_uppers(trials, same), strict=True)
    ):
        enough = supported and len(peak) >= _needed(rate)
        shown = min(fitted, float(peak.max()) + 0.5)
        uppers[column] = fitted if enough else max(uppers[column], shown)
    tuned = calibrate.with_uppers(same, uppers)
    if supported or policy.bayes_odds is None:
        return tuned
    # Costs fix the threshold as an LLR, so a new scale of LLRs can lower it by itself.
    before = offset + slope * settled_upper(now, policy)
    return now if settled_upper(tuned, policy) < before else tuned


def _with_rise_for_all(trials: Trials, calibration: Calibration) -> Calibration:
    """With the caution that all these members are under made the least that anybody has.

    Tuning cancels it in the thresholds, which would else fall too far once the site had grown.
    """
    scale, answers = calibration.scale(trials.statistics), calibration.answers
    if answers:
        usual = Evidence(calibration.usual_seconds, 0.0, answers=1)
        answers = replace(answers, least_rise=float(answers.rise(usual, scale).min()))
    least_rise = float(calibration.rise(scale).min()) / calibration.weights.score
    return replace(calibration, least_rise=least_rise, answers=answers)


def _rate_asked(policy: Policy) -> float:
    return policy.rate if policy.bayes_odds is None else min(0.1, 1 / policy.bayes_odds)


def _needed(rate: float) -> int:
    """The rule of three: fewer trials than this cannot show the rate even with no errors."""
    return math.ceil(round(3 / rate, 6))


def _decisions(trials: Trials, calibration: Calibration, policy: Policy) -> tuple[Flags, Floats]:
    accepted, at = trials.decide(calibration, policy)
    return accepted, trials.looks.audio_seconds[np.arange(len(at)), at]
