"""Put the members of finished runs together, and fit their aggregator."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from sk_dive._data.pairs import Pairs
from sk_dive._data.rows import n_rows, take_rows
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive._ensemble.aggregator import (
    Shown,
    fit_aggregator,
    new_aggregator,
    reader_for,
)
from sk_dive._ensemble.blend import member_shares
from sk_dive._ensemble.curriculum import Record
from sk_dive._ensemble.recipes import Recipe
from sk_dive._ensemble.routing import route
from sk_dive._ensemble.selection import leaderboard
from sk_dive._ensemble.train import Context, Run, State
from sk_dive._ensemble.validation import Validated
from sk_dive._members.answers import member_outputs
from sk_dive._members.fitting import stand_in
from sk_dive.aggregation import BaseAggregator


@dataclass(frozen=True, eq=False)
class Part:
    """A recipe's members, as they have trained on ``data``."""

    recipe: Recipe
    data: TrainingSet
    state: State


@dataclass(frozen=True, eq=False)
class Model:
    """All that a fit leaves. Only the ``active`` members are ever asked.

    Its recipe, samples and records are those of the ``lead`` part. It is ``stopped`` if
    validation ended some members' training before their last step.
    """

    lead: Part
    places: Array
    members: list[Estimator]
    active: Array
    features: Sequence[Array] | None
    assignment: Any
    engine: str
    embedding: Estimator
    aggregator: BaseAggregator
    aggregator_samples: Array
    records: Sequence[Record]
    selection: dict[str, list[Any]] = field(
        default_factory=lambda: leaderboard([], "", {})
    )
    validation_score: float = np.nan
    constant_score: float = np.nan
    stage_scores: Mapping[int, float] = field(default_factory=dict)
    stopped: bool = False
    warnings: Sequence[str] = ()
    #: Whether the members aim away from the mean, without saying so.
    lean: bool = False
    validated: Validated | None = None

    def history(self) -> dict[str, list[Any]]:
        """Return ``history_``, with each stage's score in its last cycle."""
        columns = {key: [own[key] for own in self.records] for key in self.records[0]}
        if self.stage_scores:
            columns["validation_score"] = [
                self.stage_scores.get(stage, np.nan) if stage != following else np.nan
                for stage, following in pairwise([*columns["stage"], -1])
            ]
        return columns

    def answer(self, X: Samples) -> Array:
        """Answer for validation samples, even those that some member refuses."""
        active, task = np.flatnonzero(self.active), self.lead.data.task

        def ask(pairs: Pairs, asked: Array) -> Array:
            pairs = Pairs(active[pairs.members], len(self.members))
            return member_outputs(
                self.members, X, task, asked, self.features, pairs, may_fail=True
            )

        Z = np.empty((n_rows(X), 0))
        Z = self.embedding.transform(X) if self.aggregator.needs_embedding else Z
        routed = route(self.aggregator, Z, len(active), ask)
        return self.aggregator.combine(routed.outputs, routed.weights)


def assemble(
    context: Context,
    parts: Sequence[Part],
    unused: Sequence[Part],
    aggregator: BaseAggregator,
    shares: Mapping[int, float],
    *,
    embeds: bool,
    keeps_mean: bool,
) -> Model:
    """Return the model of these parts, of which only the first may be routed.

    ``shares`` are those of the entries, in a blend. The ``unused`` parts, and then
    constants, fill the places up to the number that the user asked for.
    """
    lead, aggregator = parts[0], new_aggregator(aggregator, context.seed)
    listed, members, asked, held, engines = list[int](), [], [], [], set()
    for part in *parts, *unused:
        with Run(context, part.recipe, part.data, part.state) as run:
            listed += part.recipe.places
            members += run.members.export()
            asked += list(run.members.trained & (part in parts))
            held.append(run.users_assignment())
            engines.add(run.members.engine)
            if part is lead:
                shown = run.shown_to(reader_for(aggregator, keeps_mean=keeps_mean))
                lean = shown.members_lean(_own_pairs(run, shown))
                embedding = run.fit_embedding() if embeds else run.embedding

    if missing := sorted(set(range(context.n_members or 0)) - set(listed)):
        listed += missing
        members += [stand_in(lead.data, lead.data.weight)] * len(missing)
        asked += [False] * len(missing)
        held.append(np.zeros((len(lead.data.position), len(missing)), dtype=bool))
    order, places = np.argsort(listed), np.sort(listed)
    members, active = [members[i] for i in order], np.array(asked)[order]
    assignment = sparse.hstack(held, "csr") if context.bound else np.hstack(held)

    leading = np.isin(places[active], lead.recipe.places)
    if parts[1:]:
        others = [members[i] for i in np.flatnonzero(active)[~leading]]
        X = take_rows(lead.data.X, shown.rows)
        outputs = np.empty((len(shown.y), len(leading), lead.data.task.n_outputs))
        outputs[:, leading] = shown.outputs
        outputs[:, ~leading] = member_outputs(others, X, lead.data.task, may_fail=True)
        shown = replace(shown, outputs=outputs, pairs=Pairs.complete(len(leading)))
    if shares:
        fixed = member_shares(shares, places[active] % len(context.entries))
        fixed[leading & aggregator.needs_embedding] = 0
        aggregator.set_params(fixed_shares=tuple(fixed.tolist()))
    fit_aggregator(aggregator, shown, keeps_mean=keeps_mean, lean=lean)
    return Model(
        lead,
        places,
        members,
        active,
        context.setup.features,
        assignment[:, order],
        engines.pop() if len(engines) == 1 else "mixed",
        embedding,
        aggregator,
        lead.data.source[shown.rows],
        lead.state.records,
        lean=lean,
    )


def _own_pairs(run: Run, shown: Shown) -> Array | bool:
    """Mark the pairs whose member trained on the sample, or is a generalist."""
    if shown.loss is None or not run.recipe.specialists or run.assignment is None:
        return True
    members, own = run.members, np.zeros(shown.outputs.shape[:2], dtype=bool)
    held = members.pairs.by_member(run.assignment)
    for index, (rows, slots) in shown.pairs.by_member(~own).items():
        member = members.trained.nonzero()[0][index] if shown.pairs.shared else index
        fitted = members.rows_fitted(member)
        fitted = held.get(member, [rows[:0]])[0] if fitted is None else fitted
        own[rows, slots] = np.isin(shown.rows[rows], fitted)
    return own
