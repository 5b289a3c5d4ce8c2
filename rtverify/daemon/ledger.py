"""What the daemon reads from the site and writes to it for each attempt. Every call blocks."""

import logging
import math
import time

from rtverify.daemon.attempt import Attempt
from rtverify.daemon.repeats import Repeats
from rtverify.errors import ClaimError, SiteError
from rtverify.site.site import Site
from rtverify.store.audit import Audit, Entry
from rtverify.store.cards import label
from rtverify.store.lockout import Lockouts, how_to_unlock
from rtverify.store.retention import DAY
from rtverify.verify.outcome import Decision, Reason

log = logging.getLogger(__name__)


class Ledger:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.audit = Audit(site.home, wait_seconds=1.0)
        self.audit.database.check()
        self.lockouts = Lockouts(self.audit)
        self._refusals = Repeats()
        self._pruned_at = time.monotonic()

    def refuse(
        self, door: str, speaker: str, code: str, by: str | None, detail: str | None = None
    ) -> None:
        """Log a refusal. Waits keep unknown cards few, so each of those is logged."""
        if self._refusals.is_new((door, code, by)) or code == "unknown_card":
            self.audit.add(
                Entry(time.time(), door, None, speaker, "refused", code, by=by, detail=detail)
            )

    def barred(self, attempt: Attempt, name: str) -> bool:
        """Whether a member has since been shut out, or has lost the card or a recording."""
        store = self.site.store
        try:
            with store.transaction():
                person = self.site.roster.admit_now(name, attempt.door)
                if attempt.card and store.cards.holder(attempt.card) != person:
                    return True
                kept = {(person.id, r.id) for r in store.recordings.of(person.id)}
                return not attempt.recordings[name] <= kept
        except ClaimError:
            return True

    def settle(self, attempt: Attempt, decision: Decision) -> Reason:
        """Log the decision, and return the reason to publish: an accept only once it is on disk."""
        reason, now = decision.reason, time.time()
        try:
            if decision.accepted and self.barred(attempt, attempt.search.name):
                reason = Reason.REVOKED
            with self.audit.database.transaction(write=True):
                if attempt.standing and self.wait_seconds(attempt):
                    reason = Reason.WAIT
                for kind, name in attempt.runs:
                    if reason is Reason.MATCH:
                        self.lockouts.clear(kind, name)
                    elif reason not in (Reason.WAIT, Reason.REVOKED):
                        self.lockouts.count(kind, name, now, failures=int(attempt.standing))
                entry = Entry(
                    time=now,
                    door=attempt.door,
                    attempt=attempt.id,
                    speaker=attempt.speaker(reason),
                    decision=reason.verdict,
                    reason=reason,
                    prompted=decision.prompted,
                    llr=decision.llr,
                    decided_at=decision.decided_at,
                    by=attempt.by,
                    detail=_detail(attempt, decision),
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
        self.lockouts.forget_lapsed(now)
        self.site.store.invitations.forget_expired(now)
        self.audit.forget_before(now - self.site.settings.log_days * DAY)

    def wait_seconds(self, attempt: Attempt) -> float:
        return max(
            self.lockouts.run(kind, name, time.time()).wait_seconds for kind, name in attempt.runs
        )

    def _tell_if_locked(self, attempt: Attempt, now: float) -> None:
        run = self.lockouts.run(*attempt.own_run, now)
        attempt.locked = run.locked
        if run.locked:
            log.warning("%s: %s", attempt.door, how_to_unlock(run.name))
            self.audit.add(Entry(now, attempt.door, None, attempt.claimed, "change", "locked"))
        else:
            attempt.retry_after = math.ceil(self.wait_seconds(attempt)) or None


def _detail(attempt: Attempt, decision: Decision) -> str | None:
    remarks = [f"card {label(attempt.card)}"] if attempt.card else []
    remarks += ["no name"] * (not attempt.claimed) + ["asked again"] * (decision.answers > 1)
    return ", ".join(remarks) or None
