"""Spreading work over the cores, in order and in bounded memory."""

import gc
import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from rtverify.errors import RtverifyError

T = TypeVar("T")
R = TypeVar("R")

Report = Callable[[str, int, int], None]
"""Told the stage of some long work, how much of it is done, and how much there is."""

_job: Callable[[Any], Any]


def silent(stage: str, done: int, total: int) -> None:
    """The `Report` that tells nobody."""


def cores() -> int:
    return len(os.sched_getaffinity(0))


def ordered_map(
    job: Callable[[T], R],
    items: Iterable[T],
    jobs: int | None = None,
) -> Iterator[R]:
    """`job` of each item. Workers are forked, so only items and results are copied to and fro."""
    jobs = jobs or cores()
    if jobs == 1:
        yield from map(job, items)
        return
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(jobs, context, _begin, (job, os.getpid()))
    pending: deque[Future[R]] = deque()
    try:
        # A worker must not collect its parent's garbage: freeing an FFmpeg object would wait for
        # threads that were not forked with it. All workers are forked at the first submission.
        gc.freeze()
        pool.submit(os.getpid)
        gc.unfreeze()
        for item in items:
            pending.append(pool.submit(_run, item))
            if len(pending) > 3 * jobs:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenProcessPool as error:
        raise RtverifyError("a worker process was killed: is there enough memory?") from error
    finally:
        pool.shutdown(cancel_futures=True)


def _begin(job: Callable[[Any], Any], parent: int) -> None:
    global _job
    _job = job
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threadpool_limits(1)

    def follow_parent() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()


def _run(item: Any) -> Any:
    return _job(item)
