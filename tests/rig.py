"""Real processes for tests and for tools/: a daemon, and a virtual microphone."""

import gc
import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import zmq

from rtverify.store.home import Home
from tests.needs import need_program
from tests.speech import pcm

RTVERIFY = (sys.executable, "-m", "rtverify")


def until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return found


def assert_dies(work):
    """Run `work` in a forked child, which it must kill."""
    gc.collect()  # as in `ordered_map`, the child must not free what is left of FFmpeg's threads
    (child := multiprocessing.get_context("fork").Process(target=work)).start()
    child.join()
    assert child.exitcode == -signal.SIGKILL


def stored_blobs(site, name):
    """By kind, the largest thing of that kind that a site holds for a person."""
    person, read = site.roster.get(name).id, site.store.database.read
    rows = read("SELECT kind, data FROM cache WHERE person = ?", person)
    for column in ("audio", "segments", "takes"):
        rows += read(f"SELECT '{column}', {column} FROM recordings WHERE person = ?", person)
    return dict(sorted((row for row in rows if row[1]), key=lambda row: len(row[1])))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Daemon:
    """`rtverify serve`, seen through plain pyzmq. `seen` holds every event that has been read."""

    def __init__(self, home, *arguments, env=None, wait=True):
        self.home, self.seen = Home(home), []
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [*RTVERIFY, "serve", *map(str, arguments)],
            stdin=subprocess.PIPE,
            stderr=self._log,
            env={**os.environ, "RTVERIFY_HOME": str(home), **(env or {})},
        )
        self.context = zmq.Context()
        self.context.linger, self.context.rcvtimeo, self.context.reconnect_ivl = 0, 20_000, 10
        self.subscriber = self.context.socket(zmq.SUB)
        self.subscriber.subscribe(b"")
        self.subscriber.connect(self.home.endpoint("events"))
        if wait:
            until(lambda: self.subscriber.poll(50) or self.process.poll() is not None, 120)
            assert self.subscriber.poll(0), self.log

    @property
    def log(self):
        return os.pread(self._log.fileno(), 1 << 20, 0).decode()

    def next(self, topic, where=lambda _: True, seconds=30):
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            name, body = self.subscriber.recv_multipart()
            self.seen.append(event := {"topic": name.decode(), **json.loads(body)})
            if event["topic"] == topic and where(event):
                return event
        raise AssertionError(f"no such {topic}\n{self.log}")

    def door(self, where, index=0):
        """Wait for a door's status to be so."""
        return self.next("status", lambda event: where(event["doors"][index]))["doors"][index]

    def ask(self, *frames, **request):
        with self.context.socket(zmq.REQ) as requester:
            requester.connect(self.home.endpoint("requests"))
            requester.send_multipart(frames or [json.dumps(request).encode()])
            return requester.recv_json()

    def claim(self, speaker="alice", **more):
        return self.ask(op="claim", speaker=speaker, **more)

    def write(self, samples):
        self.process.stdin.write(pcm(samples).tobytes())
        self.process.stdin.flush()

    def finish(self):
        """End the pipe, and return the decisions that had not yet been read."""
        self.process.stdin.close()
        assert self.process.wait(60) == 0, self.log
        return self.unread()

    def unread(self):
        rest = []
        while self.subscriber.poll(200):
            topic, body = self.subscriber.recv_multipart()
            rest += [json.loads(body)] * (topic == b"decision")
        return rest

    def close(self):
        self.process.kill()
        self.process.wait()
        self.context.destroy()
        assert "Traceback" not in self.log, self.log


class SoundServer:
    """A private PulseAudio, whose `mic` is bit-exact and runs in real time."""

    def __init__(self):
        need_program("pulseaudio", "pactl", "pacat")
        self._folder = tempfile.TemporaryDirectory(prefix="pa")
        self.folder = folder = Path(self._folder.name)
        (folder / "asound.conf").write_text(
            f'pcm.!default {{ type pulse; server "unix:{folder}/s"; device "mic.monitor" }}\n'
            f'pcm.loudspeaker {{ type pulse; server "unix:{folder}/s"; device "mic" }}\n'
            'pcm.stereo48 { type plug; slave { pcm "default"; rate 48000; channels 2 } }\n'
        )
        (folder / "client.conf").write_text("autospawn = no\n")
        self.env = {
            **dict.fromkeys(("HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME"), str(folder)),
            **dict.fromkeys(
                ("DBUS_SESSION_BUS_ADDRESS", "DBUS_SYSTEM_BUS_ADDRESS"), f"unix:path={folder}/none"
            ),
            "PULSE_SERVER": f"unix:{folder}/s",
            "PULSE_CLIENTCONFIG": f"{folder}/client.conf",
            "ALSA_CONFIG_PATH": f"{folder}/asound.conf",
            "JACK_DEFAULT_SERVER": "rtverify-test",
            "JACK_NO_START_SERVER": "1",
        }
        self._players = []

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        self._folder.cleanup()

    def start(self):
        options = (
            "-n --daemonize=no --exit-idle-time=-1 --use-pid-file=no --disable-shm=yes"
            " --realtime=no --high-priority=no"
        )
        socket_module = f"module-native-protocol-unix auth-anonymous=1 socket={self.folder}/s"
        self.process = self._spawn("pulseaudio", *options.split(), "-L", socket_module)
        until(lambda: self.pactl("info") is not None)
        self.module = self.plug("mic")

    def plug(self, name):
        return self.pactl(
            "load-module",
            "module-null-sink",
            f"sink_name={name}",
            "rate=16000",
            "channels=1",
            "format=s16le",
            "norewinds=1",
        )

    def pactl(self, *arguments):
        done = subprocess.run(
            ["pactl", *arguments], env=os.environ | self.env, capture_output=True, text=True
        )
        return None if done.returncode else done.stdout.strip()

    def play(self, samples, sink="mic"):
        """Returns at once, with the player."""
        with tempfile.TemporaryFile() as raw:
            raw.write(pcm(samples).tobytes())
            raw.seek(0)
            options = f"-d {sink} --raw --format=s16le --rate=16000 --channels=1 --latency-msec=100"
            self._players.append(self._spawn("pacat", *options.split(), stdin=raw))
        return self._players[-1]

    def hush(self):
        while self._players:
            self._players[-1].kill()
            self._players.pop().wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.hush()

    def _spawn(self, *command, **options):
        return subprocess.Popen(
            command, env=os.environ | self.env, stderr=subprocess.DEVNULL, **options
        )
