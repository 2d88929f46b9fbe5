"""Train the members of one recipe on one training set. Nothing here validates."""

import re
import time
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from sk_dive._data.pairs import Pairs
from sk_dive._data.params import derive_seed
from sk_dive._data.progress_bar import progress_bar
from sk_dive._data.rows import chunks, take_rows
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive._ensemble.aggregator import Shown, aggregator_rows, reads_shortlists
from sk_dive._ensemble.curriculum import Curriculum, Record, start_record, trained
from sk_dive._ensemble.embedding import fit_embedding
from sk_dive._ensemble.recipes import FOLLOWING_SHARE, Phase, Recipe
from sk_dive._ensemble.regions import (
    BoundedCurriculum,
    Regions,
    capped,
    nearest_cells,
    random_subsets,
)
from sk_dive._ensemble.seeds import EMBEDDING, MEMBERS, SUBSETS
from sk_dive._ensemble.starts import (
    GENERAL,
    cells,
    cluster,
    general_start,
    member_folds,
    nearest,
)
from sk_dive._members.answers import member_outputs
from sk_dive._members.members import Members, MembersState, Setup
from sk_dive._members.trainer import MemberError
from sk_dive.aggregation import BaseAggregator


@dataclass(frozen=True, eq=False)
class Context:
    """What all recipes of a fit share.

    ``entries`` is the list of templates. ``names`` and ``setup.params`` have an item
    for each. ``setup.features`` and the ``warm`` members to go on from are found by
    their place. ``bound`` is ``samples_per_estimator``, if there are more samples than
    that. With ``n_members`` the model has exactly that many, whichever it uses.
    """

    entries: list[Estimator]
    names: list[str]
    setup: Setup
    embedding: Any
    seed: int
    n_samples: int
    bound: int | None = None
    n_members: int | None = None
    warm: Mapping[int, Estimator] = field(default_factory=dict)

    def entry(self, place: int) -> int:
        return place % len(self.entries)

    def templates(self, places: Sequence[int]) -> list[Estimator]:
        return [self.entries[self.entry(place)] for place in places]


@dataclass(frozen=True, eq=False)
class State:
    """A run after ``position`` phases.

    An untrained member is None. Some may have ``refused`` samples outside the run.
    ``centres`` are those of the start's regions, by the seed that found them. ``Z``
    is the embedding of the run's samples, which is kept to spare a pass over them.
    """

    position: int = 0
    members: list[Estimator | None] | None = None
    measured: MembersState | None = None
    embedding: Estimator = None
    assignment: Array | None = None
    records: tuple[Record, ...] = ()
    refused: bool = False
    centres: Mapping[int, Array] | None = None
    Z: Array | None = None


def train(run: "Run", fold: str = "") -> Iterator[Phase]:
    """Take the phases that remain, and yield each when the members have taken it.

    The progress bar shows ``fold``. A cross-fitted member stands for a fold itself.
    """
    phases, m = run.recipe.phases, len(run.recipe.places)
    member = f"member {{}}/{m}"
    if run.recipe.init == "folds":
        fold, member = f"{m} folds", f"fold {{}}/{m}"
    for phase in phases[run.position :]:
        progress_bar().at(f"{fold}, stage {phase.stage}".lstrip(", "), member)
        if phase.assigns:
            run.assignment, records = run.curriculum.run_stage(
                phase.stage, phase.cycles
            )
        else:
            run.assignment, records = run.train_on_start(phase)
        if run.records and run.records[-1]["stage"] == phase.stage:
            earlier = run.records.pop()  # It is a part of the same cycle.
            for key in "steps", "train_time":
                records[0][key] += earlier[key]
        run.records += records
        run.position += 1
        yield phase


class Run:
    """A recipe's members on ``data``. As a context, it owns the workers.

    Its members and its embedding see no other samples, unless the state brings them.
    """

    def __init__(
        self,
        context: Context,
        recipe: Recipe,
        data: TrainingSet,
        state: State,
        fold: int | None = None,
    ) -> None:
        self.context, self.recipe, self.data = context, recipe, data
        self.position, self.records = state.position, list(state.records)
        self.assignment, self.embedding = state.assignment, state.embedding
        self._refused, self._fold, self.centres = state.refused, fold, state.centres
        self._state, self._seed = state, derive_seed(context.seed, SUBSETS)

    def __enter__(self) -> Self:
        context, places = self.context, self.recipe.places
        self.members = Members(
            context.templates(places),
            self.data,
            derive_seed(context.seed, MEMBERS),
            self._setup(),
            self._state.members or [context.warm.get(place) for place in places],
        )
        self._regions = self._draw_regions(context.bound) if context.bound else None
        if self._regions:
            self.members.restrict(self._regions.pairs, self._regions.measured)
        if self._state.measured is not None:
            self.members.resume(self._state.measured)
        return self

    def __exit__(self, kind: Any, error: Any, trace: Any) -> None:
        self.members.__exit__(kind, error, trace)
        if isinstance(error, MemberError) and not str(error).startswith("In stage"):
            places, phases = self.recipe.places, self.recipe.phases
            stage = phases[min(self.position, len(phases) - 1)].stage
            message = re.sub(
                r"(?<=^member )\d+", lambda i: str(places[int(i[0])]), str(error)
            )
            error.args = (f"In stage {stage}, {message}",)

    def state(self) -> State:
        """Return what the run needs to go on. The members in it are not copies."""
        pairs = zip(self.members.estimators(), self.members.trained, strict=True)
        return State(
            self.position,
            [member if trained else None for member, trained in pairs],
            self.members.state(),
            self.embedding,
            self.assignment,
            tuple(self.records),
            self._refused,
            self.centres,
            vars(self).get("Z", self._state.Z),
        )

    def fit_embedding(self) -> Estimator:
        """Return the embedding, which is fitted when it is first needed."""
        if self.embedding is None:
            spec, seed = (
                self.context.embedding,
                derive_seed(self.context.seed, EMBEDDING),
            )
            members = self.members.estimators()
            self.embedding = fit_embedding(spec, members, self.data, seed)
        return self.embedding

    @cached_property
    def Z(self) -> Array:
        known = self._state.Z
        return self.fit_embedding().transform(self.data.X) if known is None else known

    @cached_property
    def curriculum(self) -> Curriculum:
        assert self.recipe.curriculum is not None
        parts = self.recipe.curriculum, self.members, self.Z, self._seed
        return (
            BoundedCurriculum(self._regions, *parts)
            if self._regions
            else Curriculum(*parts)
        )

    def train_on_start(self, phase: Phase) -> tuple[Array, list[Record]]:
        """Train the members on their start, and return who held which samples."""
        began, recipe, data = time.perf_counter(), self.recipe, self.data
        assert recipe.init is not None
        if self._regions:
            own = self._regions.start(recipe.init, int(recipe.size), data.y, self._seed)
            weights = own * data.weight[:, None]
        else:
            weights = capped(self._start(recipe.init), self.context.bound, self._seed)
        held = weights > 0
        if recipe.curriculum and recipe.init not in GENERAL:
            weights = np.where(
                self.curriculum.rare[:, None], data.weight[:, None], weights
            )
        steps = self.members.fit(weights, phase.span, self._seed)
        record = start_record(phase.stage, held, self.members.pairs)
        return held, [record | trained(weights, steps, began)]

    def shown_to(self, aggregator: BaseAggregator) -> Shown:
        """Ask the trained members about the samples that an aggregator learns from."""
        data, members, seed = self.data, self.members, self.context.seed
        local = members.pairs.shared or reads_shortlists(aggregator)
        pairs = members.pairs if local else Pairs.complete(members.pairs.n_members)
        rows, size = members.measured, pairs.width * data.task.n_outputs
        rows = rows[aggregator_rows(aggregator, len(rows), size, seed)]
        if local:
            parts = [members.outputs(rows[part]) for part in chunks(len(rows), size)]
            outputs = parts[0] if len(parts) == 1 else np.concatenate(parts)
        else:
            outputs = self.ask(take_rows(data.X, rows), pairs)
        if pairs.shared:
            outputs = outputs[:, members.trained[: pairs.width]]
            pairs = Pairs.complete(outputs.shape[1])
        Z = self.Z[rows] if aggregator.needs_embedding else np.empty((len(rows), 0))
        return Shown.of(data, rows, Z, outputs, pairs.take(rows))

    def ask(self, X: Samples, pairs: Pairs, asked: Array | None = None) -> Array:
        """Ask trained members about other samples. One that cannot answer gives NaN."""
        members, features = self.members.estimators(), self.members.setup.features
        pairs = Pairs(np.flatnonzero(self.members.trained)[pairs.members], len(members))
        outputs = member_outputs(
            members, X, self.data.task, asked, features, pairs, may_fail=True
        )
        self._refused |= bool(np.isnan(outputs[:, :, 0]).any())
        return outputs

    def users_assignment(self) -> Array | sparse.csr_array:
        """Return which member holds which of the user's rows: sparse, under a bound."""
        assert self.assignment is not None
        position = self.data.position
        held = self.assignment[position] & (position >= 0)[:, None]
        if not self.context.bound:
            return held
        pairs = Pairs(self.members.pairs.take(position).members, len(self.members))
        matrix = pairs.matrix(held)
        matrix.eliminate_zeros()
        return matrix

    def _start(self, init: str) -> Array:
        """Return the weights of a start. Numbers have no classes to deal into cells."""
        data, size, m = self.data, self.recipe.size, len(self.members)
        if init in GENERAL:
            templates = self.context.templates(self.recipe.places)
            return general_start(init, size, data, templates, self._seed)
        deals = init == "cells" and data.y.ndim == 1
        seeds = [derive_seed(self._seed, deal) for deal in range(min(int(size), m))]
        self.centres = self.centres or {
            seed: cluster(self.Z, m, seed)
            for seed in (seeds if deals else [self._seed])
        }
        if deals:
            return cells(self.Z, data.y, self.centres) * data.weight[:, None]
        return (
            nearest(self.Z, self.centres[self._seed], int(size)) * data.weight[:, None]
        )

    def _draw_regions(self, bound: int) -> Regions | None:
        recipe, m = self.recipe, len(self.members)
        if recipe.init == "subsets":
            return random_subsets(len(self.data), m, bound, self._seed)
        if recipe.curriculum is None:  # a control in a comparison
            return None
        width = max(recipe.curriculum.estimators_per_sample)
        return nearest_cells(self.Z, m, width, bound, self._seed)

    def _setup(self) -> Setup:
        context, recipe = self.context, self.recipe
        setup, places = context.setup, recipe.places
        n_cycles = (recipe.phases[-1].stage + 1) * len(recipe.phases[-1].cycles)
        share, held_out = recipe.share * (FOLLOWING_SHARE if recipe.follow else 1), None
        if recipe.init == "folds":
            held_out = member_folds(self.data, context.templates(places), self._seed)
        return replace(
            setup,
            budget=replace(setup.budget, n_cycles=n_cycles, share=share),
            features=setup.features and [setup.features[place] for place in places],
            params=setup.params and [setup.params[context.entry(p)] for p in places],
            held_out=held_out,
            folder=self._folder(),
            run=recipe.name.replace(" ", "_"),
            fold=self._fold if len(self.data) < context.n_samples else None,
        )

    def _folder(self) -> str:
        """Keep the files of nets apart from those of the fit's other runs."""
        recipe, position = self.recipe, self.data.position
        rival = (
            recipe.entry or recipe.follow or (recipe.specialists and recipe.open_ended)
        )
        folder = re.sub(r"\W", "_", recipe.name) if rival else ""
        if len(self.data) < self.context.n_samples:
            return f"subset_{zlib.crc32((position >= 0).tobytes()):08x}{folder}"
        return folder
