import json
from datetime import date, datetime

import openpyxl
import pytest

from rtverify import Site
from tests.speech import CLIPS

ROWS = [
    ["Name", "Card number", "PIN", "Doors", "Hours", "Expires"],
    ["Zoë Núñez", "0012345678", "", "front", "Mon-Fri 08:00-18:00", "2030-06-30"],
    ["alice", "", "0042", "", "", ""],
]


def text(rows, mark=",", end="\n"):
    return end.join(mark.join(row) for row in rows) + end


def check(run, sheet):
    assert "1 new people, and updated 1" in run("members", "import", sheet).stdout
    with Site() as site:
        cards = site.store.cards
        zoe = cards.holder(cards.digest("0012345678"))
        assert (zoe.name, zoe.doors, zoe.expires) == ("Zoë Núñez", ("front",), date(2030, 6, 30))
        assert zoe.hours == ("Mon-Fri 08:00-18:00",) and zoe.refusal()
        assert cards.holder(cards.digest("0042")).name == "Alice"


@pytest.mark.parametrize(
    "saved",
    [
        text(ROWS),
        text(ROWS).replace("2030-06-30", "30.06.2030"),
        "\ufeff" + text(ROWS, ";", "\r\n"),
        text([["Members, 2030"], [], *ROWS, [""] * 6], "\t"),
        text([[cell.upper() for cell in ROWS[0]], *ROWS[1:]], ", "),
        text([[*reversed(row), "a note"] for row in ROWS]),
    ],
)
def test_a_sheet_may_be_saved_as_people_do(home, run, tmp_path, saved):
    (tmp_path / "people.csv").write_bytes(saved.encode())
    check(run, tmp_path / "people.csv")


def test_a_workbook(home, run, tmp_path):
    book = openpyxl.Workbook()
    for row in (["Members"], ROWS[0], [*ROWS[1][:5], datetime(2030, 6, 30)], ROWS[2]):
        book.active.append(row)
    book.save(tmp_path / "people.xlsx")
    check(run, tmp_path / "people.xlsx")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("Yan,0012345678", "Zoë Núñez already has"),
        ("Yan,1.23E+09", "make that column text"),
        ("Yan,,,,,01/02/2030", "YYYY-MM-DD"),
        ("Yan,,,shed", "no door"),
        ("ALICE", "in row 3 too"),
        ("Smith, Yan,1234,,,,2030-01-01", "quote any comma"),
    ],
)
def test_one_bad_row_imports_and_logs_nothing(home, run, tmp_path, row, cause):
    (tmp_path / "people.csv").write_text(text(ROWS) + row)
    before = run("members").stdout, run("log").stdout
    message = run("members", "import", tmp_path / "people.csv", code=2).stderr
    assert "row 4" in message and cause in message
    assert (run("members").stdout, run("log").stdout) == before


def test_a_newcomer_keeps_their_card_and_limits_when_they_enrol(home, run, tmp_path):
    (tmp_path / "people.csv").write_text(text(ROWS))
    run("members", "import", tmp_path / "people.csv")
    assert run("invite", "--all").stdout.splitlines()[1].startswith("Zoë Núñez,http://127.0.0.1")
    run("members", "rename", "zoë núñez", "Zoe")
    run("enroll", "zoe", CLIPS / "impostor/enrol.opus")
    zoe = json.loads(run("members", "show", "zoe", "--json").stdout)
    assert zoe["id"] and zoe["cards"] and zoe["expires"] == "2030-06-30"


def test_people_who_are_only_listed_are_not_lost_to_init_or_unawares_to_a_restore(
    empty_home, run, tmp_path
):
    run("init")
    run("backup", tmp_path / "site.zip")
    (tmp_path / "people.csv").write_text(text(ROWS))
    run("members", "import", tmp_path / "people.csv")
    assert "has people listed" in run("init", code=2).stderr
    assert "would be lost: alice, Zoë Núñez" in run("restore", tmp_path / "site.zip", code=2).stderr


def test_a_lock_follows_a_member_to_their_new_name(home, run, serve):
    daemon = serve("--input", "-")
    for _ in range(5):
        daemon.ask(op="cancel", attempt=daemon.claim()["attempt"])
        daemon.next("decision")
    run("members", "rename", "alice", "Alicia")
    assert daemon.claim("alicia")["error"] == "locked"
