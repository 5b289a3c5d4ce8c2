"""What enrolment notices: two people, the same audio twice, and digits that are mixed up."""

import shutil

import msgspec
import numpy as np
import pytest

from rtverify import Clip, enroll, read_clips
from rtverify.errors import EnrolmentError
from rtverify.verify.model import Band
from tests.speech import CLIPS, RATE, clip, hiss, reader, readers

IVY = clip("impostor", "enrol")


def test_two_people_in_one_recording_are_refused_unless_forced(site):
    for pair in zip(readers(6)[::2], readers(6)[1::2], strict=True):
        both = np.concatenate([reader(name)[0][: 15 * RATE] for name in pair])
        with pytest.raises(EnrolmentError, match="two voices"):
            enroll(site, "Both", [Clip(both)])
    assert site.roster.find("both") is None
    assert enroll(site, "Both", [Clip(both)], force=True).person.name == "Both"


def test_two_people_in_a_file_each_are_refused(site):
    with pytest.raises(EnrolmentError, match="two voices"):
        enroll(site, "Both", [Clip(reader(name)[0][: 15 * RATE]) for name in readers(2)])


def own_score(site):
    return site.claim("ivy").voiceprints[Band.WIDE].statistics.own


def test_a_file_given_twice_counts_once(site):
    enroll(site, "Ivy", [Clip(IVY)])
    once = own_score(site)
    done = enroll(site, "Ivy", [Clip(IVY, "a.wav"), Clip(IVY, "copy.wav")], replace=True)
    assert "counts once: copy.wav" in str(done.warnings) and own_score(site) == once


@pytest.mark.parametrize("keep_audio", [True, False])
def test_the_same_audio_counts_once_however_it_comes_again(site, keep_audio):
    site.settings = msgspec.structs.replace(site.settings, keep_audio=keep_audio)
    first, once = enroll(site, "Ivy", [Clip(IVY)]).person, own_score(site)
    altered = (0.5 * IVY + hiss(len(IVY) / RATE + 1)[: len(IVY)])[1234:]
    for clips, replace in (([Clip(altered)], False), ([Clip(np.append(IVY, altered))], True)):
        done = enroll(site, "Ivy", clips, replace=replace)
        assert "same audio again" in str(done.warnings)
        assert done.person.speech_seconds == pytest.approx(first.speech_seconds, abs=2)
        assert own_score(site) == pytest.approx(once, rel=0.15)


@pytest.fixture
def digits(tmp_path):
    return shutil.copytree(CLIPS / "member/digits", tmp_path / "digits")


def test_digits_in_their_right_folders_get_no_warning(site, digits):
    assert "take of" not in str(enroll(site, "Alice", read_clips([digits]), replace=True).warnings)


def test_two_folders_with_the_same_files_are_refused_even_by_force(site, digits):
    shutil.copytree(digits / "3", digits / "7", dirs_exist_ok=True)
    with pytest.raises(EnrolmentError, match="cannot be both 3 and 7"):
        enroll(site, "Alice", read_clips([digits]), replace=True, force=True)


def test_two_folders_with_one_word_are_refused(site, digits):
    clips = [c for c in read_clips([digits]) if c.digit != 7]
    clips += [Clip(0.7 * c.samples[99:], digit=7) for c in clips if c.digit == 3]
    with pytest.raises(EnrolmentError, match="3 and 7 are the same word"):
        enroll(site, "Alice", clips, replace=True)


def test_takes_dealt_into_the_wrong_folders_are_refused(site, digits):
    clips = [c._replace(digit=at % 10) for at, c in enumerate(read_clips([digits]))]
    with pytest.raises(EnrolmentError, match="mixed up"):
        enroll(site, "Alice", clips, replace=True)


def test_one_take_in_the_wrong_folder_is_named(site, digits):
    min((digits / "2").iterdir()).rename(digits / "6/stray.opus")
    done = enroll(site, "Alice", read_clips([digits]), replace=True)
    assert "A take of 6 sounds more like 2" in str(done.warnings)
