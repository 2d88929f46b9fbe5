"""What ``warm_start`` and ``partial_fit`` may take over from an earlier fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sk_dive._data.types import Array, Estimator
from sk_dive._ensemble.digest import digest
from sk_dive._members.kinds import is_frozen, is_incremental
from sk_dive.aggregation import BaseAggregator

_WAY_OUT = "undo that change, or call fit with warm_start=False to start again."


@dataclass(frozen=True, eq=False)
class EarlierFit:
    """The trained members of a fitted ensemble, by their places.

    ``origins`` is the list that they are copies of, with None for the default net, and
    ``settings`` all else that they depend on. ``seen`` is the sketch of their samples.
    """

    members: Mapping[int, Estimator]
    origins: Sequence[Estimator | None]
    settings: Mapping[str, Any]
    aggregator: BaseAggregator
    specialists: bool
    stopped: bool
    seen: Array | None

    def members_for(
        self,
        origins: Sequence[Estimator | None],
        settings: Mapping[str, Any],
        call: str,
    ) -> dict[int, Estimator | None]:
        """Return the members to go on from, or raise if they would ignore a change.

        A member that is refitted, or frozen, has nothing to lose by starting afresh.
        """
        for name, old in self.settings.items():
            if old != settings[name]:
                raise ValueError(
                    f"{call} goes on from the fitted members, but {name} changed from "
                    f"{old!r} to {settings[name]!r}; {_WAY_OUT}"
                )
        members = {}
        for place, member in self.members.items():
            old, new = (own[place % len(own)] for own in (self.origins, origins))
            changed = digest(_params(old)) != digest(_params(new))
            if changed and any(m is None or is_incremental(m) for m in (old, new)):
                raise ValueError(
                    f"{call} goes on from the fitted members, which keep the class and "
                    f"the parameters that they began with, but estimator={old!r} is "
                    f"now estimator={new!r}; {_WAY_OUT}"
                )
            members[place] = None if changed or is_frozen(new) else member
        return members


def _params(member: Estimator | None) -> Any:
    if member is None or is_frozen(member):
        return type(member)
    return type(member), member.get_params(deep=False)
