"""A guided enrolment from start to end: the input, the recording and a trial attempt."""

import asyncio
import json
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from typing import NamedTuple

from rtverify.audio.levels import level_db
from rtverify.audio.sources import Source
from rtverify.audio.sources.opening import open_source
from rtverify.enrolment.enrol import Application, Draft
from rtverify.enrolment.guided import PATIENCE_SECONDS, Guide, Screen, next_step
from rtverify.errors import AudioError, ClaimError
from rtverify.site.site import Site
from rtverify.store import locks
from rtverify.store.home import Home
from rtverify.store.recordings import Origin
from rtverify.store.settings import load_settings
from rtverify.verify.challenge import new_prompt
from rtverify.verify.outcome import Decision, describe
from rtverify.verify.speech import Clip
from rtverify.verify.verifier import Verifier

RELEASE_SECONDS = 3.0
"""How long the daemon may take to let go of a microphone."""

Apply = Callable[[Site, list[Clip]], Application]


class Rehearsed(NamedTuple):
    clips: list[Clip]
    origin: Origin


def rehearse_at_door(
    home: Home, door: str | None, other_input: str | None, screen: Screen, apply: Apply
) -> Rehearsed:
    """Borrow a door's input from the daemon, if one is running. Nothing is stored or made."""
    with ExitStack() as stack:
        root = home.root
        if not home.voices.exists():
            root = Home.find(stack.enter_context(tempfile.TemporaryDirectory())).root
        site = stack.enter_context(Site(root, create=True, settings=load_settings(home)))
        door = site.settings.door(door)
        served = json.loads(locks.holder(site.home, locks.DAEMON) or "{}")
        own_input = served.get(door) or site.settings.doors[door].input
        at_door = other_input in (None, own_input)
        channel = site.settings.doors[door].channel if at_door else None
        stack.enter_context(locks.holding(site.home, locks.ENROLLING, door))
        source = open_source(other_input or own_input, channel)
        clips = asyncio.run(rehearse(site, source, screen, apply))
    return Rehearsed(clips, Origin("door", door) if at_door else Origin("microphone"))


async def rehearse(site: Site, source: Source, screen: Screen, apply: Apply) -> list[Clip]:
    """Record an enrolment and try it out. `apply` says who it is for. Nothing is stored."""
    async with _held(source):
        clips = await Guide(site.model, source, screen).record()
        draft = await asyncio.to_thread(lambda: apply(site, clips).draft())
        if draft.person.guest:
            return clips
        try:
            decision = await _try_out(site, draft, source, screen)
        except (AudioError, ClaimError) as error:
            screen.tell(f"There was no trial attempt: {error}")
        else:
            screen.tell(
                f"The trial: {describe(decision.reason, decision.llr, decision.decided_at)}"
            )
            if not decision.accepted:
                screen.tell("If that happens at the door too, enrol again: it adds to this.")
    return clips


async def _try_out(site: Site, draft: Draft, source: Source, screen: Screen) -> Decision:
    """An attempt against the new voiceprint, which nobody else hears of."""
    person, voices, voiceprints = draft.person, draft.derived.voices, {}
    for band, templates in draft.derived.templates.items():
        gallery = draft.backend.gallery_without(person.name, band)
        voiceprints[band] = gallery.voiceprint(person.id, voices[band], templates)
    limits, prompt = site.settings.limits._replace(wait_seconds=PATIENCE_SECONDS), new_prompt()
    verifier = Verifier(draft.backend.claimed(voiceprints, site.settings), limits, prompt)
    stream = source.listen()
    screen.ask(f"A trial attempt. Say: {' '.join(prompt)}")
    while True:
        samples = await next_step(source, stream)
        screen.meter(level_db(samples), 1.0)
        if decision := verifier.feed(samples):
            return decision


@asynccontextmanager
async def _held(source: Source) -> AsyncIterator[None]:
    holding, deadline = asyncio.create_task(source.run()), time.monotonic() + RELEASE_SECONDS
    try:
        while not source.open:
            if source.ended or (source.fault and time.monotonic() > deadline):
                raise AudioError(source.fault or "the input has ended")
            await asyncio.sleep(0.02)
        yield
    finally:
        holding.cancel()
        await asyncio.wait([holding])
