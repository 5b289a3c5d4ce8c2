"""How kernels are compiled: once, at import, with a cache that may be missing or damaged."""

import pickle
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

P = ParamSpec("P")
R = TypeVar("R")

# Not `fastmath=True`, which would assume that nothing is NaN.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "arcp", "nsz", "afn"},
}


def kernel(signature: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Compile for this one signature. Nothing checks bounds, so a wrapper must check shapes.

    Call no other kernel from it: its cache would not notice a change in one.
    """

    def compile_(function: Callable[P, R]) -> Callable[P, R]:
        def build(cache: bool) -> Callable[P, R]:
            return cast(Callable[P, R], numba.njit(signature, cache=cache, **_OPTIONS)(function))

        try:
            try:
                return build(cache=True)
            except (EOFError, pickle.UnpicklingError):  # as a power cut leaves it
                FunctionCache(function).flush()
                return build(cache=True)
        except (RuntimeError, OSError):  # no folder can be written, or the disk is full
            return build(cache=False)

    return compile_
