"""Faults that a user can put right. Each message names the cause and, where it can, the cure."""

import importlib.util


class RtverifyError(Exception):
    """The base of every error that rtverify raises on purpose."""


class AudioError(RtverifyError):
    """A recording or an input cannot be read, or is past a limit."""


class OutputError(AudioError):
    """A door could not say something, or heard itself say it."""


class ModelError(RtverifyError):
    """A model is missing, damaged or of the wrong kind."""


class SiteError(RtverifyError):
    """The site is missing, damaged or cannot be written."""


class DamageError(SiteError):
    """Something that the site has stored no longer reads as it was written."""


class LaterReleaseError(RtverifyError):
    """A file is sound, but in a format that this release does not know yet."""

    def __init__(self, file: object, version: int) -> None:
        super().__init__(file, version)

    def __str__(self) -> str:
        file, version = self.args
        return f"{file} is from a later release (format {version}): upgrade rtverify to open it"


class EnrolmentError(RtverifyError):
    """The speech offered cannot make, or join, a voiceprint.

    `for_member` is what to tell the speaker. It names nobody else, and no command.
    """

    def __init__(
        self,
        message: str,
        for_member: str = "That recording could not be used. Try again somewhere quiet.",
    ) -> None:
        super().__init__(message)
        self.for_member = for_member


class ClaimError(RtverifyError):
    """A claim is refused before any listening. `code` is the protocol's `error`."""

    speaker = ""
    """Whose claim it was, where the daemon knows."""

    def __init__(self, code: str, message: str, retry_after: float | None = None) -> None:
        super().__init__(code, message, retry_after)
        self.retry_after = retry_after
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


def require_extra(extra: str, *modules: str) -> None:
    """Say how to install `extra` unless all its `modules` are there."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise RtverifyError(
                f'this needs {module}: in rtverify\'s folder, run pip install ".[{extra}]"'
            )
