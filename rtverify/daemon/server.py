"""The daemon: it starts the doors, keeps the heartbeat, and stops cleanly."""

import asyncio
import gc
import json
import logging
import time
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import AsyncExitStack

from rtverify import protocol
from rtverify.audio.sources import Source
from rtverify.audio.sources.opening import STANDARD_INPUT, open_source
from rtverify.audio.sources.recording import UnreadableSource
from rtverify.common.parallel import cores
from rtverify.common.signals import stop_signals
from rtverify.daemon.attempt import Attempt
from rtverify.daemon.claims import Claims
from rtverify.daemon.conductor import Conductor
from rtverify.daemon.door import Door
from rtverify.daemon.learner import Learner
from rtverify.daemon.ledger import Ledger
from rtverify.daemon.prompter import Prompter
from rtverify.daemon.publisher import Publisher
from rtverify.daemon.requests import Requests
from rtverify.daemon.sockets import Sockets
from rtverify.daemon.standing import StandingDoor
from rtverify.daemon.systemd import notify
from rtverify.errors import AudioError, RtverifyError
from rtverify.site.health import remarks
from rtverify.site.site import Site
from rtverify.store import locks
from rtverify.store.door_settings import DoorSettings
from rtverify.store.settings import load_settings
from rtverify.talkback.announcer import Announcer
from rtverify.verify.outcome import Reason

TICKS_A_HEARTBEAT = 4
TICK_SECONDS = protocol.HEARTBEAT_SECONDS / TICKS_A_HEARTBEAT
STUCK_SECONDS = 20.0
PRUNE_SECONDS = 3600.0

log = logging.getLogger(__name__)


def serve(site: Site) -> None:
    """Serve the doors in the site's settings until a signal comes, or all their inputs end."""
    settings = site.settings
    for name, door in settings.doors.items():
        if door.speaker and settings.prompts_at(name):
            raise RtverifyError(
                "a standing claim cannot be prompted, so a recording would open the door:"
                " add --no-prompt (or prompt = false) if you accept that"
            )
        if door.anyone and not settings.prompts_at(name):
            raise RtverifyError(
                f"the door {name!r} takes anyone, so it must prompt: otherwise a recording would be"
                " all that it takes to open it"
            )
        if door.speaker:
            site.roster.admit(door.speaker, name)
    inputs = {name: door.input for name, door in settings.doors.items()}
    if list(inputs.values()).count(STANDARD_INPUT) > 1:
        raise RtverifyError("only one door can read standard input")
    in_file = {name: door.input for name, door in load_settings(site.home).doors.items()}
    overridden = {name: input_ for name, input_ in inputs.items() if input_ != in_file.get(name)}
    with locks.holding(site.home, locks.DAEMON, json.dumps(overridden)):
        site.store.database.check()
        for remark in remarks(site):
            log.warning("%s", remark)
        asyncio.run(Daemon(site).run())


class Daemon:
    def __init__(self, site: Site) -> None:
        self._site, self._ledger = site, Ledger(site)
        self._doors: dict[str, Door] = {}
        self._ready = False
        self._shown: dict[str, tuple[bool, str | None]] = {}
        self._pruned_at = -PRUNE_SECONDS

    async def run(self) -> None:
        settings, loop = self._site.settings, asyncio.get_running_loop()
        async with AsyncExitStack() as stack:
            workers = stack.enter_context(ThreadPoolExecutor(cores()))
            self._learner = Learner(self._site)
            stack.callback(self._learner.close)
            self._sockets = Sockets(self._site.home)
            stack.callback(self._sockets.close)
            self._publisher = Publisher(self._sockets, self._beat)
            stack.push_async_callback(self._publisher.close)
            await self._publisher.bind(settings.events)
            requests = Requests(self._sockets, self._ledger, self._doors, self._publisher)
            for name in settings.doors:
                self._doors[name] = self._make_door(name, workers)
                stack.push_async_callback(self._doors[name].close)
            stopping = asyncio.Event()
            for number in stop_signals():
                loop.add_signal_handler(number, stopping.set)
            gc.freeze()  # a full collection of numba's objects would stall a decision
            jobs = (self._supervise(requests), self._review(), stopping.wait())
            tasks = [asyncio.create_task(job) for job in jobs]
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            notify("STOPPING=1")
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            for task in done:
                task.result()

    def _make_door(self, name: str, workers: Executor) -> Door:
        settings = self._site.settings
        door = settings.doors[name].at(self._site.home, name)
        source = self._source(door)
        # A standing claim always listens, so it would hear itself.
        prompter = Prompter(None if door.speaker else Announcer.of(door))
        conductor = Conductor(self._ledger, self._publisher, workers, self._learner, prompter)
        kind = StandingDoor if door.speaker else Door
        return kind(name, source, conductor, Claims(self._ledger, name), settings)

    def _source(self, door: DoorSettings) -> Source:
        """An input that cannot be opened stops the daemon only if there is no other door."""
        try:
            source = open_source(door.input, door.channel, door.trust)
        except (AudioError, OSError) as error:
            source = UnreadableSource(str(error))
        if source.fault and len(self._site.settings.doors) == 1:
            raise AudioError(source.fault)
        return source

    async def _supervise(self, requests: Requests) -> None:
        while "starting" in self._tick():
            await asyncio.sleep(0.01)
        async with asyncio.TaskGroup() as group:
            answering = group.create_task(requests.run())
            self._ready = True
            notify("READY=1")
            settings, home = self._site.settings, self._site.home
            log.info(
                "ready: events at %s, requests at %s",
                settings.events or home.endpoint("events"),
                settings.requests or home.endpoint("requests"),
            )
            ticks = 0
            while not all(door.finished for door in self._doors.values()):
                self._tick()
                if ticks % TICKS_A_HEARTBEAT == 0:
                    self._beat()
                    self._feed_watchdog()
                ticks += 1
                await asyncio.sleep(TICK_SECONDS)
            answering.cancel()
        faults = [door.source.fault for door in self._doors.values()]
        if all(faults):
            raise AudioError(f"no door can hear: {faults[0]}")

    def _tick(self) -> set[protocol.DoorState]:
        """Look after each door, say at once what has changed, and return the doors' states."""
        lent = locks.doors_lent(self._site.home)
        self._publisher.greet()
        states, changed = set(), False
        for name, door in self._doors.items():
            door.open(lent=name in lent, subscribed=self._publisher.has_subscriber)
            states.add(door.state)
            before, self._shown[name] = (
                self._shown.get(name, (False, None)),
                (name in lent, door.fault),
            )
            changed |= before != self._shown[name]
            if door.fault != before[1]:
                log.warning("%s: %s", name, door.fault or "working again")
        if changed:
            self._beat()
        return states

    def _beat(self) -> None:
        if self._ready:
            self._publisher.publish(
                protocol.StatusEvent(doors=[d.status() for d in self._doors.values()])
            )

    def _feed_watchdog(self) -> None:
        """A door stuck in its engine or on the disk starves the watchdog, and so gets a restart."""
        now = time.monotonic()
        since = (door.conductor.working_since or now for door in self._doors.values())
        if now - min(since) < STUCK_SECONDS:
            notify("WATCHDOG=1")

    async def _review(self) -> None:
        """Notice a member who is removed in mid-attempt, and keep the log to its period."""
        changes = None
        while True:
            await asyncio.sleep(TICK_SECONDS)
            attempts = [door.attempt for door in self._doors.values() if door.attempt]
            try:
                if attempts and changes != (latest := self._site.store.database.stamp()):
                    changes = latest
                    revision, barred = await asyncio.to_thread(self._look_up, attempts)
                    for attempt, out in zip(attempts, barred, strict=True):
                        # A standing claim that has heard nothing yet starts afresh.
                        stale = revision != attempt.revision and not attempt.announced
                        if (out or stale) and self._doors[attempt.door].attempt is attempt:
                            self._doors[attempt.door].stop(Reason.REVOKED)
                if time.monotonic() - self._pruned_at > PRUNE_SECONDS:
                    self._pruned_at = time.monotonic()
                    await asyncio.to_thread(self._ledger.forget_old_entries)
            except (RtverifyError, OSError) as error:
                log.error("%s", error)

    def _look_up(self, attempts: list[Attempt]) -> tuple[str | None, list[bool]]:
        """A claim with no name goes on for the others, and is checked again if it is accepted."""
        return self._site.store.facts.revision, [
            all(self._ledger.barred(attempt, name) for name in attempt.recordings)
            for attempt in attempts
        ]
