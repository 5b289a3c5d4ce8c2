"""Everything that `evaluate` says about one set of scores."""

from collections.abc import Callable

import msgspec
import numpy as np

from rtverify.evaluation.detection import Curve, dcf, equal_error_rate, log_loss_bits
from rtverify.evaluation.intervals import Interval, Rate, SpeakerBootstrap, percentile_interval
from rtverify.evaluation.labels import TARGET
from rtverify.evaluation.scores import Scores
from rtverify.numeric.arrays import Flags, Floats

WORST_SHOWN = 5
MAX_LABELS_SHOWN = 20


class Timing(msgspec.Struct):
    """Seconds into the recording at which decisions came."""

    mean: float
    median: float
    p95: float
    by_speaker: Interval | None


class Impostors(msgspec.Struct):
    false_accept: Rate
    eer: float | None


class Speaker(msgspec.Struct):
    speaker: str
    errors: int
    trials: int


class Summary(msgspec.Struct):
    """Rates are fractions. `intervals` holds those of the four measures of `final_llr`."""

    trials: int
    speakers: int
    unlabelled: int
    failed: int
    false_accept: Rate
    false_reject: Rate
    by_label: dict[str, Impostors]
    time_to_accept: Timing | None
    time_to_reject: Timing | None
    most_rejected: list[Speaker]
    most_impersonated: list[Speaker]
    prior: float
    eer: float | None = None
    min_dcf: float | None = None
    actual_dcf: float | None = None
    cllr: float | None = None
    intervals: dict[str, Interval | None] = {}


def summarise(scores: Scores, prior: float = 0.01) -> Summary:
    target, accepted = scores.target, scores.accepted
    bootstrap = SpeakerBootstrap(scores.speaker)
    by_label = {}
    for index, label in enumerate(scores.labels[:MAX_LABELS_SHOWN]):
        if label != TARGET:
            among = scores.label == index
            both = among | target
            eer = equal_error_rate(scores.llr[both], target[both]) if target.any() else None
            by_label[label] = Impostors(bootstrap.rate(accepted, among), eer)
    summary = Summary(
        trials=len(target),
        speakers=len(scores.speakers),
        unlabelled=scores.unlabelled,
        failed=scores.failed,
        false_accept=bootstrap.rate(accepted, ~target),
        false_reject=bootstrap.rate(~accepted, target),
        by_label=by_label,
        time_to_accept=_timing(scores.decided_at, accepted, bootstrap),
        time_to_reject=_timing(scores.decided_at, ~accepted, bootstrap),
        most_rejected=_worst(scores, ~accepted, target),
        most_impersonated=_worst(scores, accepted, ~target),
        prior=prior,
    )
    if target.any() and not target.all():
        whole = measures(scores.llr, target, prior)
        for name, draws in measures(scores.llr, target, prior, bootstrap).items():
            setattr(summary, name, float(whole[name]))
            summary.intervals[name] = percentile_interval(draws)
    return summary


def measures(
    llr: Floats, target: Flags, prior: float, bootstrap: SpeakerBootstrap | None = None
) -> dict[str, Floats]:
    """EER, minimum and actual DCF and Cllr: of the trials, or of each resample of them."""
    curve = Curve.resampled(llr, target, bootstrap) if bootstrap else Curve.of(llr, target)
    mean: Callable[[Floats | Flags, Flags], Floats] = (
        bootstrap.mean if bootstrap else lambda values, among: np.asarray(values[among].mean())
    )
    above = llr > np.log((1 - prior) / prior)
    loss = log_loss_bits(llr, target)
    return {
        "eer": curve.eer(),
        "min_dcf": curve.min_dcf(prior),
        "actual_dcf": dcf(mean(above, ~target), mean(~above, target), prior),
        "cllr": (mean(loss, target) + mean(loss, ~target)) / 2,
    }


def _timing(seconds: Floats, among: Flags, bootstrap: SpeakerBootstrap) -> Timing | None:
    among = among & np.isfinite(seconds)
    if not among.any():
        return None
    median, p95 = np.quantile(seconds[among], [0.5, 0.95])
    interval = percentile_interval(bootstrap.mean(seconds, among))
    return Timing(float(seconds[among].mean()), float(median), float(p95), interval)


def _worst(scores: Scores, wrong: Flags, among: Flags) -> list[Speaker]:
    errors, trials = (
        np.bincount(scores.speaker[kind], minlength=len(scores.speakers))
        for kind in (wrong & among, among)
    )
    order = np.lexsort((-errors, -errors / np.maximum(trials, 1)))[:WORST_SHOWN]
    return [Speaker(scores.speakers[i], int(errors[i]), int(trials[i])) for i in order if errors[i]]


def percent(rate: float) -> str:
    return f"{100 * rate:.3g}%"


def figure_rows(summary: Summary) -> list[tuple[str, str, str, str]]:
    """The summary for people: a name, a value, its interval by speaker, and details."""

    def span(interval: Interval | None, show: Callable[[float], str] = percent) -> str:
        return " to ".join(map(show, interval)) if interval else ""

    def rate_row(name: str, rate: Rate, more: str = "") -> tuple[str, str, str, str]:
        if rate.rate is None:
            return name, "no trials", "", ""
        details = f"{rate.errors} of {rate.trials}; normal {span(rate.normal)}"
        if rate.trials <= 50 or min(rate.errors, rate.trials - rate.errors) < 10:
            details += f"; exact {span(rate.exact)}"
        return name, percent(rate.rate), span(rate.by_speaker), details + more

    rows = [rate_row("False accepts", summary.false_accept)]
    if len(summary.by_label) > 1:
        for label, kind in summary.by_label.items():
            eer = "" if kind.eer is None else f"; EER {percent(kind.eer)}"
            rows.append(rate_row(f"  {label}", kind.false_accept, eer))
    rows.append(rate_row("False rejects", summary.false_reject))
    plain, at_prior = "{:.3f}".format, f"prior {summary.prior:g}, equal costs"
    for key, name, show, details in (
        ("eer", "EER", percent, "of final_llr, as are the next three"),
        ("min_dcf", "Minimum DCF", plain, at_prior),
        ("actual_dcf", "Actual DCF", plain, at_prior),
        ("cllr", "Cllr", plain, "bits"),
    ):
        if (value := getattr(summary, key)) is not None:
            rows.append((name, show(value), span(summary.intervals[key], show), details))
    seconds = "{:.2f} s".format
    for name, timing in (("accept", summary.time_to_accept), ("reject", summary.time_to_reject)):
        if timing:
            details = f"mean; median {seconds(timing.median)}, 95% within {seconds(timing.p95)}"
            rows.append(
                (f"Time to {name}", seconds(timing.mean), span(timing.by_speaker, seconds), details)
            )
    return rows


def remarks(summary: Summary) -> list[str]:
    lines = [f"{summary.trials} trials; speakers claimed: {summary.speakers}."]
    for title, worst in (
        ("Most often rejected", summary.most_rejected),
        ("Most often impersonated", summary.most_impersonated),
    ):
        if worst:
            lines.append(
                f"{title}: " + ", ".join(f"{s.speaker} ({s.errors} of {s.trials})" for s in worst)
            )
    if not summary.false_reject.trials:
        labels = ", ".join(summary.by_label)
        lines.append(f"No trial is labelled {TARGET}, so all count as impostors: {labels}.")
    if summary.unlabelled:
        lines.append(f"Left out for having no label: {summary.unlabelled}.")
    if summary.failed:
        lines.append(f"Could not be scored, and count as rejects: {summary.failed}.")
    return lines
