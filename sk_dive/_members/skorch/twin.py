"""Shallow copies of a net.

``copy.copy`` will not do, since skorch's ``__getstate__`` pickles the module, the
criterion and the optimiser, and the copy would get new ones.
"""

from collections.abc import Mapping
from typing import Any

from sk_dive._data.types import Estimator


def twin(net: Estimator, **changes: Any) -> Estimator:
    """Return a net that shares every attribute with ``net``, except ``changes``."""
    return set_attributes(object.__new__(type(net)), vars(net) | changes)


def set_attributes(net: Estimator, attributes: Mapping[str, Any]) -> Estimator:
    """Copy the attributes of another net into ``net``, and return it."""
    for name, value in attributes.items():
        # skorch's __setattr__ would take a module for a new one, to be registered.
        object.__setattr__(net, name, value)
    return net
