"""The parts of the benchmark that run the daemon."""

import functools
import json
import os
import subprocess
import time
from pathlib import Path

import numpy as np
import psutil

from rtverify import Site
from rtverify.store.audit import Audit
from rtverify.store.home import Home
from rtverify.store.lockout import Lockouts
from tests.intercom import Doorbell
from tests.rig import RTVERIFY, Daemon, SoundServer
from tests.speech import RATE, clip, hiss, pcm, say_digits
from tools.bench.stage import cost, least

BLOCK = RATE // 50


def cpu_seconds(process):
    """From the scheduler's nanoseconds: the usual counters are too coarse."""
    threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def microphone(stage):
    with SoundServer() as sound:
        sound.play(hiss(120))
        daemon = Daemon(stage.copy(), env=sound.env)
        family = [parent := psutil.Process(daemon.process.pid), *parent.children(recursive=True)]

        def share(work):
            before, began = np.array([cpu_seconds(p) for p in family]), time.monotonic()
            work()
            used = (
                100
                * (np.array([cpu_seconds(p) for p in family]) - before)
                / (time.monotonic() - began)
            )
            return (
                f"{used.sum():.2f}% of a core: daemon {used[0]:.2f}%, capture {used[1:].sum():.2f}%"
            )

        def attempts():
            for _ in range(5):
                sound.play(say_digits("member", daemon.claim("m0")["prompt"]))
                assert daemon.next("decision")["decision"] == "accept"

        time.sleep(1)
        yield "`gmm` at a microphone, idle", share(lambda: time.sleep(10))
        yield "`gmm` at a microphone, in prompted attempts", share(attempts)
        memory = [process.memory_full_info() for process in family]
        yield (
            "Memory, one `gmm` door, all processes",
            f"{sum(m.rss for m in memory) / 1e6:.0f} MB resident, counting shared pages in each",
        )
        daemon.close()


def stream(stage):
    """ffmpeg is told to ask for only the audio, as the door does."""
    for codec in ("aac", "g711"):
        with Doorbell(codec, video="1920x1080") as bell:
            daemon = Daemon(stage.copy(), "--input", bell.url)
            daemon.door(lambda door: door["state"] == "idle")
            command = (
                "ffmpeg -v error -nostdin -rtsp_transport tcp -allowed_media_types audio"
                f" -i {bell.url} -ar 16000 -f null -"
            )
            with psutil.Popen(command.split()) as peer:
                parent = psutil.Process(daemon.process.pid)
                processes = [peer, parent, *parent.children()]
                time.sleep(6)
                before = np.array(list(map(cpu_seconds, processes)))
                time.sleep(20)
                theirs, own, child = 5 * (np.array(list(map(cpu_seconds, processes))) - before)
                peer.kill()
            daemon.close()
        yield (
            f"An idle RTSP door, {codec} beside 1080p video",
            f"{own + child:.2f}% of a core: daemon {own:.2f}%, decoder {child:.2f}%; ffmpeg"
            f" {theirs:.2f}% ({(own + child) / theirs:.1f} times its CPU)",
        )


def latency(stage):
    samples = pcm(np.concatenate([clip("member"), hiss(3)]))
    for engine in stage.engines:
        with Site(home := stage.copy(engine)) as site:
            decision = site.verify("m0", samples)
            run = ""
            if engine == "neural":
                frames = np.ones(
                    (round(100 * decision.speech_seconds) // 10 * 10, 80), np.float32
                ).cumsum(axis=0)
                once = least(functools.partial(site.model.engine.network.embed, frames), 9)
                run = f"; one model run {1000 * once:.1f} ms"
        daemon, end, delays = (
            Daemon(home, "--input", "-", "--no-prompt"),
            round(decision.decided_at * RATE),
            [],
        )
        for _ in range(300 if engine == "gmm" else 100):
            daemon.claim("m0")
            os.write(daemon.process.stdin.fileno(), samples[: end - BLOCK])
            time.sleep(0.03 if engine == "gmm" else 0.15)
            began = time.perf_counter()
            os.write(daemon.process.stdin.fileno(), samples[end - BLOCK : end])
            assert daemon.next("decision")["decision"] == "accept"
            delays.append(1000 * (time.perf_counter() - began))
        daemon.close()
        yield (
            f"`{engine}`, deciding block to subscriber, with the accept logged",
            "median {:.1f} ms, p99 {:.1f} ms".format(*np.quantile(delays, [0.5, 0.99])) + run,
        )


def doors(stage):
    """Every door answers prompts back to back, in real time, with the daemon held to one core."""
    for engine, count in zip(stage.engines, (100, 20), strict=False):
        home = stage.copy(engine)
        pipes = [home.parent / f"{engine}-door{at}" for at in range(count)]
        with (home / "settings.toml").open("a") as settings:
            for at, pipe in enumerate(pipes):
                os.mkfifo(pipe)
                settings.write(f'[doors.d{at}]\ninput = "{pipe}"\n')
        daemon, all_cores = Daemon(home), os.sched_getaffinity(0)
        process = psutil.Process(daemon.process.pid)
        for thread in process.threads():
            os.sched_setaffinity(thread.id, {min(all_cores)})
        os.sched_setaffinity(0, {max(all_cores)})
        writers = [os.open(pipe, os.O_WRONLY) for pipe in pipes]
        said = {digit: pcm(say_digits("member", digit)) for digit in "0123456789"}
        playing, lags, listening = {}, [], []
        began, before = time.time(), cpu_seconds(process)
        with Audit(Home(home)) as audit:
            for tick in range(1000):
                time.sleep(max(0, began + tick * BLOCK / RATE - time.time()))
                for at in [
                    at for at in range(min(count, tick * count // 200 + 1)) if at not in playing
                ][:2]:
                    Lockouts(audit).clear(
                        "speaker", "m0"
                    )  # one name at every door would be made to wait
                    digits = daemon.claim("m0", door=f"d{at}")["prompt"]
                    playing[at] = (np.concatenate([*map(said.get, digits), pcm(hiss(9))]), [])
                for at, (samples, sent) in playing.items():
                    os.write(writers[at], samples[len(sent) * BLOCK :][:BLOCK])
                    sent.append(time.time())
                while daemon.subscriber.poll(0):
                    topic, body = daemon.subscriber.recv_multipart()
                    if topic == b"decision":
                        event = json.loads(body)
                        assert event["decision"] == "accept", event
                        lags.append(
                            event["time"]
                            - playing.pop(int(event["door"][1:]))[1][
                                round(50 * event["decided_at"]) - 1
                            ]
                        )
                if tick == 200:
                    steady, before = time.time(), cpu_seconds(process)
                listening.append(len(playing))
        used, late = (
            (cpu_seconds(process) - before) / (time.time() - steady),
            time.time() - began - 20,
        )
        os.sched_setaffinity(0, all_cores)
        daemon.close()
        yield (
            f"`{engine}`, {count} doors in prompted attempts on one core",
            f"{100 * used:.0f}% of the core, {np.mean(listening[200:]):.0f} listening on"
            " average; the slowest"
            f" of {len(lags)} decisions came {1000 * max(lags):.0f} ms after its audio, fed"
            f" {max(late, 0):.1f} s late",
        )


def starts(stage):
    home, ready = stage.copy(), []
    for _ in range(5):
        began = time.monotonic()
        daemon = Daemon(home, "--input", "-")
        ready.append(time.monotonic() - began)
        daemon.close()
    yield "Start to ready, warm cache", f"{np.median(ready):.2f} s"
    daemon = Daemon(home, "--input", "-")
    times = {
        name: min(cost(*RTVERIFY, name, home=home).seconds for _ in range(5))
        for name in ("--help", "members", "log")
    }
    for name, arguments, stream in (("watch", [], "stdout"), ("claim", ["m0"], "stderr")):

        def first_line(name=name, arguments=arguments, stream=stream):
            began, env = time.monotonic(), os.environ | {"RTVERIFY_HOME": str(home)}
            with subprocess.Popen(
                [*RTVERIFY, name, *arguments], env=env, **{stream: subprocess.PIPE}
            ) as process:
                getattr(process, stream).readline()
                took = time.monotonic() - began
                process.send_signal(2 if name == "claim" else 9)
            return took

        times[name] = min(first_line() for _ in range(4))
    daemon.close()
    yield (
        "Quick commands, to their first line",
        ", ".join(f"`{name}` {1000 * took:.0f} ms" for name, took in times.items()),
    )
