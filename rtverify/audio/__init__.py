"""Sound on its way in: files, microphones and pipes, as 16 kHz mono."""

RATE = 16_000
"""Samples a second, everywhere past the input."""

FRAME_RATE = 100
"""Feature frames a second."""
