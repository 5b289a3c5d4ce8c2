"""Running a list of trials: each recording analysed once, on all cores, in constant memory."""

import functools
import itertools
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import msgspec

from rtverify.audio.files import read_audio
from rtverify.common.parallel import Report, ordered_map, silent
from rtverify.errors import AudioError, ClaimError, DamageError, EnrolmentError, RtverifyError
from rtverify.evaluation.claimed import ClaimedRecordings
from rtverify.evaluation.trials import SecondAnswer, Trial
from rtverify.site.site import Site
from rtverify.verify.model import Model
from rtverify.verify.pipeline import FeaturePipeline, Pipelines
from rtverify.verify.verifier import ClaimedVoice

R = TypeVar("R")

CLAIMS_KEPT = 1024
FILES_A_JOB = 4
FILES_WORTH_FORKING = 16


class BlindTrial(NamedTuple):
    """A trial without its label, which therefore cannot affect the result."""

    path: str
    speaker: str
    prompt: str | None
    enrolment: str | None
    second: SecondAnswer | None

    @classmethod
    def of(cls, trial: Trial) -> "BlindTrial":
        return cls(trial.path, trial.speaker, trial.prompt, trial.enrolment, trial.second)


class Answers(NamedTuple):
    """A trial's recordings. The second is read only if it is asked for."""

    first: FeaturePipeline
    prompt: str | None
    second_prompt: str | None
    second: Callable[[], FeaturePipeline]


class Runner(Generic[R]):
    """Gives each trial what `judge` makes of it, or else what `excuse` makes of its error.

    With a `door`, a claim of somebody who may not use it is such an error.
    """

    def __init__(
        self,
        site: Site,
        judge: Callable[[ClaimedVoice, Answers], R],
        excuse: Callable[[str, str], R],
        kind: type[R],
        door: str | None = None,
    ) -> None:
        self._door, self._judging_door = door, site.settings.judging_door(door)
        self._read = functools.lru_cache(2)(lambda path: Pipelines(read_audio(path)))
        self._site, self._judge, self._excuse = site, judge, excuse
        self._decode = msgspec.msgpack.Decoder(kind).decode
        self._prepare = functools.lru_cache(CLAIMS_KEPT)(self._prepare_afresh)
        self._backend = site.backend()
        self._recordings = ClaimedRecordings(self._backend)  # with the gallery, before any fork

    def run(
        self, trials: Iterable[Trial], jobs: int | None = None, report: Report = silent
    ) -> Iterator[tuple[Trial, R]]:
        """The list is sorted by recording, and back again, in a temporary database on disk."""
        try:
            with closing(sqlite3.connect("")) as table:
                yield from self._run(table, trials, jobs, report)
        except sqlite3.Error as error:
            raise RtverifyError(f"cannot keep the list in the temporary folder: {error}") from error

    def run_one(self, trial: Trial) -> R:
        """Against the site as it is now."""
        if trial.enrolment is None:
            self._prepare.cache_clear()
        return next(self._file([BlindTrial.of(trial)]))

    def _run(
        self, table: sqlite3.Connection, trials: Iterable[Trial], jobs: int | None, report: Report
    ) -> Iterator[tuple[Trial, R]]:
        pack = msgspec.msgpack.encode
        table.executescript(
            "PRAGMA journal_mode=OFF; CREATE TABLE trials (path, claim, trial);"
            "CREATE TABLE results (claim PRIMARY KEY, result)"
        )
        rows = ((t.path, pack(BlindTrial.of(t)), pack(t)) for t in trials)
        table.executemany("INSERT INTO trials VALUES (?, ?, ?)", rows)
        table.execute(
            "CREATE TABLE claims AS SELECT DISTINCT path, claim FROM trials ORDER BY path"
        )
        (files,) = table.execute("SELECT count(DISTINCT path) FROM claims").fetchone()
        by_file = itertools.groupby(
            table.execute("SELECT * FROM claims ORDER BY rowid"), lambda row: row[0]
        )
        groups = ([claim for _, claim in group] for _, group in by_file)
        batches = iter(lambda: list(itertools.islice(groups, FILES_A_JOB)), [])
        if files < FILES_WORTH_FORKING and not self._backend.model.engine.slow:
            jobs = 1
        for done, results in enumerate(ordered_map(self._batch, batches, jobs)):
            table.executemany("INSERT INTO results VALUES (?, ?)", results)
            report("Scoring", (done + 1) * FILES_A_JOB, files)
        unpack = msgspec.msgpack.Decoder(Trial).decode
        query = "SELECT trial, result FROM trials CROSS JOIN results USING (claim)"
        for trial, result in table.execute(f"{query} ORDER BY trials.rowid"):
            yield unpack(trial), self._decode(result)

    def _batch(self, files: list[list[bytes]]) -> list[tuple[bytes, bytes]]:
        results: list[tuple[bytes, bytes]] = []
        for keys in files:
            claims = [msgspec.msgpack.decode(key, type=BlindTrial) for key in keys]
            results += zip(keys, map(msgspec.msgpack.encode, self._file(claims)), strict=True)
        return results

    def _file(self, claims: list[BlindTrial]) -> Iterator[R]:
        try:
            self._read(claims[0].path)
        except AudioError as error:
            yield from [self._excuse("unreadable", str(error))] * len(claims)
            return
        for claim in claims:
            try:
                claimed = self._prepare(claim.speaker, claim.enrolment, bool(claim.prompt))
                result = self._judge(claimed, self._answers(claim, claimed.model))
            except ClaimError as error:
                yield self._excuse(error.code, error.message)
            except DamageError as error:
                yield self._excuse("site_failed", str(error))
            except (AudioError, EnrolmentError) as error:
                yield self._excuse("unreadable", str(error))
            else:
                yield result

    def _answers(self, claim: BlindTrial, model: Model) -> Answers:
        path, prompt = claim.second or ("", None)
        first = self._read(claim.path).under(model, prompted=bool(claim.prompt))
        return Answers(
            first, claim.prompt, prompt, lambda: self._read(path).under(model, prompted=True)
        )

    def _prepare_afresh(self, speaker: str, enrolment: str | None, prompted: bool) -> ClaimedVoice:
        site = self._site
        # A member may be named like a recording, and is meant only if there is no such recording.
        if enrolment is None or (site.roster.find(speaker) and not Path(enrolment).exists()):
            site.roster.admit(speaker, self._door)
            return site.claim(speaker, prompted=prompted, door=self._judging_door)
        if prompted:
            raise ClaimError("no_digits", f"{speaker} is a recording, which has no enrolled digits")
        return self._backend.claimed(self._recordings.voiceprints(enrolment), site.settings)
