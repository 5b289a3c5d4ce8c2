"""Of a flood of like refusals, only one a second is logged or published."""

import math
import time
from collections.abc import Hashable


class Repeats:
    def __init__(self) -> None:
        self._seen_at: dict[Hashable, float] = {}

    def is_new(self, kind: Hashable) -> bool:
        now = time.monotonic()
        if is_new := now - self._seen_at.get(kind, -math.inf) >= 1:
            self._seen_at[kind] = now
        return is_new
