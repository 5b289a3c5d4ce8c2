"""The web pages, for members, operators and kiosks. They run in a process of their own."""
