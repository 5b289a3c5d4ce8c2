"""Showing an attempt to a person."""

from rtverify.protocol import ProgressEvent

TRACK = 31
MARGIN = 4


def gauge(event: ProgressEvent) -> str:
    """The LLR as a mark on a track from the lower threshold to the upper."""
    cells = list(" " * MARGIN + "|" + "-" * (TRACK - 2) + "|" + " " * MARGIN)
    llr = event.llr or 0.0
    place = MARGIN + round((TRACK - 1) * (llr - event.lower) / max(event.upper - event.lower, 1e-6))
    cells[min(max(place, 0), len(cells) - 1)] = "O"
    return (
        f"{event.audio_seconds:5.1f} s  reject {event.lower:+5.1f} {''.join(cells)}"
        f" {event.upper:+5.1f} accept  LLR {llr:+5.1f}"
    )
