"""Operators' passwords, and the waits that slow guessing at them."""

import secrets
import threading
from collections import OrderedDict

from argon2 import PasswordHasher
from argon2.exceptions import InvalidHashError, VerificationError

from rtverify.common.names import name_key
from rtverify.errors import ClaimError, RtverifyError
from rtverify.store.lockout import LockoutPolicy
from rtverify.store.logins import Login, Logins

LENGTHS = range(10, 1025)
FROM_AN_ADDRESS = LockoutPolicy(5, 900.0, 86_400.0)
AT_A_NAME = LockoutPolicy(20, 300.0, 3600.0)
"""More are allowed at a name, so that one stranger cannot keep its operator out."""

MOST_REMEMBERED = 10_000

_HASHER = PasswordHasher()


def hashed(password: str) -> str:
    if len(password) not in LENGTHS:
        raise RtverifyError(f"a password has {LENGTHS.start} to {LENGTHS[-1]} characters")
    return _HASHER.hash(password.encode(errors="replace"))


class Doorkeeper:
    """It checks one password at a time, so that guesses cannot outrun their waits."""

    def __init__(self, logins: Logins) -> None:
        self._logins, self._turn = logins, threading.Lock()
        self._nobodys = hashed(secrets.token_hex())  # so that a wrong name takes as long
        self._runs: OrderedDict[tuple[LockoutPolicy, str], tuple[int, float]] = OrderedDict()

    def sign_in(self, name: str, password: str, address: str, now: float) -> Login | None:
        """None if either is wrong. Raises `ClaimError` during a wait."""
        runs = ((FROM_AN_ADDRESS, address), (AT_A_NAME, name_key(name[:200])))
        with self._turn:
            failures = {run: self._failures(run, now) for run in runs}
            login = self._logins.operator(name)
            try:
                _HASHER.verify(
                    login.secret if login else self._nobodys, password.encode(errors="replace")
                )
            except (VerificationError, InvalidHashError):
                login = None
            for run, count in failures.items():
                self._runs.pop(run, None)
                if login is None:
                    self._runs[run] = (count + 1, now)
            while len(self._runs) > MOST_REMEMBERED:
                self._runs.popitem(last=False)
            return login

    def _failures(self, run: tuple[LockoutPolicy, str], now: float) -> int:
        policy, (count, last) = run[0], self._runs.get(run, (0, now))
        if (seconds := last + policy.wait_seconds(count) - now) > 0:
            raise ClaimError("wait", f"Too many tries. Wait {seconds:.0f} s.", seconds)
        return count if now - last < policy.memory_seconds else 0
