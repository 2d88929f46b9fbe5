"""Cross-validate what "auto" chooses, before the fit of a small table.

A fifth of a small table is too few samples to tell two starts or routers apart. So the
members are first trained on each fold, which leaves the real fit with nothing to hide.
To keep that cheap they get only their first samples, and no curriculum.
"""

from collections.abc import Callable, Iterable
from typing import Any

from sk_dive._data.types import Array
from sk_dive._ensemble.hold_out import evidence
from sk_dive._ensemble.schedule import Schedule
from sk_dive._members.members import Members
from sk_dive._members.trainer import Span
from sk_dive.aggregation import BaseAggregator
from sk_dive.aggregation._auto import choose_aggregator


def rehearse(
    folds: Iterable[Array],
    new_team: Callable[[], Members],
    prepare: Callable[[Members, Array], tuple[Array, Schedule]],
) -> tuple[BaseAggregator, dict[str, Any]]:
    """Give the best aggregator, and the schedule's state that selects the best start.

    Each fold marks the samples to hide. ``prepare(team, hidden)`` gives the samples in
    an embedding that is learned without those, and a schedule in it.
    """
    by_fold = []
    for hidden in folds:
        # A new team, since a member that gets no samples keeps what it last learned.
        with new_team() as team:
            Z, schedule = prepare(team, hidden)
            states, answers = [], []
            for state, weights in schedule.openings(team):
                schedule.teach(team, weights, hidden, Span())
                states.append(state)
                answers.append(evidence(team, Z, hidden))
        by_fold.append(answers)
    choices = [choose_aggregator(*start) for start in zip(*by_fold, strict=True)]
    best = min(range(len(choices)), key=lambda start: round(choices[start][1], 9))
    return choices[best][0], states[best]
