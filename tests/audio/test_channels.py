import numpy as np
import pytest
import soxr

from rtverify.audio.channels import Mono
from rtverify.errors import AudioError
from tests.speech import RATE, clip, hiss


def convert(*channels, rate=RATE, channel=None, size=1000):
    columns = np.column_stack(channels).astype(np.float32)
    mono = Mono(rate, len(channels), channel)
    parts = [mono(columns[at : at + size]) for at in range(0, len(columns), size)]
    return np.concatenate([*parts, mono(columns[:0]), mono.flush()])


def visit():
    """A quiet room, some speech, and the room again for long enough to forget it."""
    speech = np.concatenate([np.zeros(2 * RATE), clip("member"), np.zeros(20 * RATE)])
    return (speech + hiss(40, 5e-4)[: len(speech)]).astype(np.float32)


def clock(count):
    return np.arange(count) / RATE


NOISES = {
    "hiss": lambda count: hiss(40, 0.3, seed=1)[:count],
    "hum": lambda count: 0.5 * np.sin(2 * np.pi * 50 * clock(count)),
    "buzz": lambda count: 0.5 * (60 * clock(count) % 1),
    "rumble": lambda count: np.cumsum(hiss(40, 0.005, seed=1)[:count]),
    "dead": np.zeros,
    "offset": lambda count: np.full(count, 0.2),
}


def test_one_channel_at_16_khz_passes_through_at_once():
    samples = hiss(0.013)
    assert np.array_equal(Mono(RATE, 1)(samples[:, None]), samples)


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("noise", NOISES)
def test_steady_noise_never_wins_before_during_or_after_speech(noise, side):
    speech = visit()
    channels = [NOISES[noise](len(speech))]
    channels.insert(side, speech)
    assert np.array_equal(convert(*channels), speech)


def test_hiss_does_not_win_when_a_device_begins_with_digital_silence():
    speech, silence = visit(), np.zeros(RATE)
    noise = NOISES["hiss"](len(speech))
    heard = convert(np.concatenate([silence, noise]), np.concatenate([silence, speech]))
    assert np.array_equal(heard[RATE:], speech)


def test_a_click_or_hiss_that_is_switched_on_does_not_take_over_after_speech():
    speech = visit()
    other = hiss(40, 1e-4, seed=1)[: len(speech)]
    other[-10 * RATE] = 1
    other[-3 * RATE :] = hiss(3, 0.3)
    assert np.array_equal(convert(other, speech)[3 * RATE :], speech[3 * RATE :])


def test_speech_is_found_at_once_on_a_channel_that_did_not_seem_the_likelier():
    speech = visit()
    speech += hiss(40, 0.01, seed=2)[: len(speech)]
    onset = np.argmax(np.abs(speech) > 0.1) + RATE // 25
    heard = convert(hiss(40, 5e-4, seed=1)[: len(speech)], speech)
    assert np.array_equal(heard[onset:], speech[onset:])


def test_it_follows_the_speech_to_another_channel():
    first, second = visit(), np.roll(visit(), 15 * RATE)
    heard = convert(first, second)
    assert np.array_equal(heard[: 15 * RATE], first[: 15 * RATE])
    assert np.array_equal(heard[18 * RATE :], second[18 * RATE :])


@pytest.mark.parametrize("gain", [1, -1, 0.7])
def test_it_does_not_flap_between_channels_that_are_as_good(gain):
    speech = visit()
    other = gain * (speech + hiss(40, 3e-4, seed=1)[: len(speech)])
    assert np.array_equal(convert(speech, other), speech)


@pytest.mark.parametrize("rate", [8000, 11_025, RATE, 44_100, 192_000])
def test_the_result_does_not_depend_on_how_the_stream_is_cut_up(rate):
    speech = soxr.resample(clip("member")[: 2 * RATE], RATE, rate)
    channels = np.roll(speech, rate // 2), 0 * speech, speech
    whole = convert(*channels, rate=rate, size=len(speech))
    assert len(whole) == 2 * RATE
    for size in (97, 4096):
        assert np.array_equal(convert(*channels, rate=rate, size=size), whole)


def test_a_named_channel_is_used_whatever_the_others_hold():
    speech = visit()
    noise = NOISES["hiss"](len(speech))
    assert np.array_equal(convert(speech, noise, channel=2), noise)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((RATE, 2, 3), "no channel 3"),
        ((RATE, 2, 0), "no channel 0"),
        ((RATE, 9), "9 channels"),
        ((RATE, 0), "0 channels"),
        ((4000, 1), "4000 Hz"),
        ((384_000, 1), "384000 Hz"),
    ],
)
def test_what_is_outside_the_limits_is_refused_with_its_cause(arguments, cause):
    with pytest.raises(AudioError, match=cause):
        Mono(*arguments)
