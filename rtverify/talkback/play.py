"""The child process that plays a WAV on a sound card, or hands it to a device or a kiosk.

Either can hang. Its stdin has a line of JSON, which no process list shows, and then the WAV.
"""

import http.server
import io
import json
import os
import secrets
import socket
import sys
import threading
import wave
from urllib.parse import quote, urlsplit

from rtverify.audio import alsa, devices, kiosk
from rtverify.common.addresses import KIOSK_PREFIX, Trust, is_address, shown
from rtverify.errors import AudioError, RtverifyError

URL_PLACE = "{url}"
CALL_SECONDS = 30.0
FETCH_SECONDS = 5.0


def _on_card(name: str, wav: bytes) -> None:
    os.environ["PA_ALSA_PLUGHW"] = "1"  # so that ALSA converts to what the card takes
    sounddevice = devices.load_sounddevice()
    device = None if name.casefold() == "default" else _numbered(name)
    with wave.open(io.BytesIO(wav)) as file:
        try:
            with sounddevice.RawOutputStream(file.getframerate(), 0, device, 1, "int16") as stream:
                stream.write(file.readframes(file.getnframes()))
        except (ValueError, sounddevice.PortAudioError) as error:
            known = [d["name"] for d in sounddevice.query_devices() if d["max_output_channels"]]
            cause = str(error).partition("\n")[0]
            raise AudioError(f"{cause} (loudspeakers: {', '.join(known) or 'none'})") from error


def _numbered(name: str) -> str:
    """PortAudio knows a card by its number, and not as hw:CARD=NAME."""
    if not (spelling := devices.ALSA_NAME.fullmatch(name)):
        return name
    number = alsa.card_numbers().get(spelling["card"].casefold(), spelling["card"])
    return f"hw:{number},{spelling['device'] or 0})"


def _post(address: str, trust: Trust, wav: bytes) -> None:
    from rtverify.common.http import Device

    device = Device(CALL_SECONDS, trust)
    if URL_PLACE not in address:
        device.post(address, wav, "audio/wav")
        return
    url, fetched = _offer(wav, str(urlsplit(address).hostname))
    device.post(address.replace(URL_PLACE, quote(url, safe="")))
    if not fetched.wait(FETCH_SECONDS):
        raise AudioError(f"{shown(address)} did not fetch the sound from {shown(url)}")


def _offer(wav: bytes, host: str) -> tuple[str, threading.Event]:
    """Serve `wav` at a secret path, on the address that faces `host`, until the process ends."""
    path, fetched = f"/{secrets.token_hex(16)}.wav", threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if self.path != path:
                self.send_error(404)
                return
            self.send_response(200)
            self.send_header("Content-Type", "audio/wav")
            self.send_header("Content-Length", str(len(wav)))
            self.end_headers()
            self.wfile.write(wav)
            fetched.set()

        def log_message(self, *_: object) -> None:
            pass

    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((host, 9))  # sends nothing, but chooses a route
        here = probe.getsockname()[0]
    server = http.server.ThreadingHTTPServer((here, 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://{here}:{server.server_port}{path}", fetched


def main() -> None:
    output, *trust = json.loads(sys.stdin.buffer.readline())
    wav = sys.stdin.buffer.read()
    try:
        if is_address(output):
            _post(output, Trust(*trust), wav)
        elif output.startswith(KIOSK_PREFIX):
            kiosk.connect(output, kiosk.PLAY).sendall(wav)
        else:
            _on_card(output, wav)
    except (RtverifyError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
