"""A kiosk page as a door's microphone and loudspeaker, by way of the web process's socket.

Run as a child, it passes that microphone on as `capture` would a card's.
"""

import os
import socket
import struct
import sys
import threading
import time
from pathlib import Path

from rtverify.audio.capture import HEADER, end
from rtverify.common.addresses import KIOSK_PREFIX
from rtverify.errors import AudioError

LISTEN, PLAY = b"L", b"P"
"""A connection's first byte. A `RATE` and int16 samples come back; or else a WAV follows."""

RATE = struct.Struct("<I")
READ_BYTES = 1 << 12


def connect(name: str, purpose: bytes) -> socket.socket:
    """Only for a child, since it changes folder: a socket's path may not be long."""
    path, connection = Path(name.removeprefix(KIOSK_PREFIX)), socket.socket(socket.AF_UNIX)
    try:
        os.chdir(path.parent)
        connection.connect(path.name)
        connection.sendall(purpose)
    except OSError as error:
        raise AudioError("the kiosk's page is not open: start it on the tablet") from error
    return connection


def main() -> None:
    threading.Thread(target=lambda: (os.read(0, 1), end("closed")), daemon=True).start()
    try:
        connection, held = connect(sys.argv[1], LISTEN), b""
        (rate,) = RATE.unpack(connection.recv(RATE.size, socket.MSG_WAITALL))
        while data := connection.recv(READ_BYTES):
            held += data
            whole = len(held) - len(held) % 2
            os.writev(1, (HEADER.pack(time.monotonic(), rate, 1, whole), held[:whole]))
            held = held[whole:]
    except AudioError as error:
        end(str(error))
    except (OSError, struct.error):
        pass
    end("the kiosk's page has closed")


if __name__ == "__main__":
    main()
