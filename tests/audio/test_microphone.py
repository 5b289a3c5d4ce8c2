import sys

import numpy as np
import pytest

from rtverify.audio import microphone
from rtverify.errors import AudioError

# A card that offers only 48 kHz stereo, with a 440 Hz tone on the right and nothing on the left.
CARD = """
import os, sys, time, numpy as np
from rtverify.audio.capture import HEADER
for block in range(150):
    tone = 9000 * np.sin(2 * np.pi * 440 * (np.arange(960) + 960 * block) / 48000)
    data = np.column_stack([0 * tone, tone]).astype("<i2").tobytes()
    time.sleep(0.8 if block == 20 and sys.argv[1] == "stutters" else 0.015)
    os.write(1, HEADER.pack(time.monotonic(), 48000, 2, len(data)) + data)
"""


def record(name, monkeypatch, channel=None):
    monkeypatch.setattr(microphone, "_CHILD", (sys.executable, "-c", CARD))
    blocks = []
    with microphone.Microphone(name, channel=channel) as source:
        while sum(map(len, blocks)) < 20_000:
            blocks.append(source.wait())
    return np.concatenate(blocks)[4000:20_000]


def test_any_rate_and_channels_become_16_khz_mono(monkeypatch):
    second = record("steady", monkeypatch)
    assert np.abs(np.fft.rfft(second)).argmax() == 440
    assert second.max() == pytest.approx(9000 / 32768, rel=0.01)


def test_a_named_channel_is_kept_to(monkeypatch):
    assert not record("steady", monkeypatch, channel=1).any()


def test_audio_that_was_held_up_is_a_gap(monkeypatch):
    with pytest.raises(AudioError, match="gap"):
        record("stutters", monkeypatch)
