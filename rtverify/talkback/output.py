"""What an `output` in the settings means: in the end, a process that is handed a WAV."""

import asyncio
import io
import json
import os
import signal
import sys
import tempfile
import wave
from contextlib import suppress

import numpy as np

from rtverify.audio import RATE
from rtverify.common.addresses import HTTP_SCHEMES, Trust, checked, is_address, without_secrets
from rtverify.errors import OutputError
from rtverify.numeric.arrays import Floats

GRACE_SECONDS = 8.0
"""An output may take this much longer than the sound does."""

_CHILD = (sys.executable, "-P", "-m", "rtverify.talkback.play")


class Output:
    """`output` is a sound card's name, an address, or a command that reads a WAV on its stdin."""

    def __init__(self, output: str | list[str], trust: Trust) -> None:
        self._command, self._orders = list(output), b""
        if isinstance(output, str):
            target = checked(output, HTTP_SCHEMES) if is_address(output) else output
            self._command, self._orders = list(_CHILD), f"{json.dumps([target, *trust])}\n".encode()

    async def play(self, samples: Floats) -> None:
        """Returns when the output has taken it, which may be before it is heard. Cancel to stop."""
        # A file, since a pipe would be held open by whatever the command leaves running.
        with tempfile.TemporaryFile() as sound, tempfile.TemporaryFile() as messages:
            sound.write(self._orders + _wav(samples))
            sound.seek(0)
            try:
                child = await asyncio.create_subprocess_exec(
                    *self._command,
                    stdin=sound,
                    stdout=messages,
                    stderr=messages,
                    start_new_session=True,
                )
            except OSError as error:
                raise OutputError(f"cannot run {self._command[0]}: {error.strerror}") from error
            try:
                await asyncio.wait_for(child.wait(), len(samples) / RATE + GRACE_SECONDS)
            except TimeoutError:
                raise OutputError("the output is frozen") from None
            finally:
                if child.returncode is None:
                    with suppress(ProcessLookupError):
                        os.killpg(child.pid, signal.SIGKILL)
                    await child.wait()
            if child.returncode:
                messages.seek(0)
                last = messages.read(1 << 14).decode(errors="replace").strip().rpartition("\n")[2]
                raise OutputError(without_secrets(last) or f"it exited with {child.returncode}")


def _wav(samples: Floats) -> bytes:
    with io.BytesIO() as data:
        with wave.open(data, "wb") as file:
            file.setparams((1, 2, RATE, len(samples), "NONE", ""))
            file.writeframes(np.round(samples * 32767).astype("<i2").tobytes())
        return data.getvalue()
