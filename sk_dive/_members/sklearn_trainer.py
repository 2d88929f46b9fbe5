"""Drive members that are not nets: by refitting, by ``partial_fit``, or not at all."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from sk_dive._data.memory import check_memory
from sk_dive._data.rows import take_columns, take_rows
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator
from sk_dive._members.fitting import (
    Recipe,
    continue_fit,
    losses_of,
    refit,
    steps_alone,
)
from sk_dive._members.kinds import is_frozen, is_incremental, takes_weights
from sk_dive._members.pool import answer
from sk_dive._members.trainer import Budget, Span, Subset, Trainer, blame
from sk_dive._members.workers import Workers

#: Below this many samples and seconds a member, workers cost more than they save.
_SMALL_DATA, _QUICK = 500, 0.02
#: A member that takes more seconds than this to answer is worth sending to a worker.
_SLOW_ANSWER = 0.2
#: A repeated value is a float64, and most members copy it.
_BYTES_PER_CELL = 16


class SklearnTrainer(Trainer):
    """Trains members through their own methods, in parallel where that pays."""

    engine = "separate"

    def __init__(
        self,
        recipes: Sequence[Recipe],
        members: Sequence[Estimator],
        data: TrainingSet,
        budget: Budget,
        workers: Workers,
    ) -> None:
        self.indices = [recipe.index for recipe in recipes]
        self._recipes = recipes
        self._members = list(members)
        self._data = data
        self._workers = workers
        self._totals = [
            budget.total(steps_alone(recipe.template, len(data)))
            if is_incremental(recipe.template) and not _one_class(data)
            else None
            for recipe in recipes
        ]
        self.last_subsets: list[Subset | None] = [None] * len(recipes)
        self._worth_it: bool | None = True if len(data) > _SMALL_DATA else None
        #: Each member's losses on the training set, where training measured them.
        self.known_losses: dict[int, Array] = {}
        for recipe, total in zip(recipes, self._totals, strict=True):
            if total is None and not is_frozen(recipe.template):
                check_repeats(recipe, data)

    def train(self, subsets: Sequence[Subset | None], span: Span) -> int:
        tasks: dict[int, tuple[Any, ...]] = {}
        most = 0
        for slot, subset in enumerate(subsets):
            recipe, total = self._recipes[slot], self._totals[slot]
            if subset is None or is_frozen(recipe.template):
                continue
            if total is None:
                if not _same(subset, self.last_subsets[slot]):
                    tasks[slot] = recipe, None, subset, 0
            elif steps := len(span.steps(total)):
                tasks[slot] = recipe, self._members[slot], subset, steps
                most = max(most, steps)
        if self._workers.side_by_side:
            # The largest first, so that no worker is left alone with one at the end.
            tasks = dict(sorted(tasks.items(), key=lambda item: -len(item[1][2].rows)))
        results = self._run(list(tasks.values()))
        for slot, (member, losses) in zip(tasks, results, strict=True):
            self._members[slot] = member
            self.last_subsets[slot] = subsets[slot]
            self.known_losses[self.indices[slot]] = losses
        return most

    def _run(self, tasks: list[tuple[Any, ...]]) -> list[Any]:
        done = []
        if tasks and self._worth_it is None and not self._workers.on_cluster:
            start = time.perf_counter()
            done = [_train(self._data, *tasks[0])]
            self._worth_it = time.perf_counter() - start > _QUICK
        rest = tasks[len(done) :]
        return done + self._workers.map(_train, rest, worth_it=bool(self._worth_it))

    def outputs(self, rows: Array, asked: Array | None = None) -> Array:
        shape = len(rows), len(self._members)
        asked = np.ones(shape, dtype=bool) if asked is None else asked
        slots = np.flatnonzero(asked.any(axis=0)).tolist()
        tasks = [(self._recipes[s], self._members[s], rows[asked[:, s]]) for s in slots]
        answers: list[Array] = []
        while len(answers) < len(tasks):
            start = time.perf_counter()
            answers.append(_answer(self._data, *tasks[len(answers)]))
            if time.perf_counter() - start > _SLOW_ANSWER:
                answers += self._workers.map(_answer, tasks[len(answers) :])
        outputs = np.zeros((*shape, self._data.task.n_outputs))
        for slot, own in zip(slots, answers, strict=True):
            outputs[asked[:, slot], slot] = own
        return outputs

    def export(self) -> list[Estimator]:
        return list(self._members)


def _train(
    data: TrainingSet,
    recipe: Recipe,
    member: Estimator | None,
    subset: Subset,
    steps: int,
) -> tuple[Estimator, Array]:
    if member is None:
        return refit(data, recipe, subset)
    member = continue_fit(data, recipe, member, subset, steps)
    with blame(recipe.index, member):
        return member, losses_of(member, data.with_columns(recipe.columns))


def _answer(data: TrainingSet, recipe: Recipe, member: Estimator, rows: Array) -> Array:
    X = take_columns(take_rows(data.X, rows), recipe.columns)
    with blame(recipe.index, member):
        return answer(member, X, data.task)


def _same(subset: Subset, last: Subset | None) -> bool:
    return (
        last is not None
        and np.array_equal(subset.rows, last.rows)
        and np.array_equal(subset.weight, last.weight)
    )


def _one_class(data: TrainingSet) -> bool:
    return data.y.ndim == 1 and data.task.n_outputs == 1


def check_repeats(recipe: Recipe, data: TrainingSet) -> None:
    """Raise if a member takes no weights and they cannot be given as repeats."""
    if takes_weights(recipe.template):
        return
    name = f"member {recipe.index} ({type(recipe.template).__name__})"
    repeats = data.weight.sum() / data.class_factor.min()
    shape = getattr(data.X, "shape", len(data))
    cells = data.X.nnz if sparse.issparse(data.X) else np.prod(shape)
    if repeats > len(data):
        check_memory(
            _BYTES_PER_CELL * repeats * (cells / len(data) + 2),
            f"Repeating samples {repeats:,.0f} times in all for {name}, which takes no "
            "sample_weight,",
            "pass smaller weights, or a member that takes them",
        )
    given = data.without_class_weight(data.weight)
    fractional = given[given % 1 != 0]
    if len(fractional):
        raise ValueError(
            f"{name} takes no sample_weight, and a weight of {fractional[0]} cannot be "
            "given to it as repeated samples; pass whole-number weights, or a member "
            "that takes them (a Pipeline does once its steps request them by metadata "
            "routing)."
        )
