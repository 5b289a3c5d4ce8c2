"""`evaluate` and `compare`."""

from pathlib import Path

import click

from rtverify.cli.output import json_option, note, say, say_json, say_table
from rtverify.errors import require_extra

SCORES = click.Path(dir_okay=False, allow_dash=True, path_type=Path)
against_option = click.option(
    "--against", multiple=True, metavar="LABEL", help="Count only impostors with this label."
)
prior_option = click.option(
    "--prior",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.01,
    show_default=True,
    help="The chance of a true claim, for the DCF.",
)


@click.command()
@click.argument("scores", type=SCORES)
@against_option
@prior_option
@click.option(
    "--report",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write an HTML page with plots.",
)
@json_option
def evaluate(
    scores: Path, against: tuple[str, ...], prior: float, report: Path | None, as_json: bool
) -> None:
    """Give the error rates, with intervals, of what `score` wrote.

    \b
    Examples:
      rtverify evaluate scores.jsonl
      rtverify evaluate scores.jsonl --against nontarget --report report.html
    """
    from rtverify.evaluation.scores import read_scores
    from rtverify.evaluation.summary import figure_rows, remarks, summarise

    if report:
        require_extra("plot", "matplotlib")
    trials = read_scores(scores, against)
    summary = summarise(trials, prior)
    if report:
        from rtverify.common.storage import replacing
        from rtverify.evaluation.report import report as page

        with replacing(report) as draft:
            draft.write_text(page(f"rtverify: {scores.name}", trials, summary), encoding="utf-8")
        note(f"Wrote {report}.")
    if as_json:
        say_json(summary)
    else:
        say_table(("", "", "95% interval, by speaker", ""), figure_rows(summary))
        say("\n" + "\n".join(remarks(summary)))


@click.command()
@click.argument("a", type=SCORES)
@click.argument("b", type=SCORES)
@against_option
@prior_option
@json_option
def compare(a: Path, b: Path, against: tuple[str, ...], prior: float, as_json: bool) -> None:
    """Test whether two systems' scores of the same trials differ.

    \b
    Example:
      rtverify compare before.jsonl after.jsonl
    """
    from rtverify.evaluation import comparison
    from rtverify.evaluation.scores import read_scores
    from rtverify.evaluation.summary import percent

    found = comparison.compare(read_scores(a, against), read_scores(b, against), prior)
    if as_json:
        say_json(found)
        return
    rows = []
    for name, d in found.items():
        show = percent if name in ("eer", "false_accept", "false_reject") else "{:.3f}".format
        verdict = (
            f"{'B' if d.difference < 0 else 'A'} is better" if d.significant else "could be chance"
        )
        interval = " to ".join(map(show, d.by_speaker or ()))
        rows.append(
            (name, show(d.a), show(d.b), show(d.difference), interval, f"{d.p_value:.3f}", verdict)
        )
    say_table(("", "A", "B", "B - A", "95% interval, by speaker", "p", ""), rows)
