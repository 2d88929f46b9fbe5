"""The format in which estimators are saved.

A pickle names each class by its module. So that only exported names are frozen, they
take their public module, and private objects are saved as dicts.
"""

import sys
from typing import Any

from sk_dive._data.devices import pack_nets, unpack_nets
from sk_dive._data.migration import upgrade
from sk_dive._data.plain import from_plain, to_plain

#: Raise this when fitted state changes after a release, and extend ``migration.py``.
FORMAT_VERSION = 3

_FORMAT_KEY = "_sk_dive_format"


class Versioned:
    """Saves state in the current format, and opens that of every earlier one.

    List it before ``BaseEstimator``, or before the skorch class, among the bases.
    """

    def __getstate__(self) -> dict[str, Any]:
        state: Any = super().__getstate__()
        return {**pack_nets(to_plain(state or {})), _FORMAT_KEY: FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop(_FORMAT_KEY, 1)
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {version}, but the "
                f"installed sk_dive reads formats up to {FORMAT_VERSION}; upgrade "
                "sk_dive to open it."
            )
        if version < FORMAT_VERSION:
            state = upgrade(type(self), to_plain(state), version)
        super().__setstate__(from_plain(unpack_nets(state)))  # type: ignore[misc]


def publish(module: str) -> None:
    """Make pickles name the classes and functions in ``__all__`` by this module."""
    for name in sys.modules[module].__all__:
        if callable(value := getattr(sys.modules[module], name)):
            value.__module__ = module
