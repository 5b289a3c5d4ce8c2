"""A site in use: its models, the voiceprints made under them, and verifiers."""
