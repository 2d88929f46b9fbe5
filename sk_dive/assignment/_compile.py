"""How the solver's loops are compiled. Importing this module imports numba."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numba
import numpy as np

from sk_dive._data.types import Array

_jit: Callable[..., Any] = partial(
    numba.njit, nogil=True, error_model="numpy", no_cfunc_wrapper=True
)

#: For a loop that only other loops call; it is cached as part of them.
inner: Callable[..., Any] = _jit(forceinline=True, no_cpython_wrapper=True)


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on the first call, and keep the result on disk where that can be."""

    @cache
    def for_types(*types: Any) -> Callable[..., Any]:
        with suppress(Exception):  # There may be no folder to write in, or no JIT.
            kept = _jit(function, cache=True)
            try:
                kept.compile(types)
            except Exception:  # What is on disk is damaged, and this discards it.
                kept.recompile()
                kept.compile(types)
            return kept
        return _jit(function)

    def call(*args: Any) -> Any:
        return for_types(*map(numba.typeof, args))(*args)

    call.versions = for_types  # type: ignore[attr-defined]
    return call


def frozen(array: Array, dtype: type) -> Array:
    """Return a contiguous read-only view, so that one compilation serves all inputs."""
    view: Array = np.require(array, dtype, ["C", "A", "E"]).view()
    view.flags.writeable = False
    return view
