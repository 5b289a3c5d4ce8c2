"""The door's own voice is never given to the verifier, however and whenever it comes back."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtverify.audio.sources import Block
from rtverify.audio.steps import STEP
from rtverify.errors import AudioError, OutputError
from rtverify.features.augmentation import Augmentation, Line, in_room
from rtverify.talkback.clips import AT_THE_DOOR, SHIPPED, Clips
from rtverify.talkback.echo import beep
from rtverify.talkback.gate import Gate
from tests.speech import RATE, counters, hiss, read_audio, real_answer, say_digits, write

SPOKEN = Clips(None, AT_THE_DOOR).joined(["say", *"47291"])
PLAYED = np.append(SPOKEN, beep())
SECONDS = len(PLAYED) / RATE


def passed(heard):
    """The times at which the steps that get through began."""
    gate, times = Gate(SPOKEN), []
    gate.quiet_at = SECONDS
    heard = heard + hiss(len(heard) / RATE + 1, 3e-4)[: len(heard)]
    for start in range(0, len(heard) - STEP, STEP):
        now = (start + STEP) / RATE
        times += [b.heard_at - 0.1 for b in gate(Block(heard[start : start + STEP], now), now)]
    return times


def quiet(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


@given(st.floats(0, 4.5), st.sampled_from([0.03, 0.3, 4]), st.booleans(), st.integers(0, 99))
def test_listening_begins_at_the_beep_however_late_faint_or_distorted(delay, gain, narrow, seed):
    room = Augmentation().room(np.random.default_rng(seed))
    echo = in_room(np.concatenate([quiet(delay), np.tanh(gain * PLAYED), quiet(3)]), room)
    times = passed(Line()(echo) if narrow else echo)
    assert delay + SECONDS - 0.01 <= times[0] <= delay + SECONDS + 0.9


def test_playback_that_stumbles_or_loses_its_start_is_waited_for():
    stumbling = [quiet(1), PLAYED[RATE // 2 : 2 * RATE], quiet(0.8), PLAYED[2 * RATE :], quiet(2)]
    assert passed(np.concatenate(stumbling))[0] == pytest.approx(SECONDS + 1.35, abs=0.06)


def test_where_echo_is_cancelled_nothing_of_the_answer_is_lost():
    for answer in (
        say_digits("member", "47291"),
        *(real_answer(n, "47291") for n in counters()[:4]),
    ):
        times = passed(np.concatenate([quiet(SECONDS + 0.2), answer]))
        assert times[0] == pytest.approx(SECONDS - 0.05, abs=0.06)
        assert np.allclose(np.diff(times), 0.1) and len(times) >= len(answer) // STEP


def test_a_voice_that_comes_back_after_listening_began_ends_it_before_the_digits_do():
    with pytest.raises(OutputError, match="came back"):
        passed(np.concatenate([quiet(SECONDS + 3), PLAYED[: 2 * RATE]]))


def test_an_earlier_prompt_that_is_still_playing_does_not_pass_for_this_one():
    earlier = np.append(Clips(None, AT_THE_DOOR).joined(["say", *"83056"]), beep())
    with pytest.raises(OutputError, match="came back"):
        passed(np.concatenate([quiet(0.2), earlier, quiet(1.5), PLAYED[: 2 * RATE]]))


def test_a_whistle_cannot_hold_the_door_for_ever():
    with pytest.raises(OutputError, match="goes on"):
        passed(np.tile(beep(), 80))


def test_a_folder_of_clips_may_be_named_and_saved_as_people_do(tmp_path):
    for name in AT_THE_DOOR:
        samples = np.pad(0.1 * read_audio(SHIPPED / f"{name}.opus"), RATE)
        typed = name.replace("not-recognised", "Not Recognized").replace("-", "_")
        write(tmp_path / f"{typed}.WAV", samples, format="WAV", subtype="FLOAT")
    assert np.allclose(Clips(str(tmp_path), AT_THE_DOOR).joined(["say", *"47291"]), SPOKEN, 0, 1e-4)
    (tmp_path / "7.WAV").unlink()
    with pytest.raises(AudioError, match="lacks these clips: 7"):
        Clips(str(tmp_path), AT_THE_DOOR)
