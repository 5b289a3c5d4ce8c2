"""Reading a recording, in any common format, as 16 kHz mono.

FFmpeg decodes it. A file is refused as cut off only if FFmpeg says so, or if it holds less than
the exact length that it declares. Some formats, such as Ogg, can end anywhere and still be whole.
"""

from __future__ import annotations

import io
import itertools
import os
import re
import stat
import struct
import warnings
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Literal, NamedTuple

import numpy as np

from rtverify.audio.channels import Mono
from rtverify.audio.levels import require_numbers
from rtverify.errors import AudioError
from rtverify.numeric.arrays import Floats

# Loading FFmpeg takes time and memory that a daemon with only microphones need not spend.
if TYPE_CHECKING:
    import av
    from av.container import InputContainer

MAX_SECONDS = 3600
MAX_BYTES = 2 << 30

# Containers that hold their own sound. A playlist could lead to other files or to the network.
_CONTAINERS = (
    *("wav", "w64", "aiff", "au", "caf", "nistsphere", "ircam", "voc", "sox"),
    *("flac", "wv", "tta", "ape", "tak", "shn"),
    *("mp3", "aac", "loas", "ac3", "eac3", "dts", "truehd", "mpc", "mpc8", "oma"),
    *("amr", "gsm", "g722", "ilbc", "qcp", "dss"),
    *("ogg", "mov", "matroska", "asf", "avi", "flv", "mpeg", "mpegts", "rm", "nut", "mxf", "dv"),
)
_OPTIONS = {
    "format_whitelist": ",".join(_CONTAINERS),
    "protocol_whitelist": "none",
    # FFmpeg searches a WAV's first packets for a hidden codec, at many times the cost of decoding.
    "max_probe_packets": "1",
    "max_size": "4096",
}
# Those whose header counts their samples. Other lengths that FFmpeg reports are not exact.
_COUNTED = {"aiff", "au", "nistsphere", "flac", "wv", "tta", "ape", "mp3"}
_MP3_PADDING_SECONDS = 0.25  # counted but not decoded: up to three frames at 8 kHz
# A writer that cannot seek declares a size of 0, or of about 2 or 4 GiB. The least is SoX's AIFF.
_UNKNOWN_SIZE = 0x7E000000
_OGG_PAGE = re.compile(rb"OggS\x00(?P<flags>[\x00-\x07])(?P<position>.{8})", re.DOTALL)
_OGG_FIRST_PAGE_FLAG = 2
_BLOCK_SAMPLES = 1 << 17
_CUT_OFF = "it is cut off or damaged: copy or record it again"


class _Block(NamedTuple):
    """Decoded samples, of shape (n, channels)."""

    rate: int
    columns: Floats


class _Reading(NamedTuple):
    """The 16 kHz samples, and `Mono.better_channel` for each stretch of one rate and layout."""

    parts: list[Floats]
    better_channels: list[int | None]


def read_audio(path: str | os.PathLike[str], *, channel: int | None = None) -> Floats:
    """The recording at `path`, as float32 at 16 kHz.

    `channel` is counted from 1. With None, the channel that has the most speech is taken.
    """
    try:
        with _open(Path(path)) as stream:
            return read_stream(stream, channel)
    except OSError as error:
        raise AudioError(f"cannot read {path}: {error.strerror}") from error
    except MemoryError as error:
        raise AudioError(f"cannot read {path}: there is too little memory: split it") from error
    except (AudioError, ValueError) as error:
        raise AudioError(f"cannot read {path}: {error}") from error


def read_stream(stream: BinaryIO, channel: int | None = None) -> Floats:
    """As `read_audio`, from a stream that can seek."""
    parts, better_channels = _read(stream, itertools.repeat(channel))
    if any(better_channels):
        # The first words were missed, or two people each had a channel. Unlike a live stream, a
        # file can be read again.
        parts.clear()
        parts = _read(stream, iter(better_channels)).parts
    return np.concatenate(parts)


def _open(path: Path) -> BinaryIO:
    """The file, or all that a pipe holds, since some formats can be read only by seeking."""
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        raise AudioError("it is a folder, not a recording")
    if stat.S_ISREG(status.st_mode):
        _check_size(status.st_size)
        return path.open("rb")
    copy = io.BytesIO()
    with path.open("rb") as pipe:
        while copy.tell() <= MAX_BYTES and (data := pipe.read(1 << 20)):
            copy.write(data)
    _check_size(copy.tell())
    return copy


def _check_size(size: int) -> None:
    if not size:
        raise AudioError("it is empty")
    if size > MAX_BYTES:
        raise AudioError("it is larger than the limit of 2 GiB")


def _check_length(seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise AudioError(f"it is longer than the limit of {MAX_SECONDS // 60} minutes: split it")


def _read(stream: BinaryIO, channels: Iterator[int | None]) -> _Reading:
    """Convert each stretch of one rate and layout, taking the next of `channels` from it."""
    reading, seconds = _Reading([], []), 0.0
    with closing(_decode(stream)) as blocks:
        stretches = itertools.groupby(blocks, lambda block: (block.rate, block.columns.shape[1]))
        for (rate, channel_count), stretch in stretches:
            mono = Mono(rate, channel_count, next(channels, None))
            for block in stretch:
                seconds += len(block.columns) / rate
                _check_length(seconds)
                reading.parts.append(mono(block.columns))
            reading.parts.append(mono.flush())
            reading.better_channels.append(mono.better_channel)
    if not seconds:
        raise AudioError("it holds no sound")
    return reading


def _decode(stream: BinaryIO, *, is_link: bool = False) -> Generator[_Block, None, None]:
    """The samples of the first sound track, checked at the end for being all there."""
    import av

    av.logging.set_level(av.logging.WARNING)
    av.logging.set_skip_repeated(False)
    # Only a WAV has a `max_size`, and a file's format is not known until it is open.
    warnings.filterwarnings("ignore", ".*max_size", av.error.UnusedOptionWarning)
    with av.logging.Capture() as log:
        stream.seek(0)
        try:
            container = av.open(stream, "r", container_options=_OPTIONS)
        except (av.FFmpegError, OSError) as error:
            raise AudioError("it is cut off, or is not sound in a known format") from error
        with container:
            if container.format.name == "ogg" and not is_link:
                for link in _ogg_links(stream):
                    yield from _decode(link, is_link=True)
                return
            track = _sound_track(container)
            is_estimate = any("Estimating duration" in text for _, _, text in log)
            least_seconds = 0.0 if is_estimate else _declared_seconds(container, track)
            _check_length(least_seconds)
            seconds = 0.0
            try:
                for block in _blocks(_frames(container, track)):
                    seconds += len(block.columns) / block.rate
                    yield block
            except av.FFmpegError as error:
                raise AudioError(_CUT_OFF) from error
            if (
                seconds < least_seconds - 1e-6
                or any("File ended prematurely" in text for _, _, text in log)
                or (container.format.name == "wav" and _lacks_wav_data(stream))
                or (container.format.name.startswith("mov") and _lacks_mp4_data(stream))
            ):
                raise AudioError(_CUT_OFF)


def _ogg_links(stream: BinaryIO) -> Iterator[BinaryIO]:
    """Each of the recordings that are chained in an Ogg file, as pausing leaves it (RFC 3533).

    FFmpeg by itself stops at a link whose rate, channels or codec differ from the last one's.
    """
    stream.seek(0)
    data = stream.read()
    start, has_sound = 0, False
    for page in _OGG_PAGE.finditer(data):
        if has_sound and page["flags"][0] & _OGG_FIRST_PAGE_FLAG:
            yield io.BytesIO(data[start : page.start()])
            start, has_sound = page.start(), False
        # The pages of a link's headers are at position 0, or at -1 if they end no packet.
        has_sound |= int.from_bytes(page["position"], "little", signed=True) > 0
    if has_sound or not start:
        yield io.BytesIO(data[start:])


def _sound_track(container: InputContainer) -> av.AudioStream:
    if not container.streams.audio:
        raise AudioError("it holds no sound")
    for track in container.streams.audio:
        if track.codec_context:
            return track
    raise AudioError("its sound is in an unknown codec: save it as WAV or FLAC")


def _declared_seconds(container: InputContainer, track: av.AudioStream) -> float:
    """The least that a whole file can hold, by its header's count of samples. 0 if it has none."""
    if container.format.name not in _COUNTED or not track.duration or not track.time_base:
        return 0.0
    seconds = float(track.duration * track.time_base)
    if seconds * (track.codec_context.bit_rate or 0) / 8 >= _UNKNOWN_SIZE:
        return 0.0
    return seconds - _MP3_PADDING_SECONDS if container.format.name == "mp3" else seconds


def _lacks_wav_data(stream: BinaryIO) -> bool:
    """Whether a WAV's data is less than it declares, which FFmpeg passes over in silence."""
    file_size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    order: Literal["big", "little"] = "big" if stream.read(12).startswith(b"RIFX") else "little"
    rf64_size = None
    while len(header := stream.read(8)) == 8:
        name, size, start = header[:4], int.from_bytes(header[4:], order), stream.tell()
        if name == b"ds64":
            rf64_size = int.from_bytes(stream.read(16)[8:], order)
        elif name == b"data":
            # Some writers count the byte that pads an odd size, but do not write it.
            return file_size - start + 1 < (rf64_size or size) < _UNKNOWN_SIZE
        stream.seek(start + size + size % 2)
    return False


def _lacks_mp4_data(stream: BinaryIO) -> bool:
    """Whether an MP4's data is less than it declares, which FFmpeg misses if no packet is split."""
    file_size, start = stream.seek(0, os.SEEK_END), 0
    while start + 16 <= file_size:
        stream.seek(start)
        size, name, large_size = struct.unpack(">I4sQ", stream.read(16))
        if not (size := large_size if size == 1 else size):  # the box runs to the file's end
            return False
        start += size
        if name == b"mdat" and start > file_size:
            return True
    return False


def _frames(container: InputContainer, track: av.AudioStream) -> Iterator[av.AudioFrame]:
    """Decode a track. As in the ffmpeg command, a packet that cannot be decoded is left out."""
    import av

    decoder, ends_badly = track.codec_context, False
    for packet in container.demux(track):
        if not packet.size:  # it would tell the decoder that the track has ended
            continue
        ends_badly = packet.is_corrupt
        try:
            yield from decoder.decode(packet)
        except av.FFmpegError:
            ends_badly = True
    yield from decoder.decode(None)
    if ends_badly and not _may_end_badly(container, track):
        raise AudioError(_CUT_OFF)


def _may_end_badly(container: InputContainer, track: av.AudioStream) -> bool:
    """Whether even a whole file's last packet may be short, or be refused by the decoder."""
    return (
        container.format.name == "wav"  # short, if the header gives no size
        or (container.format.name == "caf" and not track.frames)  # likewise
        or container.format.name in ("mp3", "ac3", "eac3", "dts")  # a tag
        or track.codec_context.name.startswith("amr")  # a pause, which FFmpeg cannot decode
    )


def _blocks(frames: Iterable[av.AudioFrame]) -> Iterator[_Block]:
    """Join frames into long blocks, since converting each by itself costs more than decoding it."""
    import av

    for _, alike in itertools.groupby(
        frames, lambda frame: (frame.sample_rate, frame.format.name, frame.layout.name)
    ):
        queue = av.AudioFifo()
        for frame in alike:
            frame.pts = None  # or the queue refuses a recording with a dropout
            queue.write(frame)
            if queue.samples >= _BLOCK_SAMPLES and (joined := queue.read()):
                yield _as_block(joined)
        if joined := queue.read():
            yield _as_block(joined)


def _as_block(frame: av.AudioFrame) -> _Block:
    import av

    # Interleaved first, since before 18.1.1 PyAV crashes in making an array of eight planes.
    (packed,) = av.AudioResampler(format=frame.format.packed).resample(frame)
    samples = packed.to_ndarray().reshape(frame.samples, -1)
    if samples.dtype.kind == "f":
        require_numbers(samples)
        return _Block(frame.sample_rate, samples.astype(np.float32, copy=False))
    full_scale = 2.0 ** (frame.format.bits - 1)
    columns = samples.astype(np.float32)
    if samples.dtype.kind == "u":
        columns -= full_scale
    columns /= full_scale
    return _Block(frame.sample_rate, columns)
