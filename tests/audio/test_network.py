"""Microphones on the network, against a real RTSP server and an HTTP server on loopback."""

import contextlib
import json
import subprocess
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rtverify import RtverifyError
from rtverify.audio.network import NetworkStream
from rtverify.common.addresses import STREAM_SCHEMES, Trust, checked, is_address, shown
from rtverify.errors import AudioError
from tests.intercom import PASSWORD, Device, Doorbell
from tests.needs import need_program
from tests.rig import until
from tests.speech import RATE, pcm

TONE = (0.3 * np.sin(2 * np.pi * 440 * np.arange(12 * RATE) / RATE)).astype(np.float32)


def hear(address, seconds=0.5, trust=None):
    with NetworkStream(address, None, trust or Trust()) as stream:
        samples = stream.record(seconds)
    return samples[-RATE // 4 :], stream


def hear_once_published(address, **options):
    def tried():
        with contextlib.suppress(AudioError):
            return hear(address, **options)

    return until(tried)


def is_the_tone(samples):
    return np.abs(np.fft.rfft(samples)).argmax() == 110 and 0.25 < samples.max() < 0.35


@pytest.mark.parametrize(
    ("codec", "name"), [("alaw", "pcm_alaw"), ("g722", "adpcm_g722"), ("opus", "opus")]
)
def test_rtsp_with_video_beside_the_sound(codec, name):
    with Doorbell(codec) as bell:
        bell.air.play(TONE)
        samples, stream = hear_once_published(bell.url)
    assert is_the_tone(samples) and stream.source == name


def test_rtsps_needs_a_certificate_that_is_trusted_and_rtsp_the_password():
    with Doorbell("aac", tls=True) as bell:
        bell.air.play(TONE)
        own = Trust(ca_file=str(bell.folder / "server.crt"))
        assert is_the_tone(hear_once_published(bell.tls_url, trust=own)[0])
        assert hear(bell.tls_url, trust=Trust(verify_tls=False))
        for address, cause in (
            (bell.tls_url, "ca_file"),
            (bell.url.replace("-w", "-W"), "password"),
        ):
            with pytest.raises(AudioError, match=cause) as error:
                hear(address)
            assert "s3cret" not in str(error.value)


def test_doctor_reports_the_codec_the_bandwidth_and_the_delay(home, run):
    with Doorbell("g711") as bell:
        hear_once_published(bell.url)
        printed = run("doctor", "--json", "--input", bell.url).stdout
    (found,) = (f["message"] for f in json.loads(printed) if f["check"] == "input")
    assert "pcm_mulaw at 8 kHz; bandwidth 4.0 kHz, the telephone band; delay" in found
    assert PASSWORD not in printed


def encoded(options):
    need_program("ffmpeg")
    command = f"ffmpeg -v error -f s16le -ar {RATE} -i - {options} -"
    return subprocess.run(command.split(), input=pcm(TONE).tobytes(), capture_output=True).stdout


def served(data, kind, pace=lambda second: second, pieces=300):
    """`pace` says when each second of `data` is sent."""

    def send(handler):
        handler.send_response(200)
        handler.send_header("Content-Type", kind)
        handler.end_headers()
        began, size = time.monotonic(), len(data) // pieces
        for piece in range(pieces):
            time.sleep(max(0, began + pace(12 * piece / pieces) - time.monotonic()))
            handler.wfile.write(data[piece * size : (piece + 1) * size])

    return Device(on_get=send, password=PASSWORD)


MULAW = "-ar 8000 -f mulaw"


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        (MULAW, "audio/basic"),
        (MULAW, "application/octet-stream"),
        ("-ar 8000 -f alaw", "Audio/G.711A"),
        ("-f g722", "audio/G722"),
        ("-ar 8000 -c:a pcm_mulaw -f wav", "audio/x-wav"),
        ("-f adts", "application/octet-stream"),
        ("-c:a libopus -vbr off -f ogg", "audio/ogg"),
    ],
)
def test_http(options, kind):
    with served(encoded(options), kind) as camera:
        assert is_the_tone(hear(camera.url + "/audio-receive.cgi")[0])


@pytest.mark.parametrize(
    ("pace", "cause"),
    [
        (lambda second: second + 5 * (second > 1.5), "frozen"),
        (lambda second: max(second, 2.4 * (second > 1.5)), "gap"),
        (lambda second: min(second, 1.5), "burst of old audio"),
        (lambda second: 0, "ended"),
    ],
    ids=["stall", "held up", "burst", "a file"],
)
def test_audio_that_is_not_live_is_a_fault(pace, cause):
    with served(encoded(MULAW), "audio/basic", pace) as camera:
        with pytest.raises(AudioError, match=cause) as error:
            hear(camera.url, 5)
        assert PASSWORD not in str(error.value)


def test_what_was_buffered_before_it_connected_is_not_heard():
    data = b"\xff" * 4 * 8000 + encoded(MULAW)[4 * 8000 :]
    with (
        served(data, "audio/basic", lambda second: second - 4) as camera,
        NetworkStream(camera.url, None, Trust()) as stream,
    ):
        assert is_the_tone(stream.record(0.5)[200:4200])


def test_audio_that_was_skipped_is_a_fault():
    skipping = r"-af asetpts=PTS+gte(T\,2)/TB -c:a aac -f flv"
    with (
        served(encoded(skipping), "video/x-flv") as camera,
        pytest.raises(AudioError, match="skip"),
    ):
        hear(camera.url, 5)


@given(
    st.sampled_from(["rtsp://", "RTSP://", "rtsp:/", "rtmp://", ""]),
    st.sampled_from(["admin:{}@cam/door", "cam/flv?password={}", "cam:7441/{}", "admin:{}@cam:x"]),
    st.lists(st.sampled_from([*"@/?#:[% ", "Z", "77"]), max_size=4),
)
def test_no_part_of_a_secret_is_shown_however_an_address_is_typed(scheme, rest, odd):
    address = scheme + rest.format("Z".join(["", *odd, ""]))
    if not is_address(address):
        assert not scheme
        return
    try:
        checked(address, STREAM_SCHEMES)
        told = shown(address)
    except RtverifyError as error:
        told = shown(address) + str(error)
    assert "Z" not in told and "77" not in told
