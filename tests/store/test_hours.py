from datetime import datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtverify import RtverifyError
from rtverify.store.hours import DAYS, covers, tidy

MONDAY = datetime(2029, 1, 1)


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("mon-fri 8-18", ["Mon-Fri 08:00-18:00"]),
        (" Monday – Friday  08.00 to 18.00 ", ["Mon-Fri 08:00-18:00"]),
        ("Sat, Sun; wed 22:00-06:00;", ["Sat-Sun 00:00-24:00", "Wed 22:00-06:00"]),
        ("9:30-24:00", ["Mon-Sun 09:30-24:00"]),
        ("Fri-Mon,We", ["Mon,Wed,Fri-Sun 00:00-24:00"]),
    ],
)
def test_hours_may_be_typed_as_people_do(typed, stored):
    assert list(tidy([typed])) == stored == list(tidy(stored))


@pytest.mark.parametrize(
    "typed", ["", "9-5", "9:00-5:00", "Mon 9am-5pm", "Mon 25-26", "8-8", "T 8-9", "Mon-", "never"]
)
def test_what_is_unclear_is_refused(typed):
    with pytest.raises(RtverifyError, match=r"Mon-Fri|24-hour"):
        tidy([typed])


@given(st.integers(0, 6), st.integers(0, 1439), st.integers(1, 1439), st.integers(-2000, 2000))
def test_a_span_covers_its_minutes_and_no_others_even_over_midnight(day, start, length, offset):
    first = MONDAY + timedelta(day, minutes=start)
    spans = tidy([f"{DAYS[day]} {first:%H:%M}-{first + timedelta(minutes=length):%H:%M}"])
    for minute in (-1, 0, length - 1, length, offset):
        assert covers(spans, first + timedelta(minutes=minute)) == (0 <= minute < length)
