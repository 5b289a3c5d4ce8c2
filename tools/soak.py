#!/usr/bin/env python3
"""Break the service on purpose, and count what it does.

    python -m tools.soak [kills] [disk] [sound] [stream] [relay] [day] [--scale 0.1]

kills  kill -9 at random moments of enrolling, removing, tuning and deciding
disk   the same work on a full disk (a small tmpfs, in a mount namespace of its own)
sound  the sound server killed, and frozen, in mid-attempt
stream an RTSP server killed, and frozen, in the middle of a member's answer at a whole door
relay  members' and strangers' visits to a whole door, timed from the last digit to the relay
day    24 hours of audio through a pipe, with 10,000 attempts
"""

import argparse
import collections
import contextlib
import itertools
import json
import multiprocessing
import os
import random
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import psutil
from click.testing import CliRunner

from rtverify import Clip, Site, enroll
from rtverify.audio.network import NetworkStream
from rtverify.cli.main import rtverify
from rtverify.common.addresses import Trust
from rtverify.site.health import damage
from rtverify.store.audit import Audit
from tests.intercom import WholeDoor
from tests.rig import Daemon, SoundServer
from tests.speech import CLIPS, RATE, clip, counters, hiss, real_answer


def make_site(home):
    with Site(home, create=True) as site:
        enroll(site, "alice", [Clip(clip("member", "enrol"))])
        enroll(site, "gus", [Clip(clip("guest", "enrol"))])
    pairs = [
        (name, voice, own)
        for name, own in (("alice", "member"), ("gus", "guest"))
        for voice in ("member", "guest", "impostor")
    ]
    lines = [
        f"{name} {CLIPS}/{voice}/attempt.opus {'target' if voice == own else 'nontarget'}\n"
        for name, voice, own in pairs
    ]
    (home.parent / "trials").write_text("".join(lines) * 10)
    os.environ["RTVERIFY_HOME"] = str(home)


def command(*arguments):
    return CliRunner().invoke(rtverify, list(map(str, arguments)), catch_exceptions=False)


def state(home):
    """Open everything, check that it works, and say who is enrolled and whether it is tuned."""
    with Site(home) as site, Audit(site.home) as audit:
        site.store.database.check()
        audit.database.check()
        assert not damage(site)
        names = {person.name for person in site.roster.people()}
        assert site.verify("alice", clip("member")).accepted
        assert "ivy" not in names or site.verify("ivy", clip("impostor")).accepted
        return "ivy" in names, site.store.models.tuning(site.backend().key) is not None


def changes(home):
    """Commands in a cycle, each with the state that it leaves."""
    return [
        (["enroll", "ivy", CLIPS / "impostor/enrol.opus"], (True, False)),
        (["tune", home.parent / "trials", "--yes"], (True, True)),
        (["members", "remove", "ivy"], (False, True)),
        (["tune", "--undo"], (False, False)),
    ]


def logged(daemon):
    with Audit(daemon.home) as audit:
        return [entry.attempt for entry in audit.entries() if entry.attempt]


def kills(home, count):
    cycle, at, lasts, tally = changes(home), 0, {}, collections.Counter()
    for step, (arguments, _) in enumerate(cycle * 2):
        began = time.monotonic()
        assert command(*arguments).exit_code == 0
        lasts[step % len(cycle)] = time.monotonic() - began
    while tally["commands killed"] < 0.8 * count:
        # Forked, so that the moment falls in the work and not in Python's start.
        arguments, after = cycle[at]
        child = multiprocessing.get_context("fork").Process(
            target=lambda a=arguments: os._exit(command(*a).exit_code)
        )
        child.start()
        time.sleep(random.uniform(0, 1.6 * lasts[at] + 0.01))
        child.kill()
        child.join()
        tally["in mid-write"] += (home / "voices.db-journal").exists()
        now = state(home)
        assert child.exitcode in (0, -9)
        assert now == after if child.exitcode == 0 else now in (after, cycle[at - 1][1])
        tally["commands killed" if child.exitcode else "commands acknowledged"] += 1
        at = (at + (now == after)) % len(cycle)
    speech = np.tile(np.concatenate([clip("member"), hiss(1.2)]), 200)
    for _ in range(round(0.2 * count)):
        daemon = Daemon(home, "--input", "-", "--speaker", "alice", "--no-prompt")
        threading.Timer(random.uniform(0.05, 0.5), daemon.process.kill).start()
        with contextlib.suppress(BrokenPipeError):
            daemon.write(speech)
        daemon.process.wait()
        published = {decision["attempt"] for decision in daemon.unread()}
        assert published <= set(logged(daemon))
        state(home)
        tally.update({"daemons killed": 1, "decisions published, all in the log": len(published)})
        daemon.close()
    return dict(tally)


def disk(home, _):
    if "RTVERIFY_SOAK_INSIDE" not in os.environ:
        inside = [
            "unshare",
            "--map-root-user",
            "--mount",
            sys.executable,
            "-m",
            "tools.soak",
            "disk",
        ]
        return json.loads(
            subprocess.check_output(
                inside, env=os.environ | {"RTVERIFY_SOAK_INSIDE": "1"}
            ).partition(b" ")[2]
        )
    small = home.parent / "small"
    small.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=12m", "none", small], check=True)
    shutil.copytree(home, small, dirs_exist_ok=True)
    os.environ["RTVERIFY_HOME"] = str(small)
    tally = collections.Counter()

    def fill(leave):
        (small / "filler").write_bytes(b"")
        (small / "filler").write_bytes(bytes(max(0, shutil.disk_usage(small).free - leave)))

    for arguments, after in changes(home):
        before = state(small)
        for leave in [0, 8192, *range(60_000, 2_000_000, 120_000)]:
            fill(leave)
            result = command(*arguments)
            (small / "filler").unlink()
            assert (result.exit_code, state(small)) in ((0, after), (2, before)), result.output
            tally["refused, site unchanged" if result.exit_code else "done"] += 1
            if not result.exit_code:
                break
    daemon = Daemon(small, "--input", "-", "--speaker", "alice", "--no-prompt")
    for full in (False, True, False):
        fill(0 if full else 1 << 20)
        daemon.write(np.concatenate([clip("member"), hiss(1.2)]))
        assert daemon.next("decision")["reason"] == ("audit_failed" if full else "match")
    daemon.close()
    subprocess.run(["umount", "--lazy", small], check=True)
    return dict(tally)


def sound(home, count):
    figures = {}
    with SoundServer() as server:
        server.play(hiss(900))
        daemon = Daemon(home, "--no-prompt", env=server.env)
        for name, fail, mend in (
            ("killed", server.kill, server.start),
            ("frozen", server.freeze, server.thaw),
        ):
            noticed, back = [], []
            for _ in range(count):
                assert daemon.claim()["ok"]
                server.play(clip("member"))
                time.sleep(random.uniform(0.1, 0.7))
                began = time.time()
                fail()
                decision = daemon.next("decision")
                assert decision["reason"] == "input_failed", decision
                noticed.append(decision["time"] - began)
                server.hush()
                mend()
                began = time.time()
                server.play(hiss(60))
                daemon.next(
                    "status",
                    lambda event, t=began: (
                        event["time"] > t and event["doors"][0]["state"] == "idle"
                    ),
                )
                back.append(time.time() - began)
                assert command("waits", "clear").exit_code == 0
            assert daemon.claim()["ok"]
            server.play(clip("member"))
            assert daemon.next("decision")["decision"] == "accept"
            figures[name] = {
                "times": count,
                "slowest reject, s": round(max(noticed), 2),
                "slowest recovery, s": round(max(back), 2),
            }
        daemon.close()
    return figures


def stream(home, count):
    figures, member = {}, counters()[0]
    os.environ["RTVERIFY_HOME"] = str(home := home.with_name("whole"))
    with WholeDoor(home, "aac") as door:
        bell, daemon = door.bell, door.daemon
        for name, fail, mend in (
            ("killed", bell.kill, bell.start),
            ("frozen", bell.freeze, bell.thaw),
        ):
            noticed, back, unlocked = [], [], len(door.relay.calls)
            for _ in range(count):
                asked = door.tap()
                answer = real_answer(member, asked.digits)
                at = door.loudspeaker.answer(answer, asked) + random.uniform(
                    -2, len(answer) / RATE - 0.6
                )
                time.sleep(max(0, at - time.monotonic()))
                began = time.time()
                fail()
                if name == "frozen":  # often it thaws in time for the rest of the answer to be sent
                    time.sleep(random.uniform(0.8, 3))
                mended = time.time()
                mend()
                decision = daemon.next("decision")
                assert decision["reason"] == "input_failed", decision
                noticed.append(decision["time"] - began)
                after = max(mended, decision["time"])
                daemon.next(
                    "status", lambda e, t=after: e["time"] > t and e["doors"][0]["state"] == "idle"
                )
                back.append(time.time() - mended)
                assert door.loudspeaker.next().words == ["not-recognised"]
                assert len(door.relay.calls) == unlocked
                assert command("waits", "clear").exit_code == 0
                bell.air.hush()
            assert door.visit(member).words == ["welcome"]
            assert daemon.next("decision")["decision"] == "accept"
            time.sleep(1.5)
            figures[name] = {
                "times": count,
                "slowest reject, s": round(max(noticed), 2),
                "slowest recovery, s": round(max(back), 2),
            }
    return figures


def stream_delay(bell):
    """From a click at the microphone to its decoding, at the median."""
    delays, click = [], np.full(16, 0.8, np.float32)
    with NetworkStream(bell.url, None, Trust()) as stream:
        for _ in range(15):
            stream.record(0.5)
            at = bell.air.play(click, random.uniform(0.1, 0.3))
            while np.abs(stream.wait()).max() < 0.2:
                pass
            delays.append(time.monotonic() - at)
    return float(np.median(delays))


def relay(home, count):
    """The times are beyond the stream's own delay, which is ffmpeg's and mediamtx's."""
    figures, networks = {}, {"gmm": None}
    if campplus := os.environ.get("RTVERIFY_CAMPPLUS"):
        networks["neural"] = Path(campplus)
    for (engine, network), codec in itertools.product(networks.items(), ("aac", "g711")):
        os.environ["RTVERIFY_HOME"] = str(site := home.with_name(engine + codec))
        with WholeDoor(site, codec, network) as door:
            waits, strangers, delay = [], 0, stream_delay(door.bell)
            for visit in range(count):
                card = visit % 8
                if door.visit(counters()[card], 5 + visit // 8 % 5, card).words == ["welcome"]:
                    time.sleep(1.1)
                    waits.append(door.relay.calls[-1].at - door.last_digit_at - delay)
                if visit % 4 == 0:
                    door.visit(counters()[8 + visit // 4 % 7], 5, card)
                    strangers += 1
                assert len(door.relay.calls) == len(waits)
            figures[f"{engine}, {codec}"] = {
                "members in": f"{len(waits)} of {count}",
                "strangers kept out": strangers,
                "stream, ms": round(1000 * delay),
                "quickest, ms": round(1000 * min(waits)),
                "median, ms": round(1000 * np.median(waits)),
                "slowest, ms": round(1000 * max(waits)),
            }
    return figures


def day(home, count):
    slot = round(86_400 / 10_000 * RATE)
    turns = [np.concatenate([clip(voice), hiss(9)])[:slot] for voice in ("member", "impostor")]
    daemon = Daemon(home, "--input", "-", "--speaker", "alice", "--no-prompt")
    writer = threading.Thread(
        target=lambda: [daemon.write(turns[at % 2]) for at in range(count)], daemon=True
    )
    writer.start()
    memory, attempts = [], []
    for at in range(count):
        decision = daemon.next("decision")
        assert decision["decision"] == ("accept", "reject")[at % 2], decision
        assert [e["attempt"] for e in daemon.seen if e["topic"] == "attempt"] == [
            decision["attempt"]
        ]
        daemon.seen.clear()
        attempts.append(decision["attempt"])
        memory.append(psutil.Process(daemon.process.pid).memory_info().rss / 1e6)
    writer.join()
    assert daemon.finish() == [] and logged(daemon) == attempts and len(set(attempts)) == count
    daemon.close()
    settled = memory[count // 100 :]
    figures = {
        "first": settled[0],
        "least": min(settled),
        "most": max(settled),
        "last": settled[-1],
    }
    megabytes = {name: round(figure, 1) for name, figure in figures.items()}
    return {"hours": round(count * slot / RATE / 3600, 2), "attempts": count, "MB": megabytes}


def main():
    trials = {
        "kills": (kills, 200),
        "disk": (disk, 1),
        "sound": (sound, 20),
        "stream": (stream, 20),
        "relay": (relay, 16),
        "day": (day, 10_000),
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("which", nargs="*", default=list(trials))
    parser.add_argument("--scale", type=float, default=1.0)
    args = parser.parse_args()
    for name in args.which:
        run, count = trials[name]
        with tempfile.TemporaryDirectory(prefix="rtv") as folder:
            make_site(home := Path(folder, "site"))
            print(name, json.dumps(run(home, max(1, round(count * args.scale)))), flush=True)


if __name__ == "__main__":
    main()
