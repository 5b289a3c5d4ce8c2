"""What the daemon reads from the site and writes to it for each attempt. Every call blocks."""

import logging
import math
import time

from rtverify.daemon.attempt import Attempt
from rtverify.errors import ClaimError, SiteError
from rtverify.site.site import Site
from rtverify.store.audit import Audit, Entry
from rtverify.store.lockout import Lockouts, how_to_unlock
from rtverify.store.retention import DAY
from rtverify.verify.challenge import new_prompt, second_prompt
from rtverify.verify.outcome import Decision, Reason
from rtverify.verify.policy import Limits
from rtverify.verify.verifier import Verifier

UTTERANCE_PAUSE_SECONDS = 0.9
"""Under a standing claim a pause this long ends an utterance, since another person may be next."""

log = logging.getLogger(__name__)


class Ledger:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.audit = Audit(site.home, wait_seconds=1.0)
        self.audit.database.check()
        self._lockouts = Lockouts(self.audit)
        self._refused_at: dict[tuple[str, str, str | None], float] = {}
        self._pruned_at = time.monotonic()

    def claim(self, door: str, speaker: str, prompts: int, key: str | None) -> Attempt:
        """Begin an attempt with up to so many `prompts`. It is a failure until it is accepted."""
        try:
            attempt = self._prepare(door, speaker, prompts, standing=False)
            attempt.key = key
            with self.audit.database.transaction(write=True):
                self._count_try(attempt)
        except ClaimError as refusal:
            self.refuse(door, speaker, refusal.code, key)
            raise
        return attempt

    def refuse(self, door: str, speaker: str, code: str, key: str | None) -> None:
        """Log a refusal. Of a flood of like ones, one a second is logged."""
        kind, now = (door, code, key), time.monotonic()
        if now - self._refused_at.get(kind, -math.inf) >= 1:
            self._refused_at[kind] = now
            self.audit.add(Entry(time.time(), door, None, speaker, "refused", code, by=_by(key)))

    def stand(self, door: str, speaker: str) -> Attempt:
        """Make ready for the next utterance under a standing claim."""
        return self._prepare(door, speaker, 0, standing=True)

    def barred(self, attempt: Attempt) -> bool:
        """Whether the member has since been shut out, or has lost a recording, as by removal."""
        try:
            with self.site.store.transaction():
                person = self.site.roster.admit(attempt.speaker, attempt.door)
                kept = {(person.id, r.id) for r in self.site.store.recordings.of(person.id)}
                return not attempt.recordings <= kept
        except ClaimError:
            return True

    def settle(self, attempt: Attempt, decision: Decision) -> Reason:
        """Log the decision, and return the reason to publish: an accept only once it is on disk."""
        reason, now = decision.reason, time.time()
        try:
            if decision.accepted and self.barred(attempt):
                reason = Reason.REVOKED
            with self.audit.database.transaction(write=True):
                if attempt.standing and self._wait_seconds(attempt):
                    reason = Reason.WAIT
                for kind, name in attempt.runs:
                    if reason is Reason.MATCH:
                        self._lockouts.clear(kind, name)
                    elif reason not in (Reason.WAIT, Reason.REVOKED):
                        self._lockouts.count(kind, name, now, failures=int(attempt.standing))
                entry = Entry(
                    time=now,
                    door=attempt.door,
                    attempt=attempt.id,
                    speaker=attempt.speaker,
                    decision=reason.verdict,
                    reason=reason,
                    prompted=decision.prompted,
                    llr=decision.llr,
                    decided_at=decision.decided_at,
                    by=_by(attempt.key),
                    detail="asked again" if decision.answers > 1 else None,
                )
                self.audit.add(entry)
                if not attempt.standing:
                    self._tell_if_locked(attempt, now)
        except Exception as error:  # whatever it is, there must be a decision
            log.error("%s: the decision was not logged: %s", attempt.door, error)
            return Reason.AUDIT_FAILED if reason is Reason.MATCH else reason
        return reason

    def overrule(self, attempt: Attempt, reason: Reason) -> None:
        """Correct the log: the accept that `settle` put there will not be published."""
        try:
            self.audit.reject_after_all(attempt.id, reason)
        except SiteError as error:
            log.error("%s: the log shows an accept that was not sent: %s", attempt.door, error)

    def forget_old_entries(self) -> None:
        before, self._pruned_at = self._pruned_at, time.monotonic()
        now = self.audit.trusted_time(time.time(), self._pruned_at - before)
        self._lockouts.forget_lapsed(now)
        self.audit.forget_before(now - self.site.settings.log_days * DAY)

    def _count_try(self, attempt: Attempt) -> None:
        """The last try locks the name as it begins, so that killing the daemon gains nothing."""
        now = time.time()
        run = self._lockouts.run("speaker", attempt.speaker, now)
        if run.locked:
            raise ClaimError("locked", how_to_unlock(attempt.speaker))
        if seconds := math.ceil(self._wait_seconds(attempt)):
            raise ClaimError("wait", f"too many failures: try again in {seconds} s", seconds)
        for kind, name in attempt.runs:
            self._lockouts.count(kind, name, now)
        if run.failures + 1 >= self.site.settings.most_tries:
            self._lockouts.lock(attempt.speaker)

    def _tell_if_locked(self, attempt: Attempt, now: float) -> None:
        attempt.locked = self._lockouts.run("speaker", attempt.speaker, now).locked
        if attempt.locked:
            log.warning("%s: %s", attempt.door, how_to_unlock(attempt.speaker))
            self.audit.add(Entry(now, attempt.door, None, attempt.speaker, "change", "locked"))

    def _prepare(self, door: str, speaker: str, prompts: int, *, standing: bool) -> Attempt:
        site, prompt = self.site, new_prompt() if prompts else None
        limits = site.settings.limits._replace(wait_seconds=site.settings.claim_seconds)
        if standing:
            limits = Limits(limits.speech_seconds, UTTERANCE_PAUSE_SECONDS, sets_aside=False)
        with site.store.transaction():
            person = site.roster.admit(speaker, door)
            claimed = site.claim(speaker, prompted=bool(prompts), door=door)
            revision = site.store.facts.revision
            recordings = self._relied_on(person.id)
        second = second_prompt(prompt) if prompt and prompts > 1 else None
        verifier = Verifier(claimed, limits, prompt, second)
        return Attempt(door, person.name, recordings, revision, prompt, standing, verifier)

    def _relied_on(self, person: str) -> set[tuple[str, int]]:
        """Older learnt recordings make way for new ones. Only an operator removes the newest."""
        recordings = self.site.store.recordings.of(person)
        newest = max((r.id for r in recordings if r.learnt), default=None)
        return {(person, r.id) for r in recordings if not r.learnt or r.id == newest}

    def _wait_seconds(self, attempt: Attempt) -> float:
        return max(
            self._lockouts.run(kind, name, time.time()).wait_seconds for kind, name in attempt.runs
        )


def _by(key: str | None) -> str | None:
    return None if key is None else f"key {key}"
