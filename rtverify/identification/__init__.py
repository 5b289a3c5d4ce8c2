"""Which member is speaking, with no claim."""
