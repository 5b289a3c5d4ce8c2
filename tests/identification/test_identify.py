import json

import pytest

from rtverify import RtverifyError, Site
from rtverify.identification.losses import read_losses
from rtverify.identification.search import identify
from rtverify.verify.engines import Evidence
from rtverify.verify.model import Band
from tests.speech import CLIPS, colleague, colleagues


def test_members_are_named_and_strangers_are_nobody(office):
    members, strangers = colleagues()[:12], colleagues()[12:20]
    with Site(office) as site:
        found = [identify(site, colleague(name)[1]) for name in members + strangers]
        one, all_ = (
            site.claim(members[0], searched=n).rules[Band.WIDE].thresholds(Evidence(5.0, 0))[1]
            for n in (1, 8)
        )
    assert sum(f.speaker == name for f, name in zip(found, members, strict=False)) >= 6
    assert all(
        f.speaker in (name, None) for f, name in zip(found, members + [None] * 8, strict=True)
    )
    assert sum(c.posterior for c in found[0].candidates) == pytest.approx(1)
    assert all_ > one + 1


def test_priors_and_losses_move_the_choice_but_cannot_admit_a_stranger(run, home, tmp_path):
    member, stranger = CLIPS / "member/attempt.opus", CLIPS / "impostor/attempt.opus"
    assert json.loads(run("identify", member, "--json").stdout)["speaker"] == "Alice"
    run("identify", member, "--prior", "alice=1e-15", code=1)
    run("identify", stranger, "--prior", "alice=1", code=1)
    (tmp_path / "loss.csv").write_text(
        "\ufefftruth;nobody;ALICE\r\n\r\nnobody;0;1e15\r\nalice;1;0\r\n"
    )
    assert read_losses(tmp_path / "loss.csv")["nobody", "ALICE"] == 1e15
    run("identify", member, "--loss", tmp_path / "loss.csv", code=1)
    assert (
        "come to 1.4"
        in run("identify", member, "--prior", "alice=0.7", "--prior", "nobody=0.7", code=2).stderr
    )


@pytest.mark.parametrize(
    "text",
    [
        "truth;nobody;alice\nnobody;0,125;2,5\nalice;1,5E+03;0,00",
        "truth;nobody;alice\nnobody;0.125;2.5\nalice;1500;0",
        "truth\tnobody\talice\nnobody\t0,125\t2,5\nalice\t1500\t0",
        'truth, "nobody", "alice"\nnobody, "0,125", "2,5"\nalice, 1500, 0',
    ],
)
def test_a_loss_table_may_have_decimal_commas(tmp_path, text):
    (tmp_path / "loss.csv").write_text(text)
    assert list(read_losses(tmp_path / "loss.csv").values()) == [0.125, 2.5, 1500, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (";alice\nnobody;1.000", "line 2: the loss '1.000' is ambiguous: write 1000"),
        (',alice\nnobody,"1,000"', "line 2: the loss '1,000' is ambiguous: write 1000"),
        (",alice\nnobody,2,5", "line 2: '5' is in a column that has no heading"),
        (";alice\nnobody;-2,5", "line 2: a loss is a number from 0 up"),
    ],
)
def test_a_doubtful_loss_is_named_with_its_line(tmp_path, text, message):
    (tmp_path / "loss.csv").write_text(text)
    with pytest.raises(RtverifyError, match=message):
        read_losses(tmp_path / "loss.csv")
