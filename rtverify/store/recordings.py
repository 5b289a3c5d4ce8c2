"""Each person's recordings, which are the truth that everything else is derived from."""

import math
import zlib
from datetime import datetime
from typing import Literal, NamedTuple

import msgspec

from rtverify.errors import DamageError
from rtverify.store.cache import Cache
from rtverify.store.database import Database
from rtverify.store.retention import unix_time

OriginKind = Literal["door", "microphone", "browser", "file", "unknown"]


class Origin(NamedTuple):
    """Where speech was recorded. `door` names the door, if it was at one's own microphone."""

    kind: OriginKind = "file"
    door: str | None = None


class Recording(msgspec.Struct, frozen=True, kw_only=True):
    """`enrolment` numbers those of a person that came together. `digits` are those said in it.

    Where audio is not kept, a whole enrolment is one recording, which holds its features. Only a
    model with that `feature_key` can use them. One that was `learnt` is an answer at a door.
    """

    id: int = 0
    enrolment: int
    origin: OriginKind
    door: str | None
    time: float
    name: str = "an enrolment"
    digits: str = ""
    seconds: float = 0.0
    learnt: bool = False
    feature_key: str | None = None

    @property
    def has_audio(self) -> bool:
        return self.feature_key is None


class Payload(NamedTuple):
    """FLAC and its gain; or else arrays of features, which carry their own checksums."""

    gain: float | None = None
    audio: bytes | None = None
    segments: bytes | None = None
    takes: bytes | None = None

    @property
    def checksum(self) -> int | None:
        return None if self.audio is None else zlib.crc32(repr(self.gain).encode() + self.audio)


_COLUMNS = ", ".join(Recording.__struct_fields__)
_PAYLOAD = ", ".join(("checksum", *Payload._fields))


class Recordings:
    """A change to what somebody enrolled drops all that was derived from their recordings."""

    def __init__(self, database: Database, cache: Cache) -> None:
        self._database, self._cache = database, cache

    def of(self, person: str) -> list[Recording]:
        """Oldest first."""
        query = f"SELECT {_COLUMNS} FROM recordings WHERE person = ? ORDER BY enrolment, id"
        return self._database.read_as(Recording, query, person)

    def enrolled(self, person: str) -> list[Recording]:
        return [recording for recording in self.of(person) if not recording.learnt]

    def learnt(self, person: str, since: datetime | None = None) -> list[Recording]:
        start = unix_time(since) if since else -math.inf
        return [r for r in self.of(person) if r.learnt and r.time >= start]

    def payload(self, recording: Recording) -> Payload:
        query = f"SELECT {_PAYLOAD} FROM recordings WHERE id = ?"
        ((checksum, *fields),) = self._database.read(query, recording.id)
        payload = Payload(*fields)
        if not isinstance(payload.audio, bytes | None) or payload.checksum != checksum:
            raise DamageError(f"the checksum of recording {recording.id} does not hold")
        return payload

    def add(self, person: str, recording: Recording, payload: Payload) -> None:
        _, *fields = msgspec.structs.astuple(recording)
        values = (person, None, *fields, payload.checksum, *payload)
        places = ", ".join("?" * len(values))
        with self._database.transaction(write=True):
            self._database.write(
                f"INSERT INTO recordings (person, {_COLUMNS}, {_PAYLOAD}) VALUES ({places})",
                *values,
            )
            if not recording.learnt:
                self._cache.forget(person)

    def drop(self, person: str, recording: Recording) -> None:
        with self._database.transaction(write=True):
            self._database.write("DELETE FROM recordings WHERE id = ?", recording.id)
            if not recording.learnt:
                self._cache.forget(person)

    def people_by_door(self) -> dict[str, int]:
        """How many people have enrolled at each door."""
        query = (
            "SELECT door, count(DISTINCT person) FROM recordings"
            " WHERE door NOT NULL AND NOT learnt GROUP BY door"
        )
        return dict(self._database.read(query))

    def count_with_audio(self) -> int:
        query = "SELECT count(*) FROM recordings WHERE feature_key IS NULL"
        return int(self._database.read(query)[0][0])

    def rename_feature_key(self, old: str, new: str) -> None:
        self._database.write(
            "UPDATE recordings SET feature_key = ? WHERE feature_key = ?", new, old
        )
