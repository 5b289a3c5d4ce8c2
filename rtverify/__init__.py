"""Verify a speaker at a door while they speak.

`Site` gives verifiers, and `Client` talks to a daemon. Names load when first used, so that a
client never waits for numba.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rtverify.audio.files import read_audio as read_audio
    from rtverify.client import Client as Client
    from rtverify.client import DaemonLost as DaemonLost
    from rtverify.enrolment.clips import read_clips as read_clips
    from rtverify.enrolment.enrol import enroll as enroll
    from rtverify.errors import ClaimError as ClaimError
    from rtverify.errors import RtverifyError as RtverifyError
    from rtverify.site.learning import learn as learn
    from rtverify.site.site import Site as Site
    from rtverify.verify.outcome import Decision as Decision
    from rtverify.verify.outcome import Progress as Progress
    from rtverify.verify.outcome import Reason as Reason
    from rtverify.verify.speech import Clip as Clip
    from rtverify.verify.verifier import Verifier as Verifier

_MODULES = {
    "audio.files": ("read_audio",),
    "client": ("Client", "DaemonLost"),
    "errors": ("ClaimError", "RtverifyError"),
    "enrolment.enrol": ("enroll",),
    "site.learning": ("learn",),
    "site.site": ("Site",),
    "enrolment.clips": ("read_clips",),
    "verify.speech": ("Clip",),
    "verify.outcome": ("Decision", "Progress", "Reason"),
    "verify.verifier": ("Verifier",),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = list(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'rtverify' has no attribute {name!r}")
        return getattr(importlib.import_module(f"rtverify.{_HOMES[name]}"), name)
