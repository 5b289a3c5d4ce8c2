"""Taking one attempt from its first block to its one decision, which is logged and then sent."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Executor
from contextlib import aclosing
from typing import TypeVar

from rtverify import protocol
from rtverify.audio.sources import Gap, Stream
from rtverify.daemon.attempt import Attempt
from rtverify.daemon.learner import Learner
from rtverify.daemon.ledger import Ledger
from rtverify.daemon.prompter import Prompter
from rtverify.daemon.publisher import Publisher
from rtverify.errors import OutputError
from rtverify.verify.outcome import Decision, Reason

R = TypeVar("R")

log = logging.getLogger(__name__)


class Conductor:
    """Each door has one. `working_since` is set while it waits for the engine or the disk."""

    def __init__(
        self,
        ledger: Ledger,
        publisher: Publisher,
        workers: Executor,
        learner: Learner,
        prompter: Prompter,
    ) -> None:
        self.working_since: float | None = None
        self.prompter = prompter
        self._ledger, self._publisher, self._workers = ledger, publisher, workers
        self._learner, self._heard_at = learner, 0.0

    async def conduct(self, attempt: Attempt, stream: Stream) -> None:
        """To stop it early, set `attempt.stopped` and close the stream."""
        try:
            decision = await self._listen(attempt, stream)
        except OutputError as error:
            log.error("%s: %s", attempt.door, error)
            decision = attempt.verifier.stop(Reason.OUTPUT_FAILED)
        except Exception:
            log.exception("%s: the attempt failed", attempt.door)
            decision = attempt.verifier.stop(Reason.INTERNAL_ERROR)
        if attempt.announced:
            reason = await self._settle(attempt, decision)
            self._publisher.decision(attempt, decision, reason, self._audio_age())
            speaker = attempt.speaker(reason)
            log.info("%s: %s %r (%s)", attempt.door, reason.verdict, speaker, reason)
            self.prompter.conclude(attempt, reason)
            if reason is Reason.MATCH:
                self._learner.offer(attempt)

    async def _listen(self, attempt: Attempt, stream: Stream) -> Decision:
        if not attempt.standing:
            self._announce(attempt)
        decision = await self._hear_answer(attempt, stream)
        if not (decision or attempt.stopped) and (again := attempt.verifier).answers > 1:
            self.prompter.await_client(attempt)
            self._publisher.prompt(attempt, str(again.prompt))
            decision = await self._hear_answer(attempt, stream)
        if decision:
            return decision
        if attempt.stopped:
            return attempt.verifier.stop(attempt.stopped)
        return await self._weigh(attempt, attempt.search.finish)

    async def _hear_answer(self, attempt: Attempt, stream: Stream) -> Decision | None:
        """None if it is stopped, the audio ends, or there is to be a second prompt."""
        answers = attempt.verifier.answers
        async with aclosing(self.prompter.ask(attempt, stream)) as answer:
            async for heard in answer:
                if isinstance(heard, Gap):
                    attempt.stopped = attempt.stopped or Reason.INPUT_FAILED
                elif not attempt.stopped:
                    self._heard_at = heard.heard_at
                    if decision := await self._weigh(attempt, attempt.search.feed, heard.samples):
                        return decision
                if attempt.stopped or attempt.verifier.answers > answers:
                    break
        return None

    async def _weigh(self, attempt: Attempt, work: Callable[..., R], *arguments: object) -> R:
        """Run the verifiers, off the event loop if they are slow, and publish what has changed."""
        before = attempt.verifier.progress.llr
        if attempt.search.is_slow:
            loop = asyncio.get_running_loop()
            result = await self._working(loop.run_in_executor(self._workers, work, *arguments))
        else:
            result = work(*arguments)
        if attempt.verifier.started and not attempt.announced:
            self._announce(attempt)
        if (progress := attempt.verifier.progress).llr != before:
            self._publisher.progress(attempt, progress)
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
