"""What `score` makes of each trial: the door's own decision."""

import functools
from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec

from rtverify.common.parallel import Report, silent
from rtverify.evaluation.runner import Runner
from rtverify.evaluation.scores import ScoreLine, Trace
from rtverify.evaluation.trials import Trial
from rtverify.site.site import Site
from rtverify.verify.outcome import Reason
from rtverify.verify.pipeline import FeaturePipeline
from rtverify.verify.policy import Limits
from rtverify.verify.verifier import ClaimedVoice, Verifier


class Result(msgspec.Struct, array_like=True):
    reason: str
    llr: float | None = None
    decided_at: float | None = None
    final_llr: float | None = None
    speech_seconds: float | None = None
    prompted: bool | None = None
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
    judge = functools.partial(_decide, site.settings.limits)
    runner = Runner(site, judge, lambda code, message: Result(code, error=message), Result, door)
    for trial, result in runner.run(trials, jobs, report):
        verdict: Literal["accept", "reject"] = (
            "accept" if result.reason == Reason.MATCH else "reject"
        )
        fields = msgspec.structs.astuple(result)
        yield ScoreLine(trial.speaker, trial.file, trial.label, verdict, *fields)


def _decide(
    limits: Limits, claimed: ClaimedVoice, pipeline: FeaturePipeline, prompt: str | None
) -> Result:
    verifier = Verifier(claimed, limits, prompt, pipeline)
    decision = verifier.finish()
    by_seconds = {look.evidence.speech_seconds: reading for look, reading in verifier.history}
    return Result(
        reason=decision.reason,
        llr=decision.llr,
        decided_at=decision.decided_at,
        final_llr=verifier.final_llr(),
        speech_seconds=decision.speech_seconds,
        prompted=decision.prompted,
        trace=[
            (seconds, round(float(r.llr), 2), round(float(r.lower), 2), round(float(r.upper), 2))
            for seconds, r in by_seconds.items()
        ],
    )
