"""Tell the members apart in their histories, and in the writer that they share."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from sk_dive._data.shared_parts import writers_of
from sk_dive._data.types import Estimator
from sk_dive._members.skorch.traits import own_callbacks

_KEYS = "member", "fold", "stage"


@dataclass(frozen=True)
class Place:
    """Where a net trains: as a member of which run, in which fold and stage."""

    run: str = ""
    fold: int | None = None
    member: int = 0
    stage: int = 0

    @property
    def tag(self) -> str:
        fold = "" if self.fold is None else f"fold_{self.fold}"
        return "/".join(filter(None, [self.run, fold, f"member_{self.member}"]))

    def record(self, net: Estimator) -> None:
        """Note the place in the net's present epoch."""
        for key in _KEYS:
            net.history.record(key, getattr(self, key))


@contextmanager
def tagged_writers(net: Estimator, place: Place) -> Iterator[None]:
    """Make the net's callbacks log to TensorBoard under the place's tag."""
    with ExitStack() as undo:
        for callback in own_callbacks(net):
            if isinstance(getattr(callback, "keys_ignored_", None), set):
                callback.keys_ignored_.update(_KEYS)  # They are no measurements.
            for name, writer in writers_of(callback).items():
                if hasattr(writer, "add_scalar"):
                    undo.callback(setattr, callback, name, writer)
                    setattr(callback, name, _Tagged(writer, place.tag))
        yield


@dataclass(frozen=True)
class _Tagged:
    """A ``SummaryWriter`` that puts a suffix on tags, so like curves lie together."""

    writer: Any
    suffix: str

    def __getattr__(self, name: str) -> Any:
        method = getattr(object.__getattribute__(self, "writer"), name)
        if not name.startswith("add_"):
            return method

        def add(*args: Any, **kwargs: Any) -> Any:
            for key in {"tag", "main_tag"} & kwargs.keys():
                kwargs[key] += f"/{self.suffix}"
            if args and isinstance(args[0], str):
                args = f"{args[0]}/{self.suffix}", *args[1:]
            return method(*args, **kwargs)

        return add
