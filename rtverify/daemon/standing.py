"""A door under a standing claim: each utterance is tested against one member, with no prompt."""

import asyncio

from rtverify.audio.sources import Gap, Source, Stream
from rtverify.audio.steps import STEP
from rtverify.daemon.attempt import Attempt, Claimant
from rtverify.daemon.claims import Claims
from rtverify.daemon.conductor import Conductor
from rtverify.daemon.door import Door
from rtverify.errors import ClaimError
from rtverify.store.settings import Settings

LONGEST_UTTERANCE_STEPS = 300
RETRY_SECONDS = 0.25


class StandingDoor(Door):
    def __init__(
        self, name: str, source: Source, conductor: Conductor, claims: Claims, settings: Settings
    ) -> None:
        super().__init__(name, source, conductor, claims, settings)
        self._speaker = str(settings.doors[name].speaker)
        self._refusal: str | None = None
        self._claimed = True
        self._stream = source.listen()
        self._listening = asyncio.create_task(self._stand(self._stream))

    async def claim(self, claimant: Claimant, prompts: int | None, *, speaks: bool) -> Attempt:
        raise ClaimError("busy", f"the door {self.name!r} is busy with a standing claim")

    @property
    def fault(self) -> str | None:
        return self._refusal or super().fault

    async def _stand(self, stream: Stream) -> None:
        """One stream runs through all the utterances, so none is lost while another is logged."""
        while not self._closing and not (self.source.ended and not stream.unread):
            attempt = await self._prepare()
            if attempt is None or self.lent or not (self.source.open or self.source.ended):
                stream.close()
                await asyncio.sleep(RETRY_SECONDS)
            elif not self._closing:
                await self._hear_utterance(attempt, stream)
            if stream.ended and not self.source.ended:
                self._stream = stream = self.source.listen()
        self._claimed = False

    async def _prepare(self) -> Attempt | None:
        try:
            attempt = await asyncio.to_thread(self._claims.stand, self._speaker)
        except Exception as error:  # whatever it is, the door says so and tries again
            self._refusal = str(error) or repr(error)
            return None
        self._refusal = None
        return attempt

    async def _hear_utterance(self, attempt: Attempt, stream: Stream) -> None:
        """One utterance gets one decision, however long it goes on."""
        self.attempt = attempt
        try:
            await self.conductor.conduct(attempt, stream)
        finally:
            self.attempt = None
        for _ in range(0 if attempt.stopped else LONGEST_UTTERANCE_STEPS):
            if not attempt.verifier.is_still_speaking:
                return
            heard = await anext(stream, None)
            if heard is None or isinstance(heard, Gap) or len(heard.samples) < STEP:
                return
            attempt.verifier.overhear(heard.samples)
