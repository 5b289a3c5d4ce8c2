"""Recording an enrolment and trying it out, at a door or in a browser. Nothing is stored."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from rtverify.audio.levels import level_db
from rtverify.audio.sources import Source
from rtverify.audio.sources.opening import held
from rtverify.enrolment.conversation import REMINDER_SECONDS, Conversation, Screen
from rtverify.enrolment.enrol import Application, Draft
from rtverify.enrolment.guided import Guide
from rtverify.errors import AudioError, ClaimError
from rtverify.site.site import Site
from rtverify.talkback.announcer import Announcer, asking
from rtverify.verify.challenge import new_prompt
from rtverify.verify.outcome import Decision
from rtverify.verify.speech import Clip
from rtverify.verify.verifier import Verifier

Apply = Callable[[Site, list[Clip]], Application]


class Rehearsal(NamedTuple):
    clips: list[Clip]
    trial: Decision | None


async def rehearse(
    site: Site, source: Source, screen: Screen, announcer: Announcer | None, apply: Apply
) -> Rehearsal:
    """Record an enrolment and try it out. `apply` says who it is for."""
    async with held(source):
        conversation = Conversation(source, screen, announcer)
        try:
            clips = await Guide(
                site.model, conversation, lambda talk: apply(site, [talk]).draft()
            ).record()
        finally:
            await conversation.close()
        draft = await asyncio.to_thread(lambda: apply(site, clips).draft())
        if draft.person.guest:
            return Rehearsal(clips, None)
        conversation = Conversation(source, screen, announcer)
        try:
            return Rehearsal(clips, await _try_out(site, draft, conversation))
        except (AudioError, ClaimError) as error:
            screen.tell(f"There was no trial attempt: {error}")
            return Rehearsal(clips, None)
        finally:
            await conversation.close()


async def _try_out(site: Site, draft: Draft, conversation: Conversation) -> Decision:
    """An attempt against the new voiceprint, which nobody else hears of."""
    person, voices, voiceprints = draft.person, draft.derived.voices, {}
    for band, templates in draft.derived.templates.items():
        gallery = draft.backend.gallery_without(person.name, band)
        voiceprints[band] = gallery.voiceprint(person.id, voices[band], templates)
    limits, prompt = site.settings.limits._replace(wait_seconds=REMINDER_SECONDS), new_prompt()
    verifier = Verifier(draft.backend.claimed(voiceprints, site.settings), limits, prompt)
    await conversation.ask("A trial attempt. Say:", asking(prompt), prompt)
    while True:
        samples = await conversation.hear()
        conversation.screen.meter(level_db(samples), 1.0)
        if decision := await asyncio.to_thread(verifier.feed, samples):
            return decision
