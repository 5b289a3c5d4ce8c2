"""The operator's pages for the audit log: searching it, exporting it, and its chart."""

import io
import itertools
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta

from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from rtverify.errors import RtverifyError
from rtverify.store import export
from rtverify.store.audit import Admissions, Entry, Filters
from rtverify.store.explaining import explanation
from rtverify.store.retention import unix_time
from rtverify.verify.outcome import Reason
from rtverify.web.house import House
from rtverify.web.visits import Visit, operator_route

PAGE_ROWS = 50
EXPORT_ROWS = 2000
WEEKS = 12
NOBODY_TRIED = (Reason.NO_SPEECH, Reason.CANCELLED, Reason.SHUTDOWN)
_SEARCH_FIELDS = ("text", "door", "decision", "since", "until")


def routes(house: House) -> list[Route]:
    pages = {"/log": _log, "/log.csv": _export, "/admissions": _admissions}
    return [operator_route(house, "GET", path, show) for path, show in pages.items()]


def _filters(visit: Visit) -> Filters:
    def midnight(field: str, days_later: int) -> float | None:
        if not (text := visit.field(field)):
            return None
        try:
            return unix_time(
                datetime.combine(date.fromisoformat(text) + timedelta(days_later), time())
            )
        except (ValueError, OverflowError):
            raise RtverifyError("a day is YYYY-MM-DD") from None

    return Filters(
        text=visit.field("text"),
        door=visit.field("door"),
        decision=visit.field("decision") or None,
        since=midnight("since", 0),
        until=midnight("until", 1),
    )


def _log(visit: Visit) -> Response:
    entries = visit.house.audit.latest(PAGE_ROWS + 1, visit.number("before"), **_filters(visit))
    shown = list(entries)[:PAGE_ROWS]
    return visit.page(
        "log",
        rows=[(entries[id_], explanation(entries[id_])) for id_ in shown],
        older=shown[-1] if len(entries) > PAGE_ROWS else None,
        search={field: visit.field(field) for field in _SEARCH_FIELDS},
        doors=list(visit.site.settings.doors),
    )


def _export(visit: Visit) -> Response:
    return StreamingResponse(
        _as_csv(visit.house.audit.entries(**_filters(visit))),
        media_type="text/csv",
        headers={"Content-Disposition": 'attachment; filename="rtverify-log.csv"'},
    )


def _as_csv(entries: Iterator[Entry]) -> Iterator[str]:
    for part in itertools.count():
        some, text = list(itertools.islice(entries, EXPORT_ROWS)), io.StringIO()
        export.write_csv(some, text, headings=part == 0)
        yield text.getvalue()
        if len(some) < EXPORT_ROWS:
            return


def _admissions(visit: Visit) -> Response:
    today = date.today()
    mondays = [today - timedelta(today.weekday() + 7 * ago) for ago in reversed(range(WEEKS))]
    doors: dict[str, dict[int, Admissions]] = {door: {} for door in visit.site.settings.doors}
    for week in visit.house.audit.admissions(
        unix_time(datetime.combine(mondays[0], time())), NOBODY_TRIED
    ):
        doors.setdefault(week.door, {})[week.week] = week
    return visit.page("admissions", doors=doors, mondays=mondays)
