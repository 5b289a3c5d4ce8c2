"""Moving a site to another model, from its recordings, while it goes on working.

New voiceprints are cached beside the old, under the new model's key. One commit then changes which
are used, so a failure at any point leaves the site as it was.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

from rtverify.common.parallel import Report, cores, ordered_map, silent
from rtverify.errors import DamageError, ModelError
from rtverify.site import recorded
from rtverify.site.making import Choice
from rtverify.site.voices import Voices
from rtverify.store import locks
from rtverify.store.cache import REFINEMENT
from rtverify.store.changes import record_change
from rtverify.store.roster import Person
from rtverify.store.store import Store
from rtverify.verify.challenge import DIGITS
from rtverify.verify.derived import LEAST_SPEECH_SECONDS, Derived
from rtverify.verify.model import ModelFile, feature_key

PEOPLE_WORTH_FORKING = 4


class Consequences(msgspec.Struct):
    """`left_behind` have no recordings that the new model can use, and stay under their own.

    A tuning and a refinement belong to one model, and do not carry over.
    """

    left_behind: list[str]
    loses_tuning: bool
    loses_refinement: bool

    @property
    def any(self) -> bool:
        return bool(self.left_behind) or self.loses_tuning or self.loses_refinement


class Tried(NamedTuple):
    """The ids of the recordings that were tried, and the person as moved, if they can be."""

    recordings: list[int]
    moved: Person | None


def switch_model(
    store: Store,
    choice: Choice,
    agree: Callable[[Consequences], bool] = lambda _: True,
    jobs: int | None = None,
    report: Report = silent,
    patience: float = 0.2,
) -> Consequences | None:
    """Returns what came of it, or None if `agree` did not."""
    voices = Voices(store, choice.files.key, choice.model)
    with locks.holding(store.home, locks.MAKING, patience=patience):
        _keep_present_models(store)
        try:
            expected = _foresee(store, voices)
            if not agree(expected):
                return None
            store.models.add(choice.files)
            tried: dict[str, Tried] = {}
            while (left_behind := _commit(store, voices, tried)) is None:
                tried |= cache_voices(store, voices, _untried(store, tried), jobs, report)
        finally:
            store.models.tidy()
    return msgspec.structs.replace(expected, left_behind=left_behind)


def cache_voices(
    store: Store,
    voices: Voices,
    people: Sequence[Person],
    jobs: int | None = None,
    report: Report = silent,
) -> Iterator[tuple[str, Tried]]:
    """Derive and cache each person's voice, on all cores, one person to a commit."""
    if len(people) < PEOPLE_WORTH_FORKING and not voices.model.engine.slow:
        jobs = 1
    jobs = min(jobs or cores(), max(len(people), 1))
    results = ordered_map(functools.partial(_derive, store, voices), people, jobs)
    for done, (person, (ids, derived)) in enumerate(zip(people, results, strict=True), 1):
        with store.transaction(write=True):
            if derived and ids and ids == _recording_ids(store, person):
                voices.save(person, derived)
        report("Making voiceprints", done, len(people))
        yield person.id, Tried(ids, voices.described(person, derived) if derived else None)


def _derive(store: Store, voices: Voices, person: Person) -> tuple[list[int], Derived | None]:
    ids = _recording_ids(store, person)
    with suppress(DamageError):
        derived = voices.derive_stored(person)
        has_enough = derived.speech_seconds >= LEAST_SPEECH_SECONDS
        if person.model == voices.key or (has_enough and (derived.templates or not person.digits)):
            return ids, derived
    return ids, None


def _keep_present_models(store: Store) -> None:
    """Copy their files out of the new one's way, and mark the features that they made as such.

    A model that is damaged is passed over, since moving to another is one cure for that.
    """
    for key in store.models.all():
        with suppress(ModelError):
            store.models.add(files := store.models.read(key))
            present = ModelFile(files.model, str(store.home.model))
            features = feature_key(present.features, present.header.parameters)
            store.recordings.rename_feature_key(key, features)


def _foresee(store: Store, voices: Voices) -> Consequences:
    def can_move(person: Person) -> bool:
        recordings = store.recordings.enrolled(person.id)
        usable = [r for r in recordings if recorded.is_usable(r, voices.model, voices.key)]
        digits = {digit for recording in usable for digit in recording.digits}
        return bool(usable) and (digits == set(DIGITS) or not person.digits)

    with store.transaction():
        present = store.models.current
        moving = present != voices.key
        return Consequences(
            [person.name for person in store.roster.people() if not can_move(person)],
            loses_tuning=moving and store.models.tuning(present) is not None,
            loses_refinement=moving and bool(store.cache.holders(present, REFINEMENT)),
        )


def _commit(store: Store, voices: Voices, tried: dict[str, Tried]) -> list[str] | None:
    """The names of those left behind; or None, with nothing changed, if some are still to try."""
    with store.transaction(write=True):
        if _untried(store, tried):
            return None
        left_behind = []
        for person in store.roster.people():
            if moved := tried[person.id].moved:
                fields = {key: getattr(moved, key) for key in ("model", "speech_seconds", "digits")}
                store.roster.save(msgspec.structs.replace(person, **fields))
            elif person.model != voices.key:
                left_behind.append(person.name)
        store.models.use(voices.key)
        detail = f"{voices.model.engine.name}, {voices.key[:16]}"
        record_change(store.home, "model_set", detail=detail)
    return left_behind


def _untried(store: Store, tried: dict[str, Tried]) -> list[Person]:
    """Those who are new, or whose recordings have changed, since they were tried."""
    with store.transaction():
        return [
            person
            for person in store.roster.people()
            if person.id not in tried
            or tried[person.id].recordings != _recording_ids(store, person)
        ]


def _recording_ids(store: Store, person: Person) -> list[int]:
    return [recording.id for recording in store.recordings.enrolled(person.id)]
