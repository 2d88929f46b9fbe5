"""How the solver's loops are compiled. Importing this module imports numba."""

from collections.abc import Callable
from functools import partial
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
    try:
        return _jit(function, cache=True)
    except RuntimeError:  # No cache folder is writable.
        return _jit(function)


def frozen(array: Array, dtype: type) -> Array:
    """Give a contiguous read-only view, so that one compilation serves all inputs."""
    view: Array = np.require(array, dtype, ["C", "A", "E"]).view()
    view.flags.writeable = False
    return view
