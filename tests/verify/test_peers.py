"""The false-accept rate holds however a site's people were enrolled."""

import re
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtverify import Clip, Site, enroll
from rtverify.store.recordings import Origin
from rtverify.verify.model import Band, Model
from rtverify.verify.peers import Likenesses
from tests.speech import colleague, colleagues, in_rain, reader, readers

AT_FRONT = Origin("door", "front")
CALIBRATION = Model.load().calibration


def peers_among(likenesses, others_contrast=1.3):
    seen = np.array(likenesses)
    moments = Likenesses(5.0, 1.3, 0.0, seen.mean(), np.square(seen).mean(), others_contrast)
    return CALIBRATION.peer_model.peers(moments, len(seen), CALIBRATION.least_own)


@given(peers=st.lists(st.floats(0.1, 0.7), min_size=1, max_size=20), outsiders=st.integers(1, 30))
def test_voices_from_elsewhere_are_no_peers_and_hide_none_of_a_peers_score(peers, outsiders):
    alone, diluted = peers_among(peers), peers_among(peers + [0.0] * outsiders)
    assert min(diluted.count, len(peers)) == pytest.approx(alone.count)
    assert diluted.unseen_score >= alone.unseen_score


def test_clearer_voices_stand_for_less():
    alike, clearer = peers_among([0.2] * 9), peers_among([0.2] * 9, others_contrast=1.7)
    assert clearer.count < alike.count and clearer.unseen_score > alike.unseen_score + 1


@pytest.mark.parametrize("origin", [Origin("file"), AT_FRONT], ids=["unknown", "wrong"])
def test_a_member_enrolled_in_rain_among_people_who_were_not_is_safe(library_home, origin):
    member = readers(9)[-1]
    with Site() as site:
        site.store.database.write("UPDATE recordings SET origin = ?, door = ?", *origin)
        enroll(site, member, [Clip(in_rain(reader(member)[0], 8))], origin=origin)
        attempts = [attempt for name in readers(24)[9:] for attempt in reader(name)[1]]
        assert not any(site.verify(member, in_rain(attempt, 8)).accepted for attempt in attempts)


def test_at_a_door_where_everybody_enrolled_members_get_in_and_strangers_do_not(office):
    members, strangers = colleagues()[:12], colleagues()[12:22]
    with Site(office) as site:
        own = [site.verify(name, colleague(name)[1]).accepted for name in members]
        other = [site.verify(name, colleague(s)[1]).accepted for name in members for s in strangers]
    assert np.mean(own) >= 0.7 and not any(other)


def test_only_voices_from_the_door_lower_a_threshold(tmp_path, office, library):
    def upper(home):
        with Site(home) as site:
            return site.claim(member).rules[Band.WIDE].settled_upper

    member = colleagues()[0]
    for home in (tmp_path / "lone", shutil.copytree(library, tmp_path / "mixed")):
        with Site(home, create=True) as site:
            enroll(site, member, [Clip(colleague(member)[0])])
    assert upper(office) < upper(tmp_path / "lone") - 3
    assert upper(tmp_path / "mixed") == pytest.approx(upper(tmp_path / "lone"), abs=1)


def test_a_lone_member_gets_in(tmp_path):
    accepted = []
    for name in readers(8):
        with Site(tmp_path / name, create=True) as lone:
            enroll(lone, name, [Clip(reader(name)[0])])
            accepted += [lone.verify(name, attempt).accepted for attempt in reader(name)[1]]
    assert np.mean(accepted) >= 0.6


def test_members_and_doctor_say_how_well_each_door_is_known(run, office, empty_home):
    home = shutil.copytree(office, empty_home)
    (home / "settings.toml").write_text(
        'prompt = false\n[doors.front]\ninput = "-"\n[doors.back]\ninput = "-"\nprompt = true\n'
    )
    said = run("members").stderr
    assert re.search("At front, the site knows the impostors of 1[0-2] of 12 members", said)
    assert "At back" in said
    with Site() as site:
        for name in colleagues()[2:12]:
            site.roster.remove(name)
    for said in (run("members").stderr, run("doctor").stdout):
        assert "0 of 2 members" in said and "Enrolling 6 more" in said
