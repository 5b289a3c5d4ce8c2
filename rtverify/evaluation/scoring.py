"""What `score` makes of each trial: the door's own decision."""

import functools
from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec

from rtverify.common.parallel import Report, silent
from rtverify.evaluation.runner import Answers, Runner
from rtverify.evaluation.scores import ScoreLine, Trace
from rtverify.evaluation.trials import Trial
from rtverify.site.backup import scratch_copy
from rtverify.site.learning import learn
from rtverify.site.site import Site
from rtverify.verify.outcome import Reason
from rtverify.verify.verifier import ClaimedVoice, Verifier


class Result(msgspec.Struct, array_like=True):
    reason: str
    llr: float | None = None
    decided_at: float | None = None
    final_llr: float | None = None
    speech_seconds: float | None = None
    prompted: bool | None = None
    answers: int | None = None
    error: str | None = None
    trace: Trace | None = None


def score(
    site: Site,
    trials: Iterable[Trial],
    jobs: int | None = None,
    report: Report = silent,
    door: str | None = None,
) -> Iterator[ScoreLine]:
    """A line for each trial, in order. One that cannot be scored is a reject with an `error`."""
    runner = Runner(site, functools.partial(_decide, site, None), _excuse, Result, door)
    for trial, result in runner.run(trials, jobs, report):
        yield _line(trial, result)


def score_and_learn(
    site: Site, trials: Iterable[Trial], report: Report = silent, door: str | None = None
) -> Iterator[ScoreLine]:
    """As `score`, on a copy of the site that learns from each trial in turn as the door would."""
    learning_door, listed = site.settings.door(door), list(trials)
    with scratch_copy(site) as copy:
        judge = functools.partial(_decide, copy, learning_door)
        runner = Runner(copy, judge, _excuse, Result, door)
        for done, trial in enumerate(listed, 1):
            yield _line(trial, runner.run_one(trial))
            report("Scoring", done, len(listed))


def _line(trial: Trial, result: Result) -> ScoreLine:
    verdict: Literal["accept", "reject"] = "accept" if result.reason == Reason.MATCH else "reject"
    fields = msgspec.structs.astuple(result)
    return ScoreLine(trial.speaker, trial.file, trial.label, verdict, *fields)


def _excuse(code: str, message: str) -> Result:
    return Result(code, error=message)


def _decide(
    site: Site, learning_door: str | None, claimed: ClaimedVoice, answers: Answers
) -> Result:
    verifier = Verifier(claimed, site.settings.limits, answers.prompt, answers.second_prompt)
    if not verifier.answer(answers.first):
        verifier.answer(answers.second())
    decision = verifier.finish()
    if learning_door:
        learn(site, verifier, learning_door)
    by_seconds = {look.evidence.speech_seconds: reading for look, reading in verifier.history}
    return Result(
        reason=decision.reason,
        llr=decision.llr,
        decided_at=decision.decided_at,
        final_llr=verifier.final_llr(),
        speech_seconds=decision.speech_seconds,
        prompted=decision.prompted,
        answers=decision.answers,
        trace=[
            (seconds, round(float(r.llr), 2), round(float(r.lower), 2), round(float(r.upper), 2))
            for seconds, r in by_seconds.items()
        ],
    )
