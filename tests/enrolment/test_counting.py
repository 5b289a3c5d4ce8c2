"""One voice memo in place of thirty files."""

import numpy as np
import pytest

from rtverify import Clip, Site
from rtverify.enrolment.counting import split_count
from rtverify.errors import EnrolmentError
from rtverify.verify.model import Model
from tests.speech import counters, digit_take, real_answer, write

COUNT = "0123456789" * 3


def memo(speaker, digits=COUNT):
    return np.concatenate(
        [digit_take(speaker, d, digits[:at].count(d)) for at, d in enumerate(digits)]
    )


@pytest.mark.parametrize("speaker", range(3))
def test_a_count_enrols_the_right_digits(empty_home, run, tmp_path, speaker):
    name = counters()[speaker]
    a_word = digit_take(name, "4", 9)[::-1]
    printed = run(
        "enroll", name, "--digits", write(tmp_path / "count.ogg", np.append(a_word, memo(name)))
    )
    assert "all ten digits" in printed.stdout
    with Site() as site:
        for prompt in ("47291", "80356"):
            assert site.verify(name, real_answer(name, prompt), prompt).reason != "wrong_digits"
        assert site.verify(name, real_answer(name, "47291"), "58302").reason == "wrong_digits"


@pytest.mark.parametrize(
    "said",
    [COUNT[:20], COUNT[:13] + COUNT[14:], COUNT[:13] + "43" + COUNT[15:], "".join(sorted(COUNT))],
)
@pytest.mark.parametrize("speaker", range(3))
def test_a_count_that_goes_wrong_is_refused(speaker, said):
    with pytest.raises(EnrolmentError, match="cannot be sure"):
        split_count(Model.load(), Clip(memo(counters()[speaker], said)))
