"""One self-contained HTML page about a set of scores."""

from html import escape

from rtverify.evaluation import plots
from rtverify.evaluation.scores import Scores
from rtverify.evaluation.summary import Summary, figure_rows, remarks

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 66rem; margin: 2rem auto;
       padding: 0 1rem; overflow-wrap: anywhere }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .25rem 1.5rem .25rem 0; border-bottom: 1px solid #ddd;
         white-space: pre-wrap }
td:last-child { color: #555 }
section { display: inline-block; vertical-align: top; max-width: 100% }
svg { max-width: 100%; height: auto }
"""


def report(title: str, scores: Scores, summary: Summary) -> str:
    figures = {}
    if summary.eer is not None:
        figures["Detection error trade-off"] = plots.det_curve(scores)
        figures["Scores"] = plots.histograms(scores)
    if any(scores.traces.values()):
        figures["Evidence in a sample of attempts"] = plots.trajectories(scores.traces)
    rows = "".join(
        "<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in row) + "</tr>"
        for row in figure_rows(summary)
    )
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{escape(title)}</title><style>{_STYLE}</style>",
            f"<h1>{escape(title)}</h1>",
            "<table><tr><th>Measure</th><th>Value</th>",
            "<th>95% interval, by speaker</th><th></th></tr>",
            f"{rows}</table>",
            *(f"<p>{escape(line)}</p>" for line in remarks(summary)),
            *(
                f"<section><h2>{name}</h2>{plots.svg(axes)}</section>"
                for name, axes in figures.items()
            ),
            "</html>",
        ]
    )
