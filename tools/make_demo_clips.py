#!/usr/bin/env python3
"""Synthesise the clips in rtverify/data/demo. Needs piper-tts, huggingface_hub, soundfile and soxr.

The voices are Piper's ljspeech, john and cori, which were trained on public-domain recordings.
Piper draws its own random numbers, so each run gives other takes.
"""

import os
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before Piper loads onnxruntime

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

OUT = Path(__file__).parents[1] / "rtverify" / "data" / "demo"
RATE = 16_000
VOICES = {
    "member": "en/en_US/ljspeech/medium/en_US-ljspeech-medium",
    "impostor": "en/en_GB/cori/high/en_GB-cori-high",
    "guest": "en/en_US/john/medium/en_US-john-medium",
}
WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
ENROLMENT = (
    "The kettle had just boiled when a van drew up outside the garden gate. "
    "We usually walk along the river on Sundays, unless the path is flooded. "
    "Five or six yellow boats were tied to the jetty, and nobody was watching them. "
    "She thought that the journey would take about three hours by the mountain road."
)
ATTEMPT = (
    "Good evening, it is only me, back from the market. Would you open the door for me, please?"
)


def load(voice):
    model, _ = (
        hf_hub_download("rhasspy/piper-voices", VOICES[voice] + end)
        for end in (".onnx", ".onnx.json")
    )
    return PiperVoice.load(model)


def speak(voice, text, pace=1.0):
    chunks = list(voice.synthesize(text, SynthesisConfig(length_scale=pace)))
    pause = np.zeros(chunks[0].sample_rate // 8, np.float32)
    audio = np.concatenate([part for c in chunks for part in (pause, c.audio_float_array, pause)])
    return 0.5 * soxr.resample(audio, chunks[0].sample_rate, RATE)


def write(path, audio):
    (OUT / path).parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(OUT / path, audio, RATE, format="OGG", subtype="OPUS", compression_level=0.9)


def main():
    for name in VOICES:
        voice = load(name)
        write(f"{name}/enrol.opus", speak(voice, ENROLMENT))
        write(f"{name}/attempt.opus", speak(voice, ATTEMPT))
        if name == "guest":
            continue
        for digit, word in enumerate(WORDS):
            write(f"{name}/said/{digit}.opus", speak(voice, f"{word}."))
            if name == "member":
                for take, (end, pace) in enumerate(((".", 1.0), (",", 0.9), (".", 1.1))):
                    write(f"{name}/digits/{digit}/{take}.opus", speak(voice, word + end, pace))


if __name__ == "__main__":
    main()
