"""A microphone on the network: an intercom's RTSP or HTTP stream, or a kiosk page."""

import json
import math
import sys

from rtverify.audio.child import CLOCK_DRIFT, LATE_SECONDS, Capture
from rtverify.common.addresses import KIOSK_PREFIX, STREAM_SCHEMES, Trust, checked, shown
from rtverify.errors import AudioError

OPEN_SECONDS = 10.0
SETTLING_SECONDS = 0.5
SETTLED_GAIN_SECONDS = 0.1
"""A stream begins with whatever was buffered. It is live once it stops gaining on the clock."""

LONGEST_BUNCH_SECONDS = 1.2
_PYTHON = (sys.executable, "-P", "-m")


class NetworkStream(Capture):
    """Its `source` is the codec. Audio comes in bunches, and so up to `bunch_seconds` late."""

    def __init__(self, address: str, channel: int | None, trust: Trust) -> None:
        if address.startswith(KIOSK_PREFIX):
            command = [*_PYTHON, "rtverify.audio.kiosk", address]
            super().__init__(command, "the kiosk", None, OPEN_SECONDS)
        else:
            orders = json.dumps([checked(address, STREAM_SCHEMES), *trust])
            command = [*_PYTHON, "rtverify.audio.receive"]
            super().__init__(command, shown(address), channel, OPEN_SECONDS)
            assert self._child.stdin
            self._child.stdin.write(f"{orders}\n".encode())
        self.bunch_seconds = 0.0
        self._settling_since, self._settled = math.inf, False
        self._slowest_began = math.inf

    def _is_live(self, read_at: float, seconds: float, now: float) -> bool:
        if not self._settled:
            self._settle(read_at)
            return False
        self._require_punctual(read_at, now, self.bunch_seconds)
        self._slowest_began = max(self._slowest_began - CLOCK_DRIFT * seconds, self._began)
        if self._slowest_began - self._began > LATE_SECONDS:
            raise AudioError(f"{self.name} sent a burst of old audio")
        return True

    def _settle(self, read_at: float) -> None:
        lateness = read_at - self.heard_until
        is_gaining = self._began < self._slowest_began - SETTLED_GAIN_SECONDS
        if is_gaining or lateness > LONGEST_BUNCH_SECONDS:
            self._settling_since, self._slowest_began = read_at, self._began
            self.bunch_seconds = 0.0
            return
        self.bunch_seconds = max(self.bunch_seconds, lateness)
        has_caught_up = lateness < SETTLED_GAIN_SECONDS
        self._settled = has_caught_up and read_at - self._settling_since >= SETTLING_SECONDS
