"""A guided enrolment from start to end: the input, the recording and a trial attempt."""

import asyncio
import json
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from rtverify.audio.levels import level_db
from rtverify.audio.sources import Source
from rtverify.audio.sources.opening import held, open_source
from rtverify.enrolment.conversation import PATIENCE_SECONDS, Conversation, Screen
from rtverify.enrolment.enrol import Application, Draft
from rtverify.enrolment.guided import Guide
from rtverify.errors import AudioError, ClaimError, RtverifyError
from rtverify.site.site import Site
from rtverify.store import locks
from rtverify.store.home import Home
from rtverify.store.recordings import Origin
from rtverify.store.settings import load_settings
from rtverify.talkback.announcer import Announcer, asking
from rtverify.talkback.clips import IN_AN_ENROLMENT
from rtverify.verify.challenge import new_prompt
from rtverify.verify.outcome import Decision, describe
from rtverify.verify.speech import Clip
from rtverify.verify.verifier import Verifier

HANDOVER_SECONDS = 0.6
"""The daemon looks four times a second for a borrowed door. Until then it reads its pipe."""

Apply = Callable[[Site, list[Clip]], Application]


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
        stack.enter_context(locks.borrowing(site.home, door))
        if daemon is not None:
            time.sleep(HANDOVER_SECONDS)
        channel = settings.channel if at_door else None
        source = open_source(other_input or own_input, channel, settings.trust)
        announcer = Announcer.of(settings, IN_AN_ENROLMENT) if at_door else None
        runner = stack.enter_context(asyncio.Runner())
        try:
            clips = runner.run(_rehearse(site, source, screen, announcer, apply))
            yield Rehearsed(clips, Origin("door", door) if at_door else Origin("microphone"))
        except RtverifyError:
            runner.run(_say_last(announcer, "not-enrolled"))
            raise
        runner.run(_say_last(announcer, "enrolled"))


async def _say_last(announcer: Announcer | None, clip: str) -> None:
    if announcer:
        await announcer.tell(clip)


async def _rehearse(
    site: Site, source: Source, screen: Screen, announcer: Announcer | None, apply: Apply
) -> list[Clip]:
    """Record an enrolment and try it out. `apply` says who it is for."""
    async with held(source):
        conversation = Conversation(source, screen, announcer)
        try:
            clips = await Guide(site.model, conversation).record()
        finally:
            await conversation.close()
        draft = await asyncio.to_thread(lambda: apply(site, clips).draft())
        if draft.person.guest:
            return clips
        conversation = Conversation(source, screen, announcer)
        try:
            decision = await _try_out(site, draft, conversation)
        except (AudioError, ClaimError) as error:
            screen.tell(f"There was no trial attempt: {error}")
        else:
            screen.tell(
                f"The trial: {describe(decision.reason, decision.llr, decision.decided_at)}"
            )
            if not decision.accepted:
                screen.tell("If that happens at the door too, enrol again: it adds to this.")
        finally:
            await conversation.close()
    return clips


async def _try_out(site: Site, draft: Draft, conversation: Conversation) -> Decision:
    """An attempt against the new voiceprint, which nobody else hears of."""
    person, voices, voiceprints = draft.person, draft.derived.voices, {}
    for band, templates in draft.derived.templates.items():
        gallery = draft.backend.gallery_without(person.name, band)
        voiceprints[band] = gallery.voiceprint(person.id, voices[band], templates)
    limits, prompt = site.settings.limits._replace(wait_seconds=PATIENCE_SECONDS), new_prompt()
    verifier = Verifier(draft.backend.claimed(voiceprints, site.settings), limits, prompt)
    await conversation.ask(f"A trial attempt. Say: {' '.join(prompt)}", asking(prompt))
    while True:
        samples = await conversation.hear()
        conversation.screen.meter(level_db(samples), 1.0)
        if decision := verifier.feed(samples):
            return decision
