"""Stand-ins for a doorbell on the network and for a relay, on loopback, for tests and tools/."""

import base64
import http.server
import io
import os
import queue
import signal
import socket
import subprocess
import tempfile
import threading
import time
import urllib.request
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

import numpy as np
import scipy.signal

from rtverify import Site, enroll
from rtverify.audio.files import read_stream
from rtverify.site.making import make_site
from rtverify.store.home import Home
from rtverify.talkback.clips import AT_THE_DOOR, IN_AN_ENROLMENT, Clips
from tests.needs import need_mediamtx, need_program
from tests.rig import RTVERIFY, Daemon, free_port, until
from tests.speech import RATE, counters, hiss, pcm, real_answer, real_enrolment

PASSWORD = "s3cret-word"
BLOCK = RATE // 50
CODECS = {
    "aac": "-c:a aac -b:a 48k",
    "g711": "-ar 8000 -c:a pcm_mulaw",
    "alaw": "-ar 8000 -c:a pcm_alaw",
    "g722": "-c:a g722",
    "opus": "-c:a libopus",
}
_CLIPS = Clips(None, AT_THE_DOOR + IN_AN_ENROLMENT)


def words_in(samples):
    """Which of the shipped clips a door's saying is made of, in order."""
    found = []
    for name in AT_THE_DOOR + IN_AN_ENROLMENT:
        clip = _CLIPS.joined([name])
        if len(clip) <= len(samples):
            match = scipy.signal.correlate(samples, clip, "valid") / (clip @ clip)
            peaks = scipy.signal.find_peaks(np.pad(match, 1), 0.98, distance=RATE // 4)[0]
            found += [(at, name) for at in peaks if match[at - 1] < 1.02]
    return [name for _, name in sorted(found)]


class Air:
    """What a microphone picks up, in real time: a little hiss, and all that is played."""

    def __init__(self, write):
        self._write, self._lock = write, threading.Lock()
        self._coming, self._due = np.zeros(0, np.float32), time.monotonic()
        self.closed = False
        threading.Thread(target=self._run, daemon=True).start()

    def play(self, samples, after=0.0):
        """Returns when it will begin, on the monotonic clock."""
        with self._lock:
            start = round(after * RATE)
            missing = max(0, start + len(samples) - len(self._coming))
            self._coming = np.pad(self._coming, (0, missing))
            self._coming[start : start + len(samples)] += samples
            return self._due + after

    def hush(self):
        with self._lock:
            self._coming = self._coming[:0]

    def _run(self):
        noise = hiss(10, 2e-4).reshape(-1, BLOCK)
        for count in range(1 << 60):
            time.sleep(max(0, self._due + BLOCK / RATE - time.monotonic()))
            with self._lock:
                block, self._coming = self._coming[:BLOCK], self._coming[BLOCK:]
                self._due += BLOCK / RATE
            if self.closed:
                return
            with suppress(OSError, ValueError):
                heard = np.pad(block, (0, BLOCK - len(block))) + noise[count % len(noise)]
                self._write(pcm(heard).tobytes())


class Call(NamedTuple):
    at: float
    path: str
    body: bytes


class Device:
    """An HTTP server that keeps each POST in `calls`. With `password`, it asks for that."""

    def __init__(self, on_call=lambda _: None, on_get=None, password=None):
        self.calls, self.status = [], 200
        device = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def is_allowed(self):
                right = "Basic " + base64.b64encode(f"admin:{password}".encode()).decode()
                if password and self.headers["Authorization"] != right:
                    self.send_response(401)
                    self.send_header("WWW-Authenticate", 'Basic realm="door"')
                    self.end_headers()
                    return False
                return True

            def do_GET(self):
                if self.is_allowed():
                    with suppress(OSError):
                        on_get(self)

            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"] or 0))
                if self.is_allowed():
                    device.calls.append(call := Call(time.monotonic(), self.path, body))
                    on_call(call)
                    self.send_response(device.status)
                    self.end_headers()

            def log_message(self, *_):
                pass

        self._server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = (
            f"http://{f'admin:{password}@' * bool(password)}127.0.0.1:{self._server.server_port}"
        )
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class Saying(NamedTuple):
    words: list
    over_at: float

    @property
    def digits(self):
        return "".join(word for word in self.words if word.isdigit())


class Loudspeaker(Device):
    """Takes a WAV, or as go2rtc does its address, and answers at once.

    It plays it `delay` s later, and `air` hears it at `gain`.
    """

    def __init__(self, air, delay=0.3, gain=1.0):
        super().__init__(self._play)
        self.air, self.delay, self.gain, self.sayings = air, delay, gain, queue.Queue()

    def next(self):
        return self.sayings.get(timeout=30)

    def answer(self, samples, saying):
        """As a visitor who reacts to the beep. Returns when they begin."""
        return self.air.play(samples, max(0, saying.over_at + 0.3 - time.monotonic()))

    def _play(self, call):
        wav = call.body
        if file := parse_qs(urlsplit(call.path).query).get("file"):
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            wav = opener.open(file[0]).read()
        samples = read_stream(io.BytesIO(wav))
        began = self.air.play(self.gain * samples, self.delay)
        self.sayings.put(Saying(words_in(samples), began + len(samples) / RATE))


class PipedDoor(Loudspeaker):
    """Hands each saying to `write`, as its echo two seconds late, but without waiting for that."""

    def __init__(self, write=None):
        super().__init__(self)
        self.write = write

    def play(self, samples, after):
        self.write(np.concatenate([hiss(2), samples, hiss(0.4)]))
        return 0.0


class Doorbell:
    """`air`, with video beside it, through ffmpeg and a real RTSP server that wants a password."""

    def __init__(self, codec, *, tls=False, video="160x120"):
        need_program("ffmpeg", "openssl")
        self._program, self._codec, self._video = need_mediamtx(), codec, video
        self._folder = tempfile.TemporaryDirectory()
        self.folder, self.port = Path(self._folder.name), free_port()
        self.tls_port = next(port for port in iter(free_port, None) if port != self.port)
        self.url = f"rtsp://admin:{PASSWORD}@127.0.0.1:{self.port}/door"
        self.tls_url = f"rtsps://admin:{PASSWORD}@localhost:{self.tls_port}/door"
        if tls:
            command = (
                "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
                " -keyout server.key -out server.crt -subj /CN=localhost"
                " -addext subjectAltName=DNS:localhost"
            )
            subprocess.run(command.split(), cwd=self.folder, check=True, capture_output=True)
        (self.folder / "mediamtx.yml").write_text(
            f"rtspAddress: 127.0.0.1:{self.port}\nrtspsAddress: 127.0.0.1:{self.tls_port}\n"
            f"rtspEncryption: '{'optional' if tls else 'no'}'\nrtspTransports: [tcp]\n"
            "rtmp: no\nhls: no\nwebrtc: no\nsrt: no\npaths: {door: }\nauthInternalUsers:\n"
            "- {user: any, permissions: [action: publish]}\n"
            f"- {{user: admin, pass: {PASSWORD}, permissions: [action: read]}}\n"
        )
        self.start()
        self.air = Air(lambda data: os.write(self.camera.stdin.fileno(), data))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.air.closed = True
        self.kill()
        self._folder.cleanup()

    def start(self):
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self.server = subprocess.Popen([self._program], cwd=self.folder, **quiet)
        until(self._is_listening)
        video = (
            f"-f lavfi -i testsrc=size={self._video}:rate=10 -c:v libx264 -preset ultrafast"
            " -tune zerolatency -pix_fmt yuv420p -max_interleave_delta 1"
        )
        command = (
            "ffmpeg -probesize 32 -analyzeduration 0 -f s16le -ar 16000 -ac 1 -i -"
            f" {video if self._video else ''} {CODECS[self._codec]} -muxdelay 0"
            f" -f rtsp -rtsp_transport tcp rtsp://127.0.0.1:{self.port}/door"
        )
        self.camera = subprocess.Popen(command.split(), stdin=subprocess.PIPE, **quiet)

    def kill(self):
        for process in (self.server, self.camera):
            process.kill()
            process.communicate()

    def freeze(self):
        self.server.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.server.send_signal(signal.SIGCONT)

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


class Controller:
    """`rtverify controller`, with lines on its stdin as the reader."""

    def __init__(self, home, *arguments):
        self._log, self._shown = tempfile.TemporaryFile(), queue.Queue()  # noqa: SIM115
        self.process = subprocess.Popen(
            [*RTVERIFY, "controller", *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            env={**os.environ, "RTVERIFY_HOME": str(home)},
        )
        read = threading.Thread(target=lambda: list(map(self._shown.put, self.process.stdout)))
        read.start()

    def __enter__(self):
        until(lambda: "ready" in self.log or self.process.poll() is not None)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        assert "Traceback" not in self.log, self.log

    @property
    def log(self):
        return os.pread(self._log.fileno(), 1 << 20, 0).decode()

    def tap(self, number):
        self.process.stdin.write(f"{number}\n")
        self.process.stdin.flush()

    def shown(self):
        return self._shown.get(timeout=40).strip()


class WholeDoor(ExitStack):
    """Eight real members, a doorbell that hears itself, the daemon, a controller and a relay.

    A `card` is the place of its holder in `counters`.
    """

    def __init__(self, home, codec, network=None):
        super().__init__()
        self._home, self._codec, self._network = home, codec, network

    def __enter__(self):
        with ExitStack() as stack:
            self.bell = stack.enter_context(Doorbell(self._codec))
            self.loudspeaker = stack.enter_context(Loudspeaker(self.bell.air))
            self.relay = stack.enter_context(Device(password=PASSWORD))
            make_site(Home(self._home), file=self._network)
            with Site(self._home) as site:
                for card, name in enumerate(counters()[:8]):
                    enroll(site, name, real_enrolment(name))
                    site.store.cards.set(name, {"card": [f"001234567{card}"]})
            (self._home / "settings.toml").write_text(
                f'[doors.front]\noutput = "{self.loudspeaker.url}"\n'
                "[doors.front.controller]\nunlock_seconds = 1\n"
            )
            self.daemon = Daemon(self._home, "--input", self.bell.url)
            stack.callback(self.daemon.close)
            self.daemon.door(lambda door: door["state"] == "idle")
            unlock = f"--unlock-url={self.relay.url}/relay/0?turn=on&timer=1"
            self.controller = stack.enter_context(Controller(self._home, "--reader", "-", unlock))
            self.push(stack.pop_all())
        return self

    def tap(self, card=0):
        self.controller.tap(f"001234567{card}")
        asked = self.loudspeaker.next()
        assert asked.words[0] == "say" and len(asked.digits) == 5, asked
        return asked

    def visit(self, speaker, take=5, card=0):
        """They answer what they hear. Returns the door's last saying."""
        said = self.tap(card)
        while said.digits:
            answer = real_answer(speaker, said.digits, take)
            levels = answer[: len(answer) // 160 * 160].reshape(-1, 160).std(axis=1)
            last_sound = (np.flatnonzero(levels > levels.max() / 30)[-1] + 1) * 160 / RATE
            self.last_digit_at = self.loudspeaker.answer(answer, said) + last_sound
            said = self.loudspeaker.next()
        return said
