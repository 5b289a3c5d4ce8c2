"""Learning from accepts once they are published, on a thread that no decision waits for."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor

from rtverify.daemon.attempt import Attempt
from rtverify.errors import RtverifyError
from rtverify.site.learning import learn
from rtverify.site.site import Site

MOST_WAITING = 16
"""When so many accepts are waiting, a further one is not learnt from."""

log = logging.getLogger(__name__)


class Learner:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._thread = ThreadPoolExecutor(1)
        self._room = threading.Semaphore(MOST_WAITING)

    def offer(self, attempt: Attempt) -> None:
        if self._room.acquire(blocking=False):
            self._thread.submit(self._learn, attempt)

    def close(self) -> None:
        self._thread.shutdown()

    def _learn(self, attempt: Attempt) -> None:
        try:
            learn(self._site, attempt.verifier, attempt.door)
        except (RtverifyError, OSError) as error:
            log.error("%s: nothing was learnt from the accept: %s", attempt.door, error)
        except Exception:
            log.exception("%s: nothing was learnt from the accept", attempt.door)
        finally:
            self._room.release()
