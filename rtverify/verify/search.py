"""An attempt with no name: one answer, weighed against each of a few members at once."""

from collections.abc import Mapping

from numpy.typing import ArrayLike

from rtverify.verify.outcome import Decision
from rtverify.verify.verifier import Verifier

MOST_MEMBERS = 12


class Search:
    """Feed it a step at a time, as one would a verifier.

    Its `verifiers`, by name, have the same prompts, and must share the false-accept rate. With
    only one, it decides as that does.
    """

    def __init__(self, verifiers: Mapping[str, Verifier]) -> None:
        self._all = dict(verifiers)
        self._open = dict(verifiers)
        self._decisions: dict[str, Decision] = {}
        self.name = next(iter(verifiers))
        """The member who is accepted, or else the likeliest so far."""

    @property
    def leader(self) -> Verifier:
        return self._all[self.name]

    @property
    def is_slow(self) -> bool:
        return len(self._all) > 1 or self.leader.model.engine.slow

    def feed(self, samples: ArrayLike) -> Decision | None:
        return self._conclude({name: one.feed(samples) for name, one in self._open.items()})

    def finish(self) -> Decision:
        decision = self._conclude({name: one.finish() for name, one in self._open.items()})
        assert decision, "the end of the audio ends the attempt"
        return decision

    def _conclude(self, outcomes: Mapping[str, Decision | None]) -> Decision | None:
        self._decisions |= {name: outcome for name, outcome in outcomes.items() if outcome}
        undecided = {name: self._all[name] for name, outcome in outcomes.items() if not outcome}
        # Once the door asks again, those who still awaited the first answer are out.
        answers = max((verifier.answers for verifier in undecided.values()), default=0)
        self._open = {name: one for name, one in undecided.items() if one.answers == answers}
        accepted = [name for name, decision in self._decisions.items() if decision.accepted]
        likeliest = list(accepted or self._open or self._decisions)
        self.name = max(likeliest, key=self._margin) if len(likeliest) > 1 else likeliest[0]
        if accepted:
            self._open = {}
        return None if self._open else self._decisions[self.name]

    def _margin(self, name: str) -> float:
        progress = self._all[name].progress
        return float("-inf") if progress.llr is None else progress.llr - progress.upper
