"""The operator's pages for people. Each change is the one that the command line makes."""

import itertools
from datetime import date, datetime, time

import segno
from starlette.datastructures import UploadFile
from starlette.responses import Response
from starlette.routing import Route

from rtverify.common.names import name_key
from rtverify.enrolment import approval
from rtverify.enrolment.editing import drop_recordings
from rtverify.errors import RtverifyError
from rtverify.site.learning import unlearn
from rtverify.store import sheet
from rtverify.store.access import listed, typed_access
from rtverify.store.changes import logged_together
from rtverify.store.invitations import DEFAULT_DAYS, Purpose
from rtverify.web.address import invitation_link, is_loopback_url
from rtverify.web.house import House, link
from rtverify.web.visits import MOST_FORM_BYTES, Visit, operator_route

PAGE_ROWS = 50
_PURPOSES: dict[str, Purpose] = {"add": "add", "replace": "replace"}


def routes(house: House) -> list[Route]:
    pages = {"/members": _members, "/member": _member, "/member/remove": _confirm_removal}
    changes = {
        "invite": _invite,
        "approve": _approve,
        "decline": _decline,
        "rename": _rename,
        "access": _set_access,
        "disable": _disable,
        "remove": _remove,
        "drop": _drop,
        "unlearn": _unlearn,
    }
    return [
        *(operator_route(house, "GET", path, show) for path, show in pages.items()),
        *(operator_route(house, "POST", f"/member/{what}", do) for what, do in changes.items()),
        operator_route(
            house, "POST", "/members/import", _import, sheet.MAX_BYTES + MOST_FORM_BYTES
        ),
    ]


def _members(visit: Visit) -> Response:
    store, wanted, start = visit.store, name_key(visit.field("search")), visit.number("from") or 0
    with store.transaction():
        everybody, waiting = (
            store.roster.people() + store.roster.newcomers(),
            store.invitations.waiting(),
        )
    found = sorted(
        (p for p in everybody if wanted in name_key(p.name)), key=lambda p: name_key(p.name)
    )
    return visit.page(
        "members",
        people=found[start : start + PAGE_ROWS],
        waiting=waiting[:PAGE_ROWS],
        search=visit.field("search"),
        count=len(found),
        start=start,
        rows=PAGE_ROWS,
    )


def _member(visit: Visit, problem: str = "") -> Response:
    store = visit.store
    with store.transaction():
        person = store.roster.listed(visit.field("name"))
        recordings = store.recordings.of(person.id)
        cards, invitation = store.cards.of(person.name), store.invitations.of(person.name)
    enrolled = itertools.groupby((r for r in recordings if not r.learnt), lambda r: r.enrolment)
    typed = {
        "hours": "; ".join(person.hours or ()),
        "expires": str(person.expires or ""),
        "doors": list(visit.site.settings.doors) if person.doors is None else person.doors,
        "every_door": person.doors is None,
    }
    if problem:
        typed = {key: visit.field(key) for key in typed} | {"doors": visit.fields("doors")}
    return visit.page(
        "member",
        400 if problem else 200,
        person=person,
        cards=cards,
        invitation=invitation,
        enrolments=[list(together) for _, together in enrolled],
        learnt=[recording for recording in recordings if recording.learnt],
        doors=list(visit.site.settings.doors),
        typed=typed,
        problem=problem,
    )


def _back(visit: Visit, *remarks: str) -> Response:
    return visit.done(link("/member", name=visit.field("name")), *remarks)


def _invite(visit: Visit) -> Response:
    store, url = visit.store, visit.house.address.url
    with store.transaction(write=True), logged_together(store.home):
        token = store.invitations.make(
            visit.field("name"), _PURPOSES.get(visit.field("purpose"), "new")
        )
    address = invitation_link(url, token)
    return visit.page(
        "invited",
        name=store.roster.listed(visit.field("name")).name,
        address=address,
        code=segno.make(address).svg_data_uri(scale=6, light="white"),
        days=DEFAULT_DAYS,
        is_local=is_loopback_url(url),
    )


def _approve(visit: Visit) -> Response:
    done = approval.approve(visit.site, visit.field("name"))
    return _back(visit, f"Approved {done.person.name}.", *done.warnings)


def _decline(visit: Visit) -> Response:
    visit.store.invitations.decline(visit.field("name"))
    return _back(visit, "The invitation has ended, and anything sent by it is erased.")


def _rename(visit: Visit) -> Response:
    name = visit.store.roster.rename(visit.field("name"), visit.field("new_name")).name
    return visit.done(link("/member", name=name), f"Renamed to {name}.")


def _set_access(visit: Visit) -> Response:
    try:
        if not (visit.field("every_door") or visit.fields("doors")):
            raise RtverifyError("choose a door. To shut them out of all, disable them")
        access = typed_access(
            visit.site.settings,
            expires=visit.field("expires") or "never",
            doors=visit.fields("doors"),
            hours=[visit.field("hours") or "always"],
            cards=listed(visit.field("cards")),
            pins=listed(visit.field("pins")),
        )
        visit.store.change_member(visit.field("name"), *access)
    except RtverifyError as error:
        return _member(visit, str(error))
    return _back(visit, "Saved.")


def _disable(visit: Visit) -> Response:
    person = visit.store.roster.change(visit.field("name"), disabled=not visit.field("enable"))
    return _back(visit, f"{person.name} is {'disabled' if person.disabled else 'enabled'}.")


def _confirm_removal(visit: Visit) -> Response:
    return visit.page("remove", person=visit.store.roster.listed(visit.field("name")))


def _remove(visit: Visit) -> Response:
    if not visit.field("confirmed"):
        return _confirm_removal(visit)
    visit.store.roster.remove(name := visit.field("name"))
    return visit.done(
        "/members", f"Removed {name}. Backups made before now still hold their voice."
    )


def _drop(visit: Visit) -> Response:
    ids = [
        int(text)
        for text in visit.field("recordings").split()
        if text.isdecimal() and len(text) < 16
    ]
    if not ids:
        raise RtverifyError("choose some recordings")
    done = drop_recordings(visit.site, visit.field("name"), list(dict.fromkeys(ids)))
    return _back(
        visit, f"Erased. {done.person.speech_seconds:.0f} s of speech is left.", *done.warnings
    )


def _unlearn(visit: Visit) -> Response:
    try:
        since = (
            datetime.combine(date.fromisoformat(day), time())
            if (day := visit.field("since"))
            else None
        )
    except ValueError:
        raise RtverifyError("a day is YYYY-MM-DD") from None
    count = unlearn(visit.site, visit.store.roster.get(visit.field("name")), since)
    return _back(visit, f"Erased {count} answers, and all that was learnt from them.")


def _import(visit: Visit) -> Response:
    if not isinstance(file := visit.form.get("sheet"), UploadFile):
        raise RtverifyError("choose a spreadsheet")
    try:
        done = sheet.import_people(visit.store, visit.site.settings, file.file.read())
    except RtverifyError as error:
        raise RtverifyError(f"nothing was imported: {error}") from error
    summary = f"Listed {len(done.new)} new people, and updated {len(done.changed)}."
    return visit.done("/members", summary, *done.notes)
