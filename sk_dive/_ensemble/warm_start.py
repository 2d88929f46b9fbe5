"""What ``warm_start`` and ``partial_fit`` may take over from an earlier fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sk_dive._data.types import Estimator
from sk_dive._ensemble.digest import digest
from sk_dive._members.copies import fresh_copy
from sk_dive._members.kinds import is_frozen, is_incremental
from sk_dive._members.spec import listed_estimators
from sk_dive.aggregation import BaseAggregator

_WAY_OUT = "undo that change, or call fit with warm_start=False to start again."


@dataclass(frozen=True, eq=False)
class EarlierFit:
    """The members of a fitted ensemble, with None for any that never trained.

    ``origins`` holds what each began as, and ``settings`` all else that they depend on.
    """

    members: list[Estimator | None]
    origins: list[Estimator | None]
    settings: Mapping[str, Any]
    aggregator: BaseAggregator
    specialists: bool

    def members_for(
        self,
        origins: Sequence[Estimator | None],
        settings: Mapping[str, Any],
        call: str,
    ) -> list[Estimator | None]:
        """Return the members to go on from, or raise if they would ignore a change.

        A member that is refitted, or frozen, has nothing to lose by starting afresh.
        """
        for name, old in self.settings.items():
            if old != settings[name]:
                raise ValueError(
                    f"{call} goes on from the fitted members, but {name} changed from "
                    f"{old!r} to {settings[name]!r}; {_WAY_OUT}"
                )
        members = []
        for member, old, new in zip(self.members, self.origins, origins, strict=True):
            changed = digest(_params(old)) != digest(_params(new))
            if changed and any(_is_preset(m) or is_incremental(m) for m in (old, new)):
                raise ValueError(
                    f"{call} goes on from the fitted members, which keep the class and "
                    f"the parameters that they began with, but estimator={old!r} is "
                    f"now estimator={new!r}; {_WAY_OUT}"
                )
            members.append(None if changed or is_frozen(new) else member)
        return members


def origins_of(estimator: Any, n_members: int) -> list[Estimator | None]:
    """Return a copy of each member as the user wrote it, be that None or "tabular"."""
    listed = [fresh_copy(m) for m in listed_estimators(estimator)] or [None]
    return [listed[index % len(listed)] for index in range(n_members)]


def _is_preset(member: Any) -> bool:
    return isinstance(member, str | None)


def _params(member: Estimator) -> Any:
    if _is_preset(member) or is_frozen(member):
        return type(member)
    return type(member), member.get_params(deep=False)
