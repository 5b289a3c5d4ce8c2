"""Names, text files, atomic writes and worker processes. Loads nothing numerical."""
