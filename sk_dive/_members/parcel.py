"""Tasks and results on their way between processes, with any nets that they hold.

skorch gives its module to plain pickle, which cannot send a class that was defined in a
script or a notebook. So a net travels as its attributes, through cloudpickle.
"""

import io
import pickle
from typing import Any

import cloudpickle

from sk_dive._members.kinds import is_net


class Parcel:
    """Holds ``content``, which may have nets at any depth."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def __reduce__(self) -> tuple[Any, ...]:
        file = io.BytesIO()
        _Pickler(file, protocol=5).dump(self.content)
        return _open, (file.getvalue(),)


def call_parcel(data: Any, work: Parcel) -> Parcel:
    """Call the parcel's function on the data and its task, ready for the way back."""
    function, task = work.content
    return Parcel(function(data, *task))


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        if not is_net(value):
            return super().reducer_override(value)
        from sk_dive._members.skorch.twin import set_attributes

        return object.__new__, (type(value),), vars(value), None, None, set_attributes


def _open(payload: bytes) -> Parcel:
    return Parcel(pickle.loads(payload))
