"""From recordings, or from a guided session at an input, to a stored voiceprint."""
