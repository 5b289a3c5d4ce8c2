"""A microphone on this machine."""

import json
import subprocess
import sys

from rtverify.audio import capture
from rtverify.audio.child import Capture
from rtverify.errors import AudioError

OPEN_SECONDS = 6.0
_CHILD = (sys.executable, "-P", "-m", capture.__name__)


def microphone_names() -> list[str]:
    try:
        child = subprocess.run(
            _CHILD, capture_output=True, text=True, timeout=OPEN_SECONDS, start_new_session=True
        )
    except subprocess.TimeoutExpired as error:
        raise AudioError("the sound system is frozen") from error
    if child.returncode:
        raise AudioError(child.stderr.strip().rpartition("\n")[2])
    return list(json.loads(child.stdout))


class Microphone(Capture):
    """`source` is what an earlier stream's `source` was: a stream from any other is refused."""

    def __init__(self, device: str, source: str = "", channel: int | None = None) -> None:
        command = [*_CHILD, device, source, str(channel or "")]
        super().__init__(command, "the microphone", channel, OPEN_SECONDS)
        self.source = source
