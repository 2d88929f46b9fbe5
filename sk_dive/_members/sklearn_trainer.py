"""Drive members that are not nets: by refitting, by ``partial_fit``, or not at all."""

import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator
from sk_dive._members.fitting import Recipe, steps_alone
from sk_dive._members.jobs import Job, run
from sk_dive._members.kinds import holds_net, is_frozen, is_incremental
from sk_dive._members.trainer import Budget, Span, Subset
from sk_dive._members.widening import reserve
from sk_dive._members.workers import Workers

#: Below this many samples and seconds a member, workers cost more than they save.
_SMALL_DATA, _QUICK = 500, 0.02
#: A member that takes more seconds than this to answer is worth sending to a worker.
_SLOW_ANSWER = 0.2
#: Answers from training are kept for later, if they are at most this many (128 MB).
_MOST_KEPT = 2**24
#: Jobs that carry their own rows are packed this many at a time.
_JOBS_AT_ONCE = 256


class SklearnTrainer:
    """Trains members through their own methods, in parallel where that pays.

    It has the methods of a :class:`Trainer`, but for ``answers`` in place of
    ``outputs``. Under a bound on their samples, each job carries its own rows.
    """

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
        self._bound = budget.bound(len(data))
        self._totals = [
            budget.total(steps_alone(recipe.template, budget.samples(len(data))))
            if is_incremental(recipe.template) and not _one_class(data)
            else None
            for recipe in recipes
        ]
        self.last_subsets: list[Subset | None] = [None] * len(recipes)
        self._worth_it: bool | None = True if len(data) > _SMALL_DATA else None
        #: By slot, the sorted rows that a member has answered for, and those answers.
        self._known: dict[int, tuple[Array, Array]] = {}
        # Nets in threads would share torch's generator.
        self._processes_only = any(holds_net(r.template) for r in recipes)

    def train(
        self, subsets: Sequence[Subset | None], span: Span, asked: Mapping[int, Array]
    ) -> tuple[list[int], int]:
        """Return the members that trained, and the most steps that one took.

        Each must then be able to answer for its ``asked`` rows.
        """
        keeps = sum(map(len, asked.values())) * self._data.task.n_outputs <= _MOST_KEPT
        jobs = {}
        for slot, subset in enumerate(subsets):
            recipe, total = self._recipes[slot], self._totals[slot]
            if subset is None or is_frozen(recipe.template):
                continue
            rows = asked.get(recipe.index, subset.rows[:1])
            rows = np.union1d(rows, self._reserve[0]) if self._bound else rows
            if total is None:
                if not _same(subset, self.last_subsets[slot]):
                    jobs[slot] = Job(recipe, None, rows, subset, 0, keeps)
            elif steps := len(span.steps(total)):
                jobs[slot] = Job(
                    recipe, self._members[slot], rows, subset, steps, keeps
                )
        if self._workers.side_by_side:
            # The largest first, so that no worker is left alone with one at the end.
            sizes = {slot: len(s.rows) for slot, s in enumerate(subsets) if s}
            jobs = dict(sorted(jobs.items(), key=lambda item: -sizes[item[0]]))
        results = self._train(list(jobs.values()))
        for (slot, job), (member, answers) in zip(jobs.items(), results, strict=True):
            self._members[slot], self.last_subsets[slot] = member, job.subset
            self._known.pop(slot, None)
            if answers is not None:
                self._known[slot] = job.asked, answers
        most = max((job.steps for job in jobs.values()), default=0)
        return [self.indices[slot] for slot in jobs], most

    def answers(self, asked: Mapping[int, Array]) -> dict[int, Array]:
        """Return each member's (len(rows), n_outputs) answers for its training rows."""
        answers, jobs = {}, []
        for slot, index in enumerate(self.indices):
            if (rows := asked.get(index)) is None:
                continue
            known = self._known.get(slot)
            if known and np.isin(rows, known[0]).all():
                answers[index] = known[1][np.searchsorted(known[0], rows)]
            else:
                jobs.append(Job(self._recipes[slot], self._members[slot], rows))
        results: list[Any] = []
        while len(results) < len(jobs):
            start = time.perf_counter()
            results.append(run(self._data, jobs[len(results)]))
            if time.perf_counter() - start > _SLOW_ANSWER:
                results += self._send(jobs[len(results) :])
        done = zip(jobs, results, strict=True)
        return answers | {job.recipe.index: own for job, (_, own) in done}

    def export(self) -> list[Estimator]:
        return list(self._members)

    def _train(self, jobs: list[Job]) -> list[Any]:
        done = []
        if jobs and self._worth_it is None and not self._workers.on_cluster:
            start = time.perf_counter()
            done = self._send(jobs[:1], worth_it=False)
            self._worth_it = time.perf_counter() - start > _QUICK
        return done + self._send(jobs[len(done) :], worth_it=bool(self._worth_it))

    def _send(self, jobs: list[Job], *, worth_it: bool = True) -> list[Any]:
        results = []
        for start in range(0, len(jobs), _JOBS_AT_ONCE):
            some = jobs[start : start + _JOBS_AT_ONCE]
            if self._bound:
                some = [job.with_own_rows(self._data, self._reserve[1]) for job in some]
            results += self._workers.map(
                run,
                [(job,) for job in some],
                processes_only=self._processes_only,
                worth_it=worth_it,
            )
        return results

    @cached_property
    def _reserve(self) -> tuple[Array, Array]:
        assert self._bound is not None
        return reserve(self._data, self._bound)


def _same(subset: Subset, last: Subset | None) -> bool:
    return (
        last is not None
        and np.array_equal(subset.rows, last.rows)
        and np.array_equal(subset.weight, last.weight)
    )


def _one_class(data: TrainingSet) -> bool:
    return data.y.ndim == 1 and data.task.n_outputs == 1
