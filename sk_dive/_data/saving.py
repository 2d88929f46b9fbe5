"""The version of the format in which estimators are saved."""

from typing import Any

#: Raise this when fitted state changes, and teach ``__setstate__`` the older form.
FORMAT_VERSION = 1

_KEY = "_sk_dive_format"


class Versioned:
    """Stamps pickles with the format version, and refuses those of a later release.

    List it before ``BaseEstimator``, or before the skorch class, among the bases.
    """

    def __getstate__(self) -> dict[str, Any]:
        state: Any = super().__getstate__()
        return {**(state or {}), _KEY: FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop(_KEY, FORMAT_VERSION)
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was saved in format {version}, but the "
                f"installed sk_dive reads formats up to {FORMAT_VERSION}; upgrade "
                "sk_dive to open it."
            )
        getattr(super(), "__setstate__", self.__dict__.update)(state)
