import io
import os
import subprocess
import threading
import tracemalloc

import av
import numpy as np
import pytest
import soundfile
import soxr

from rtverify import Clip, Reason, Site, enroll, read_audio
from rtverify.audio import files
from rtverify.audio.folders import recordings_in
from rtverify.errors import AudioError
from rtverify.store.settings import Settings
from rtverify.verify.model import Band
from tests.needs import need_program
from tests.speech import RATE, clip, hiss, pcm, write


@pytest.fixture(scope="module")
def talkers(tmp_path_factory):
    with Site(
        tmp_path_factory.mktemp("talkers"), create=True, settings=Settings(false_accept=0.01)
    ) as site:
        for voice in ("member", "guest"):
            enroll(site, voice, [Clip(clip(voice, "enrol"))])
        yield site


def sndfile(samples, rate=RATE, format="WAV", subtype=None):
    buffer = io.BytesIO()
    soundfile.write(buffer, soxr.resample(samples, RATE, rate), rate, subtype, format=format)
    return buffer.getvalue()


def ffmpeg(samples, format, codec, **options):
    buffer = io.BytesIO()
    with av.open(buffer, "w", format, options=options) as container:
        stream = container.add_stream(codec, 48_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(
            soxr.resample(samples, RATE, 48_000)[None], "flt", "mono"
        )
        frame.sample_rate, frame.pts = 48_000, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return buffer.getvalue()


def sized(samples, size):
    data = sndfile(samples)
    return data[:4] + size + data[8:40] + size + data[44:]


def unfinished(ogg):
    """As a phone's voice note ends: with no flag on its last page."""
    start = ogg.rindex(b"OggS")
    page = bytearray(ogg[start:])
    page[5], page[22:26] = 0, bytes(4)
    checksum = 0
    for bit in np.unpackbits(np.frombuffer(page, np.uint8)).tolist():
        checksum = (checksum << 1 & 0xFFFFFFFF) ^ (0x04C11DB7 if checksum >> 31 != bit else 0)
    page[22:26] = checksum.to_bytes(4, "little")
    return ogg[:start] + page


def opus(samples):
    return ffmpeg(samples, "ogg", "libopus")


def command(samples, options, target="-"):
    """What the ffmpeg command writes, to a file or down a pipe."""
    need_program("ffmpeg")
    arguments = f"ffmpeg -v error -y -f f32le -ar {RATE} -i - {options}".split()
    done = subprocess.run(
        [*arguments, target], input=samples.tobytes(), capture_output=True, check=True
    )
    return done.stdout if target == "-" else target.read_bytes()


def length_by_command(path):
    arguments = f"-vn -ac 1 -ar {RATE} -f u8 -".split()
    done = subprocess.run(["ffmpeg", "-nostdin", "-i", path, *arguments], capture_output=True)
    return len(done.stdout)


def read(folder, data, name="x", **options):
    (folder / name).write_bytes(data)
    return read_audio(folder / name, **options)


# These declare their length, or their decoder can tell that it is not all there.
FORMATS = {
    **{
        f"{kind}.wav": lambda s, k=kind: sndfile(s, subtype=k)
        for kind in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW")
    },
    "a.flac": lambda s: sndfile(s, format="FLAC"),
    "a.aiff": lambda s: sndfile(s, format="AIFF"),
    **{
        f"a.{kind.lower()}": lambda s, k=kind: sndfile(s, format=k)
        for kind in ("RF64", "W64", "AU", "NIST", "CAF")
    },
    "a.mp3": lambda s: sndfile(s, 44_100, "MP3"),
    "recorder.aac": lambda s: ffmpeg(s, "adts", "aac"),
    "phone.m4a": lambda s: ffmpeg(s, "ipod", "aac"),
    "browser.webm": lambda s: ffmpeg(s, "webm", "libopus", live="1"),
}
HABITS = {
    "a.ogg": lambda s: sndfile(s, format="OGG"),
    "a.opus": lambda s: sndfile(s, 48_000, "OGG", "OPUS"),
    "no-length.mp3": lambda s: ffmpeg(s, "mp3", "libmp3lame", write_xing="0"),
    "voice-note.opus": lambda s: unfinished(opus(s)),
    "paused.opus": lambda s: opus(s[: RATE // 4]) + opus(s[RATE // 4 :]),
    "variable-rate.mp3": lambda s: command(s, "-ar 44100 -q:a 2 -f mp3"),
    "piped.flac": lambda s: command(s, "-f flac"),
    "flac.oga": lambda s: command(s, "-f oga"),
    "intercom.wav": lambda s: command(s, "-c:a g722 -f wav"),
    "hiss-on-left.wav": lambda s: sndfile(np.column_stack([hiss(9, 0.25)[: len(s)], s])),
    **{f"{rate}.wav": lambda s, r=rate: sndfile(s, r) for rate in (22_050, 44_100, 96_000)},
    "stereo.wav": lambda s: sndfile(np.column_stack([s, s])),
    "left-dead.wav": lambda s: sndfile(np.column_stack([0 * s + 0.2, s])),
    "inverted.wav": lambda s: sndfile(np.column_stack([s, -s])),
    "quiet.wav": lambda s: sndfile(s / 100),
    "offset.wav": lambda s: sndfile(s + 0.3),
    "late.wav": lambda s: sndfile(np.concatenate([0 * hiss(40), s])),
    "late-in-hiss.wav": lambda s: sndfile(np.concatenate([hiss(40, 1e-3), s])),
    "size-0.wav": lambda s: sized(s, bytes(4)),
    "piped.wav": lambda s: sized(s, b"\xff" * 4),
    "LOUD.WAV": sndfile,
    "really-m4a.wav": FORMATS["phone.m4a"],
    "really-wav.mp3": sndfile,
}


@pytest.mark.parametrize(("name", "encode"), (FORMATS | HABITS).items(), ids=FORMATS | HABITS)
def test_a_file_as_people_bring_it_gets_the_clean_files_decision(talkers, tmp_path, name, encode):
    for voice, reason in (("member", Reason.MATCH), ("impostor", Reason.WRONG_VOICE)):
        (tmp_path / name).write_bytes(encode(clip(voice)))
        assert talkers.verify("member", read_audio(tmp_path / name)).reason == reason


@pytest.mark.parametrize("share", [0.31, 0.62, 0.93])
@pytest.mark.parametrize("name", FORMATS)
def test_a_cut_off_file_is_refused(tmp_path, name, share):
    data = FORMATS[name](clip("member"))
    (tmp_path / name).write_bytes(data[: int(share * len(data))])
    with pytest.raises(AudioError, match=f"{name}.*cut off"):
        read_audio(tmp_path / name)


@pytest.mark.parametrize("format", ["WAV", "RF64", "AIFF", "AU", "NIST"])
@pytest.mark.parametrize("missing", [2, 4096])
def test_a_file_that_lacks_one_sample_or_one_whole_packet_is_refused(tmp_path, format, missing):
    with pytest.raises(AudioError, match="cut off"):
        read(tmp_path, sndfile(hiss(1.024), format=format)[:-missing])


def test_an_m4a_whose_index_comes_first_is_refused_when_cut_off(tmp_path):
    data = command(clip("member"), "-movflags faststart", tmp_path / "whole.m4a")
    with av.open(tmp_path / "whole.m4a") as container:
        boundary = list(container.demux())[-5].pos
    for end in (boundary, boundary + 20):
        with pytest.raises(AudioError, match="cut off"):
            read(tmp_path, data[:end])


VIDEO = "-f lavfi -i testsrc=size=64x48:duration=3"
RECIPES = {
    **{f"{codec}.wav": f"-c:a {codec}" for codec in ("adpcm_ms", "adpcm_ima_wav", "libmp3lame")},
    **dict.fromkeys(("a.wma", "a.wv", "a.tta", "a.mp2", "a.mka", "a.voc", "a.ts", "a.g722"), ""),
    "a.ac3": "-ar 48000",
    "alac.caf": "-c:a alac",
    "ima.aiff": "-c:a adpcm_ima_qt",
    "8k.mp3": "-ar 8000",
    "surround.m4a": "-ac 8",
    "surround.opus": "-ac 6",
    "dropout.m4a": "-af aselect=lt(t\\,0.5)+gt(t\\,1)",
    "fragments.mp4": "-movflags empty_moov -frag_duration 500000",
    **{f"video.{kind}": f"{VIDEO} -ar 44100" for kind in ("mp4", "avi", "flv", "mpg", "wmv")},
}


@pytest.mark.parametrize("name", RECIPES)
def test_a_whole_file_is_as_long_as_the_ffmpeg_command_finds_it(tmp_path, name):
    path = tmp_path / name
    command(clip("member")[: 2 * RATE], RECIPES[name], path)
    # Releases of FFmpeg differ in whether they trim the padding of a codec's last frame.
    assert len(read_audio(path)) == pytest.approx(length_by_command(path), abs=1024)


@pytest.mark.parametrize("format", ["wav", "au", "caf", "flac", "mp3", "adts"])
def test_a_file_that_came_down_a_pipe_or_has_a_tag_at_its_end_is_whole(tmp_path, format):
    data = command(clip("member")[: 2 * RATE], f"-f {format}")
    for tag in (b"", b"TAG" + bytes(125)):
        assert len(read(tmp_path, data + tag)) / RATE == pytest.approx(2.05, abs=0.1)


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF])
def test_a_wav_whose_writer_could_not_know_its_size_is_whole(tmp_path, size):
    assert len(read(tmp_path, sized(hiss(1), size.to_bytes(4, "little")))) == RATE


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("-f opus", "-f opus"),
        ("-f opus", "-ac 2 -f opus"),
        ("-f ogg", "-ar 44100 -f ogg"),
        ("-f ogg", "-f opus"),
        ("-f oga", "-ar 48000 -ac 2 -f oga"),
        ("-f adts", "-ar 48000 -ac 2 -f adts"),
        ("-f mp3", "-ar 44100 -ac 2 -f mp3"),
    ],
)
def test_all_of_a_recording_is_read_though_its_form_changes_midway(tmp_path, first, second):
    speech = clip("member")[: 2 * RATE]
    samples = read(tmp_path, command(speech, first) + command(speech, second))
    assert len(samples) / RATE == pytest.approx(4.1, abs=0.15)


def test_a_recording_that_was_stopped_as_soon_as_it_was_resumed_is_whole(tmp_path):
    data = opus(hiss(1))
    headers = b"OggS".join(data.split(b"OggS")[:3])
    assert np.array_equal(read(tmp_path, data + headers), read(tmp_path, data))


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"])
def test_uncompressed_samples_are_read_exactly(tmp_path, subtype):
    path = write(tmp_path / "a.wav", hiss(5, 0.3), subtype=subtype)
    samples = read_audio(path)
    assert samples.dtype == np.float32
    assert np.array_equal(samples, soundfile.read(path, dtype="float32")[0])


def test_a_recording_can_be_read_from_a_pipe(tmp_path):
    pipe, data = tmp_path / "pipe", FORMATS["phone.m4a"](clip("member"))
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_bytes, args=[data], daemon=True).start()
    assert np.array_equal(read_audio(pipe), read(tmp_path, data))


def test_all_of_a_file_comes_from_the_channel_with_the_most_speech(tmp_path):
    """In a recorded call each person has a channel, and a voiceprint must not mix them."""
    member = np.concatenate([hiss(2), clip("member", "enrol")])
    caller = np.zeros_like(member)
    caller[: 2 * RATE] = clip("guest")[: 2 * RATE]
    path = write(tmp_path / "call.wav", np.column_stack([caller, member]), subtype="FLOAT")
    assert np.array_equal(read_audio(path), member)
    assert np.array_equal(read_audio(path, channel=1), caller)
    with pytest.raises(AudioError, match=r"call\.wav.*no channel 3"):
        read_audio(path, channel=3)


def test_only_one_of_many_channels_is_kept_in_memory(tmp_path):
    columns = np.zeros((120 * RATE, 8), np.int16)
    columns[:, 5] = np.resize(pcm(clip("member")), len(columns))
    path = write(tmp_path / "array.flac", columns)
    tracemalloc.start()
    try:
        samples = read_audio(path)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 5 * samples.nbytes


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.aac\n#EXT-X-ENDLIST\n"),
        ("a.ffconcat", "ffconcat version 1.0\nfile other.aac\n"),
    ],
    ids=["hls", "concat"],
)
def test_a_playlist_does_not_lead_to_other_files(tmp_path, name, text):
    (tmp_path / "other.aac").write_bytes(FORMATS["recorder.aac"](hiss(1)))
    with pytest.raises(AudioError, match="not sound"):
        read(tmp_path, text.encode(), name)


def test_a_file_at_8_khz_is_heard_in_the_telephone_band(shared_site, tmp_path):
    (tmp_path / "8k.wav").write_bytes(sndfile(clip("impostor"), 8000))
    verifier = shared_site.verifier("alice")
    assert verifier.finish(read_audio(tmp_path / "8k.wav")).reason == Reason.WRONG_VOICE
    assert verifier.band is Band.TELEPHONE


def test_a_recording_over_the_limit_is_refused(tmp_path):
    write(tmp_path / "long.flac", np.zeros(8000 * (files.MAX_SECONDS + 1), np.int16), 8000)
    with pytest.raises(AudioError, match="limit of 60 minutes"):
        read_audio(tmp_path / "long.flac")


def test_only_recordings_are_found_in_a_folder(tmp_path):
    for name in (".DS_Store", "._a.wav", "a.WAV", "a.txt", "a.jpg", "in/b.m4a", "__MACOSX/c.wav"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "in/loop").symlink_to(tmp_path)
    assert list(recordings_in(tmp_path)) == [tmp_path / "a.WAV", tmp_path / "in/b.m4a"]


def test_a_title_that_is_not_utf_8_does_not_matter(tmp_path):
    with soundfile.SoundFile(tmp_path / "a.wav", "w", RATE, 1) as file:
        file.title = "Zoe's take"
        file.write(clip("member"))
    plain = (tmp_path / "a.wav").read_bytes()
    (tmp_path / "b.wav").write_bytes(plain.replace(b"Zoe's", "Zoë's".encode("latin-1")))
    assert b"Zoe's" in plain
    assert np.array_equal(read_audio(tmp_path / "b.wav"), read_audio(tmp_path / "a.wav"))
