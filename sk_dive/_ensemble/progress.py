"""A fit between two stages: all that it needs to go on."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sk_dive._data.types import Array, Estimator
from sk_dive._ensemble.hold_out import judge, judging_stage
from sk_dive._ensemble.schedule import Record, Schedule
from sk_dive._members.members import Members, MembersState
from sk_dive._members.trainer import MemberError


@dataclass(eq=False)
class Progress:
    """What a checkpoint holds.

    If the fit ``chooses`` it, ``aggregator`` is only a placeholder while any sample is
    ``hidden`` from the members. ``stage`` is the next one to run. ``best`` holds the
    fitted attributes of the best stage so far, under early stopping.
    """

    seed: int
    aggregator: Any
    hidden: Array
    members: list[Estimator | None] | None = None
    chooses: bool = False
    stage: int = 0
    records: list[Record] = field(default_factory=list)
    embedding: Estimator = None
    team: MembersState | None = None
    schedule: dict[str, Any] = field(default_factory=dict)
    scores: list[float] = field(default_factory=list)
    best: dict[str, Any] | None = None

    def advance(self, team: Members, schedule: Schedule, Z: Array) -> None:
        """Run one stage, and choose the aggregator if its time has come."""
        last_hidden = judging_stage(team, schedule.clock.n_stages)
        try:
            self.records += schedule.run_stage(team, self.stage, self.hidden)
            if self.hidden.any() and self.stage == last_hidden:
                if self.chooses:
                    self.aggregator = judge(team, Z, self.hidden)
                self.hidden = np.zeros_like(self.hidden)
                schedule.finish(team, self.records[-1])
        except MemberError as error:
            error.args = (f"In stage {self.stage}, {error}",)
            raise
        self.stage += 1
        self.members = [
            member if trained else None
            for member, trained in zip(team.estimators(), team.trained, strict=True)
        ]
        self.team, self.schedule = team.state(), schedule.state()

    def history(self) -> dict[str, list[Any]]:
        """Give the records as columns, with NaN where a cycle has no value."""
        keys = dict.fromkeys(key for record in self.records for key in record)
        return {key: [r.get(key, np.nan) for r in self.records] for key in keys}
