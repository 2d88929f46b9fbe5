"""A hash of data and parameters that is the same in every process.

A pickle will not do: that of a tensor holds its address, and that of a class only its
name, so an edited module would be taken for the old one.
"""

import hashlib
import inspect
import site
import sysconfig
import types
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from sk_dive._data.devices import is_tensor, on_host
from sk_dive._data.rows import chunks, column_labels, columns_of, is_frame, series_of
from sk_dive._members.kinds import is_net

_ATOMS = bool, int, float, complex, str, bytes, np.generic, np.dtype, type(None)
_INSTALLED = (
    *site.getsitepackages(),
    site.getusersitepackages(),
    sysconfig.get_path("stdlib"),
)


def digest(value: Any) -> str:
    """Return 32 hexadecimal digits that depend on the value and not on its identity."""
    hashed = hashlib.sha256()
    for piece in _pieces(value, ()):
        hashed.update(len(piece).to_bytes(8, "little"))
        hashed.update(piece)
    return hashed.hexdigest()[:32]


def _pieces(value: Any, inside: tuple[int, ...]) -> Iterator[bytes]:
    yield type(value).__qualname__.encode()
    if isinstance(value, _ATOMS):
        yield repr(value).encode()
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield repr((value.dtype, value.shape)).encode()
        rows = np.atleast_1d(value)
        for part in chunks(len(rows), rows[:1].size):
            yield rows[part].tobytes()
    elif id(value) not in inside:
        for part in _parts(value):
            yield from _pieces(part, (*inside, id(value)))
        yield b"end"


def _parts(value: Any) -> list[Any]:
    """Take a value apart into simpler ones."""
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(map(digest, value))
    if isinstance(value, dict | types.MappingProxyType):
        named = all(isinstance(key, str) for key in value)
        return sorted(value.items()) if named else list(value.items())
    if isinstance(value, np.ndarray):
        return [value.shape, *value.ravel()]
    if sparse.issparse(value):
        value = value.tocsr()
        return [value.shape, value.data, value.indices, value.indptr]
    if is_frame(value):
        dtypes = [repr(series.dtype) for series in series_of(value)]
        return [column_labels(value), dtypes, columns_of(value)]
    if is_tensor(value):
        return [str(value.dtype), value.requires_grad, on_host(value)]
    if is_net(value):
        return [type(value), vars(value)]
    if isinstance(value, type | types.FunctionType | types.CodeType):
        return _code_parts(value)
    if isinstance(value, types.ModuleType):
        return [value.__name__]
    try:
        reduced = value.__reduce_ex__(4)
    except TypeError:  # a lock or an open file: nothing that a model learns from
        return []
    if isinstance(reduced, str):
        return [reduced]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def _code_parts(value: Any) -> list[Any]:
    """Describe a class or a function by its name and by what its own code says."""
    if isinstance(value, types.CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    members = vars(value).values() if isinstance(value, type) else [value]
    functions = [inspect.unwrap(f) for f in members if inspect.isfunction(f)]
    own = [_settings_of(function) for function in functions if _is_users(function)]
    return [value.__module__, value.__qualname__, *own]


def _is_users(function: Any) -> bool:
    """Leave out installed code: torch rewrites an optimiser's class on first use."""
    if not inspect.isfunction(function):
        return False
    return not function.__code__.co_filename.startswith(_INSTALLED)


def _settings_of(function: Any) -> list[Any]:
    code, defaults = function.__code__, function.__defaults__ or ()
    read = [function.__globals__.get(n) for n in code.co_names if n.isupper()]
    read += [*defaults, *(function.__kwdefaults__ or {}).values()]
    return [code, *(value for value in read if isinstance(value, _ATOMS))]
