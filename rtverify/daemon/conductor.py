"""Taking one attempt from its first block to its one decision, which is logged and then sent."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from typing import TypeVar

from rtverify import protocol
from rtverify.audio.sources import Gap, Stream
from rtverify.daemon.attempt import Attempt
from rtverify.daemon.learner import Learner
from rtverify.daemon.ledger import Ledger
from rtverify.daemon.publisher import Publisher
from rtverify.verify.outcome import Decision, Reason

R = TypeVar("R")

log = logging.getLogger(__name__)


class Conductor:
    """Each door has one. `working_since` is set while it waits for the engine or the disk."""

    def __init__(
        self, ledger: Ledger, publisher: Publisher, workers: Executor, learner: Learner
    ) -> None:
        self.working_since: float | None = None
        self._ledger, self._publisher, self._workers = ledger, publisher, workers
        self._learner, self._heard_at = learner, 0.0

    async def conduct(self, attempt: Attempt, stream: Stream) -> None:
        """To stop it early, set `attempt.stopped` and close the stream."""
        try:
            decision = await self._listen(attempt, stream)
        except Exception:
            log.exception("%s: the attempt failed", attempt.door)
            decision = attempt.verifier.stop(Reason.INTERNAL_ERROR)
        if attempt.announced:
            reason = await self._settle(attempt, decision)
            self._publisher.decision(attempt, decision, reason, self._audio_age())
            log.info("%s: %s %r (%s)", attempt.door, reason.verdict, attempt.speaker, reason)
            if reason is Reason.MATCH:
                self._learner.offer(attempt)

    async def _listen(self, attempt: Attempt, stream: Stream) -> Decision:
        verifier = attempt.verifier
        if not attempt.standing:
            self._announce(attempt)
        async for heard in stream:
            if isinstance(heard, Gap):
                attempt.stopped = attempt.stopped or Reason.INPUT_FAILED
            elif not attempt.stopped:
                self._heard_at = heard.heard_at
                if decision := await self._weigh(attempt, verifier.feed, heard.samples):
                    return decision
            if attempt.stopped:
                break
        if attempt.stopped:
            return verifier.stop(attempt.stopped)
        return await self._weigh(attempt, verifier.finish)

    async def _weigh(self, attempt: Attempt, work: Callable[..., R], *arguments: object) -> R:
        """Run the verifier, off the event loop if it is slow, and publish what has changed."""
        verifier = attempt.verifier
        before, prompt = verifier.progress.llr, verifier.prompt
        if verifier.model.engine.slow:
            loop = asyncio.get_running_loop()
            result = await self._working(loop.run_in_executor(self._workers, work, *arguments))
        else:
            result = work(*arguments)
        if verifier.started and not attempt.announced:
            self._announce(attempt)
        if (progress := verifier.progress).llr != before:
            self._publisher.progress(attempt, progress)
        if verifier.prompt and verifier.prompt != prompt:
            self._publisher.prompt(attempt, verifier.prompt)
        return result

    async def _settle(self, attempt: Attempt, decision: Decision) -> Reason:
        """Logging takes time, in which an accept may be cancelled or grow too old to act on."""
        reason = await self._working(asyncio.to_thread(self._ledger.settle, attempt, decision))
        too_late = self._audio_age() >= protocol.EVENT_LIFE_SECONDS
        if reason is Reason.MATCH and (attempt.stopped or too_late):
            reason = attempt.stopped or Reason.TOO_LATE
            await self._working(asyncio.to_thread(self._ledger.overrule, attempt, reason))
        return reason

    def _announce(self, attempt: Attempt) -> None:
        attempt.announced = True
        self._publisher.attempt(attempt)

    def _audio_age(self) -> float:
        return time.monotonic() - self._heard_at

    async def _working(self, work: Awaitable[R]) -> R:
        self.working_since = time.monotonic()
        try:
            return await work
        finally:
            self.working_since = None
