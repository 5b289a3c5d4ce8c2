#!/usr/bin/env python3
"""Synthesise the clips in rtverify/data/clips. It needs what make_demo_clips.py does."""

from make_demo_clips import OUT, WORDS, load, speak, write

SAYINGS = {
    **{str(digit): f"{word.title()}." for digit, word in enumerate(WORDS)},
    "say": "Please repeat.",
    "speak": "Please speak after the tone.",
    "again": "Again.",
    "welcome": "Welcome!",
    "not-recognised": "Not recognised.",
    "please-wait": "Please wait.",
    "talk": "After the tone, please talk about anything, until I say thank you.",
    "enough": "Thank you.",
    "digits": "Now repeat each digit after the tone.",
    "enrolled": "Thank you. You are enrolled.",
    "not-enrolled": "Sorry, you could not be enrolled.",
}

if __name__ == "__main__":
    voice = load("guest")
    for name, text in SAYINGS.items():
        write(OUT.parent / "clips" / f"{name}.opus", speak(voice, text, pace=1.1))
