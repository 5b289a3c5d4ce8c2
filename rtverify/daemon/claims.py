"""Turning a claim into an attempt, or refusing it. Every call blocks."""

import math
import time
from datetime import datetime

from rtverify.daemon.attempt import Attempt, Claimant
from rtverify.daemon.ledger import Ledger
from rtverify.errors import ClaimError
from rtverify.store.cards import label
from rtverify.store.lockout import how_to_unlock
from rtverify.store.roster import Person
from rtverify.verify.challenge import new_prompt, second_prompt
from rtverify.verify.policy import Limits
from rtverify.verify.search import MOST_MEMBERS, Search
from rtverify.verify.verifier import Verifier

UTTERANCE_PAUSE_SECONDS = 0.9
"""Under a standing claim a pause this long ends an utterance, since another person may be next."""


class Claims:
    """Those at one door."""

    def __init__(self, ledger: Ledger, door: str) -> None:
        self._ledger, self._site, self._door = ledger, ledger.site, door

    def begin(self, claimant: Claimant, prompts: int) -> Attempt:
        """An attempt with up to so many `prompts`. It is a failure until it is accepted.

        A `ClaimError` has been logged, and says whose claim it was.
        """
        speaker, card = claimant.speaker, None
        try:
            if claimant.card is not None:
                card = self._site.store.cards.digest(claimant.card)
                speaker = self._holder(card).name
            attempt = self._prepare(speaker, prompts, standing=False)
            attempt.by, attempt.card = claimant.by, card
            self._count_try(attempt)
        except ClaimError as refusal:
            refusal.speaker = speaker or ""
            detail = f"card {label(card)}" if card else None
            self._ledger.refuse(self._door, refusal.speaker, refusal.code, claimant.by, detail)
            raise
        return attempt

    def stand(self, speaker: str) -> Attempt:
        """Make ready for the next utterance under a standing claim."""
        return self._prepare(speaker, 0, standing=True)

    def _holder(self, card: str) -> Person:
        """During a wait no card is looked up, or the refusals would tell the right ones."""
        lockouts, now = self._ledger.lockouts, time.time()
        _refuse_for(lockouts.run("cards", self._door, now).wait_seconds)
        if holder := self._site.store.cards.holder(card):
            return holder
        lockouts.count("cards", self._door, now)
        raise ClaimError("unknown_card", "nobody has that card or PIN")

    def _prepare(self, speaker: str | None, prompts: int, *, standing: bool) -> Attempt:
        site, door, prompt = self._site, self._door, new_prompt() if prompts else None
        second = second_prompt(prompt) if prompt and prompts > 1 else None
        limits = site.settings.limits._replace(wait_seconds=site.settings.claim_seconds)
        if standing:
            limits = Limits(limits.speech_seconds, UTTERANCE_PAUSE_SECONDS, sets_aside=False)
        with site.store.transaction():
            people = [site.roster.admit_now(speaker, door)] if speaker else self._household()
            voices = {
                p.name: site.claim(p.name, prompted=bool(prompts), door=door, searched=len(people))
                for p in people
            }
            revision = site.store.facts.revision
            recordings = {person.name: self._relied_on(person.id) for person in people}
        search = Search({name: Verifier(v, limits, prompt, second) for name, v in voices.items()})
        claimed = people[0].name if speaker else ""
        return Attempt(door, claimed, recordings, revision, prompt, standing, search)

    def _household(self) -> list[Person]:
        """Those whom a claim with no name may admit just now."""
        if not self._site.settings.doors[self._door].anyone:
            raise ClaimError("bad_request", f"a claim at {self._door!r} needs a speaker or a card")
        now, locked = datetime.now(), self._ledger.lockouts.locked_names("speaker")
        people = [
            person
            for person in self._site.roster.people()
            if person.digits
            and not person.refusal_at(self._door, now)
            and person.name not in locked
        ]
        if not people:
            raise ClaimError("not_allowed", f"nobody with digits may use {self._door!r} just now")
        if len(people) > MOST_MEMBERS:
            raise ClaimError(
                "too_many_members",
                f"{len(people)} members may use {self._door!r}, and a claim with no name is for at"
                f" most {MOST_MEMBERS}: give them cards, or keep some to other doors",
            )
        return people

    def _relied_on(self, person: str) -> set[tuple[str, int]]:
        """Older learnt recordings make way for new ones. Only an operator removes the newest."""
        recordings = self._site.store.recordings.of(person)
        newest = max((r.id for r in recordings if r.learnt), default=None)
        return {(person, r.id) for r in recordings if not r.learnt or r.id == newest}

    def _count_try(self, attempt: Attempt) -> None:
        """The last try locks the name as it begins, so that killing the daemon gains nothing."""
        lockouts, now = self._ledger.lockouts, time.time()
        with self._ledger.audit.database.transaction(write=True):
            run = lockouts.run(*attempt.own_run, now)
            if run.locked:
                raise ClaimError("locked", how_to_unlock(run.name))
            _refuse_for(self._ledger.wait_seconds(attempt))
            for kind, name in attempt.runs:
                lockouts.count(kind, name, now)
            if run.failures + 1 >= self._site.settings.most_tries:
                lockouts.lock(*attempt.own_run)


def _refuse_for(wait_seconds: float) -> None:
    if seconds := math.ceil(wait_seconds):
        raise ClaimError("wait", f"too many failures: try again in {seconds} s", seconds)
