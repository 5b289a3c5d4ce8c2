"""Borrowing a door for a guided enrolment."""

import asyncio
import json
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import msgspec

from rtverify.audio.sources.opening import open_source
from rtverify.enrolment.conversation import Screen
from rtverify.enrolment.rehearsal import Apply, rehearse
from rtverify.errors import RtverifyError
from rtverify.site.site import Site
from rtverify.store import locks
from rtverify.store.door_settings import settings_for
from rtverify.store.home import Home
from rtverify.store.recordings import Origin
from rtverify.store.settings import load_settings
from rtverify.talkback.announcer import Announcer
from rtverify.talkback.clips import IN_AN_ENROLMENT
from rtverify.verify.outcome import describe
from rtverify.verify.speech import Clip

HANDOVER_SECONDS = 0.6
"""The daemon looks four times a second for a borrowed door. Until then it reads its pipe."""


class Rehearsed(NamedTuple):
    clips: list[Clip]
    origin: Origin


@contextmanager
def rehearsed_at_door(
    home: Home, door: str | None, other_input: str | None, screen: Screen, apply: Apply
) -> Iterator[Rehearsed]:
    """Borrow a door from the daemon, if one is running. Nothing is stored or made.

    Store it within the block: a door with an output then says whether that worked.
    """
    with ExitStack() as stack:
        root = home.root
        if not home.voices.exists():
            root = Home.find(stack.enter_context(tempfile.TemporaryDirectory())).root
        site = stack.enter_context(Site(root, create=True, settings=load_settings(home)))
        settings = site.settings.doors[door := site.settings.door(door)]
        daemon = locks.holder(site.home, locks.DAEMON)
        own_input = json.loads(daemon or "{}").get(door) or settings.input
        at_door = other_input in (None, own_input)
        if at_door:
            settings = msgspec.structs.replace(settings, input=own_input).at(home, door)
        else:
            settings = settings_for(str(other_input))
        stack.enter_context(locks.borrowing(site.home, door))
        if daemon is not None:
            time.sleep(HANDOVER_SECONDS)
        source = open_source(settings.input, settings.channel, settings.trust)
        announcer = Announcer.of(settings, IN_AN_ENROLMENT)
        runner = stack.enter_context(asyncio.Runner())
        try:
            clips, trial = runner.run(rehearse(site, source, screen, announcer, apply))
            if trial:
                screen.tell(f"The trial: {describe(trial.reason, trial.llr, trial.decided_at)}")
            if trial and not trial.accepted:
                screen.tell("If that happens at the door too, enrol again: it adds to this.")
            yield Rehearsed(clips, Origin("door", door) if at_door else Origin("microphone"))
        except RtverifyError:
            runner.run(_say_last(announcer, "not-enrolled"))
            raise
        runner.run(_say_last(announcer, "enrolled"))


async def _say_last(announcer: Announcer | None, clip: str) -> None:
    if announcer:
        await announcer.tell(clip)
