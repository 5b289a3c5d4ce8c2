"""`doctor`'s checks of what a door hears and says."""

import asyncio
from collections.abc import Iterator
from contextlib import aclosing
from pathlib import Path

import numpy as np

from rtverify.apps.finding import Finding
from rtverify.audio import RATE, alsa, devices
from rtverify.audio.files import read_audio
from rtverify.audio.levels import CLIPPED_SHARE, clipped_share, level_db
from rtverify.audio.microphone import Microphone, microphone_names
from rtverify.audio.network import NetworkStream
from rtverify.audio.sources import Gap
from rtverify.audio.sources.opening import (
    STANDARD_INPUT,
    held,
    is_microphone,
    is_stream,
    open_source,
)
from rtverify.audio.steps import STEP, whole_steps
from rtverify.errors import AudioError, RtverifyError
from rtverify.identification.search import identify
from rtverify.numeric.arrays import Floats
from rtverify.site.site import Site
from rtverify.store.door_settings import DoorSettings
from rtverify.talkback.announcer import Announcer, asking
from rtverify.talkback.clips import Clips
from rtverify.verify.challenge import DIGITS, new_prompt

LISTEN_SECONDS = 2
SILENT_DB, FAINT_DB, NOISY_DB = -119, -80, -38
BAND_STEP_HZ = 200
BAND_EDGE_DB = 40.0
"""A room's noise falls gently with pitch, and a filter's edge by more than this."""

TELEPHONE_HZ = 4400


def card_names(inputs: list[str]) -> Iterator[Finding]:
    """List the cards by names that last, and warn of each input whose name may not."""
    pcms = alsa.capture_pcms()
    for pcm in pcms:
        yield Finding("ok", "card", f'input = "{devices.stable_name(pcm, pcms)}" is {pcm.label}')
    for name in inputs:
        if warning := devices.instability(name, pcms):
            yield Finding("warning", "input", warning)


def examine_input(source: str, channel: int | None) -> Finding:
    try:
        if source == STANDARD_INPUT or Path(source).is_fifo():
            return Finding("ok", "input", f"{source} is a pipe, which only the daemon reads")
        if not is_microphone(source):
            return _judge(source, read_audio(source, channel=channel))
        with Microphone(source, channel=channel) as microphone:
            finding = _judge(source, microphone.record(LISTEN_SECONDS))
        finding.message += f" (microphones: {', '.join(microphone_names())})"
    except AudioError as error:
        return Finding(
            "fault",
            "input",
            f"{error}. Check the cable, that you are in the audio group, and input in the settings",
        )
    return finding


def examine_stream(door: DoorSettings, *, is_free: bool) -> Finding:
    """Unless it `is_free`, the daemon has it open too, and says whether it works."""
    try:
        with NetworkStream(door.input, door.channel, door.trust) as stream:
            samples = stream.record(LISTEN_SECONDS)
    except RtverifyError as error:
        return Finding("fault" if is_free else "warning", "input", str(error))
    finding, hertz = (
        _judge(stream.name, samples),
        min(_bandwidth_hz(samples), stream.rate / 2),
    )
    band = "the telephone band" if hertz <= TELEPHONE_HZ else "wide band"
    finding.message += (
        f" (codec {stream.source or 'pcm'} at {stream.rate / 1000:g} kHz;"
        f" bandwidth {hertz / 1000:.1f} kHz,"
        f" {band}; delay in buffers up to {1000 * stream.bunch_seconds:.0f} ms, beyond the"
        " device's own)"
    )
    return finding


def examine_output(door: DoorSettings, *, is_free: bool) -> Finding:
    """If the door `is_free`, it says a prompt, and listens for that."""
    try:
        announcer = Announcer.of(door)
        assert announcer, "the door has an output"
        if not is_free:
            return Finding(
                "ok", "output", "its clips can be read. Stop the daemon to hear it tried"
            )
        if not (is_stream(door.input) or is_microphone(door.input)):
            asyncio.run(_say(announcer))
            return Finding("ok", "output", "it took a saying, which you should have heard")
        asyncio.run(_ask(announcer, door))
    except RtverifyError as error:
        return Finding("fault", "output", str(error))
    if announcer.echo_seconds is None:
        return Finding(
            "ok",
            "output",
            "it took a prompt, which did not come back. If you heard it, the device cancels echo",
        )
    return Finding("ok", "output", round_trip(announcer.echo_seconds))


def round_trip(seconds: float) -> str:
    return f"The door hears its own beep with a delay of {seconds:.1f} s"


def examine_voice(site: Site, folder: str) -> Iterator[Finding]:
    """Clips in a member's voice would give every passer-by the makings of an answer."""
    if name := identify(site, Clips(folder, DIGITS).joined(DIGITS)).speaker:
        yield Finding(
            "fault",
            "clips",
            f"the digits in {folder} sound like {name}: use nobody who is enrolled",
        )


async def _say(announcer: Announcer) -> None:
    await announcer.tell("please-wait")
    if announcer.fault:
        raise AudioError(announcer.fault)


async def _ask(announcer: Announcer, door: DoorSettings) -> None:
    source = open_source(door.input, door.channel, door.trust)
    async with (
        held(source),
        aclosing(announcer.ask(asking(new_prompt()), source.listen())) as heard,
    ):
        if isinstance(first := await anext(heard), Gap):
            raise AudioError(first.cause)


def _bandwidth_hz(samples: Floats) -> float:
    """Where the spectrum ends, whatever rate it came at."""
    steps = whole_steps(samples).reshape(-1, STEP)
    power = (np.abs(np.fft.rfft(steps * np.hanning(STEP))[:, :-1]) ** 2).mean(axis=0)
    levels_db = 10 * np.log10(power.reshape(RATE // 2 // BAND_STEP_HZ, -1).mean(axis=1) + 1e-20)
    middle_db = np.median(levels_db[1000 // BAND_STEP_HZ : 3000 // BAND_STEP_HZ])
    return float(BAND_STEP_HZ * (np.flatnonzero(levels_db > middle_db - BAND_EDGE_DB)[-1] + 1))


def _judge(name: str, samples: Floats) -> Finding:
    levels = [level_db(part) for part in np.array_split(samples, max(1, len(samples) * 10 // RATE))]
    noise, peak = float(np.quantile(levels, 0.1)), max(levels)
    figures = f"{name}: noise {noise:.0f} dBFS, peak {peak:.0f} dBFS"
    if peak < SILENT_DB:
        return Finding(
            "fault", "input", f"{name} gives only digital silence: unmute it in alsamixer"
        )
    if clipped_share(samples) > CLIPPED_SHARE:
        return Finding("fault", "input", f"{figures}. It clips: turn its gain down")
    if peak < FAINT_DB:
        return Finding("warning", "input", f"{figures}. It is very faint: turn its gain up")
    if noise > NOISY_DB:
        return Finding(
            "warning",
            "input",
            f"{figures}. It is noisy: move it from the noise, or turn its gain down",
        )
    return Finding("ok", "input", figures)
