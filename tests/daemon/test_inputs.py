"""Pipes and files as a door's input."""

import io
import os
import subprocess

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given
from hypothesis import strategies as st

from rtverify.audio.sources.pcm import PcmDecoder
from rtverify.errors import AudioError
from tests.rig import RTVERIFY
from tests.speech import RATE, clip, hiss, pcm


def wav(samples, rate=RATE, subtype="PCM_16", format="WAV"):
    buffer = io.BytesIO()
    soundfile.write(buffer, soxr.resample(samples, RATE, rate), rate, subtype, format=format)
    return buffer.getvalue()


def spoken(voice):
    return np.concatenate([clip(voice), hiss(1)])


def test_a_named_pipe_waits_for_a_late_writer_and_for_each_one_after(home, serve, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    daemon = serve("--input", pipe, "--no-prompt")
    daemon.door(lambda door: door["fault"])
    for data in (pcm(spoken("member")).tobytes() + b"\1", wav(spoken("member"), 48_000)):
        with pipe.open("wb") as writer:
            daemon.claim()
            writer.write(data)
            writer.flush()
            assert daemon.next("decision")["reason"] == "match"
        daemon.door(lambda door: door["fault"] == "the pipe has no writer")

    with pipe.open("wb") as writer:
        daemon.claim()
        writer.write(pcm(clip("member")[: RATE // 2]))
    assert daemon.next("decision")["reason"] == "input_failed"

    pipe.unlink()
    daemon.door(lambda door: "No such file" in (door["fault"] or ""))
    os.mkfifo(pipe)
    with pipe.open("wb", buffering=0) as writer:
        assert daemon.claim()["ok"]
        writer.write(pcm(spoken("member")))
        assert daemon.next("decision")["reason"] == "match"
    assert daemon.process.poll() is None


@pytest.mark.parametrize(
    "options", ["--input nope.wav", "--input ./nope", "--input - --requests ipc:///nowhere/s"]
)
def test_a_daemon_that_cannot_start_says_why_and_exits(home, options):
    command = [*RTVERIFY, "serve", *options.split()]
    done = subprocess.run(command, input=b"", capture_output=True, timeout=100)
    assert done.returncode == 2 and b"No such file" in done.stderr


def test_a_piped_wav_is_heard_as_its_header_says(home, serve):
    (home / "settings.toml").write_text("false_accept = 0.01\n[doors.front]\nchannel = 2\n")
    member, impostor = (np.resize(clip(voice), 5 * RATE) for voice in ("member", "impostor"))
    daemon = serve("--input", "-", "--speaker", "alice", "--no-prompt")
    daemon.process.stdin.write(wav(np.column_stack([impostor, member]), 44_100, "PCM_24"))
    assert [decision["reason"] for decision in daemon.finish()] == ["match"]


def test_another_kind_of_file_in_a_pipe_is_refused_and_not_heard_as_noise(home):
    command = [*RTVERIFY, "serve", "--input", "-"]
    done = subprocess.run(command, input=wav(hiss(1), format="FLAC"), capture_output=True)
    assert done.returncode == 2 and b"PCM WAV, or raw" in done.stderr


@given(
    subtype=st.sampled_from(["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "ULAW", "ALAW"]),
    format=st.sampled_from(["WAV", "WAVEX", "RF64"]),
    cuts=st.lists(st.integers(0, 200), max_size=8),
)
def test_a_wav_stream_gives_its_samples_however_it_is_cut(subtype, format, cuts):
    data, decoder = wav(hiss(0.05, 0.1), subtype=subtype, format=format), PcmDecoder()
    parts = np.split(np.frombuffer(data, np.uint8), sorted(cuts))
    heard = np.concatenate([decoder(part.tobytes()) for part in parts])
    np.testing.assert_allclose(heard, soundfile.read(io.BytesIO(data))[0], atol=1e-6)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (wav(hiss(1), subtype="IMA_ADPCM"), "adpcm"),
        (wav(hiss(1), 4000), "4000 Hz"),
        (b"RIFF\0\0\0\0WAVEdata\0\0\0\0", "damaged"),
        (b"RIFF\0\0\0\0WAVEjunk\xff\xff\xff\xff", "damaged"),
    ],
    ids=["adpcm", "slow", "no format", "endless"],
)
def test_a_wav_stream_that_cannot_be_heard_names_the_cause(data, cause):
    with pytest.raises(AudioError, match=cause):
        PcmDecoder()(data)
