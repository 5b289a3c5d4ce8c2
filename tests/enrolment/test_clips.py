import numpy as np
import pytest

from rtverify import Clip
from rtverify.enrolment.clips import gather, read_clips
from rtverify.enrolment.screening import screened
from rtverify.errors import EnrolmentError
from rtverify.verify.model import Band
from tests.speech import CLIPS, RATE, clip


@pytest.fixture(autouse=True)
def short_limit(monkeypatch):
    monkeypatch.setattr("rtverify.enrolment.clips.MOST_AUDIO_SECONDS", 60)


def test_digits_listed_after_too_much_talk_are_used(shared_site):
    talk = [Clip(clip("member", "enrol")[skipped:]) for skipped in range(6)]
    digits = list(read_clips([CLIPS / "member/digits"]))
    heard, warnings = screened(shared_site.model, gather(talk + digits))
    assert sum(map(len, heard[Band.WIDE].takes)) == len(digits)
    assert any(warning.startswith("Only the first") for warning in warnings)


def test_long_files_among_the_digits_are_refused_before_the_rest_are_read():
    clips = (Clip(np.zeros(40 * RATE, np.float32), f"{digit}.wav", digit) for digit in range(10))
    with pytest.raises(EnrolmentError, match=r"1\.wav, the takes of digits last over"):
        gather(clips)
    assert next(clips).digit == 2
