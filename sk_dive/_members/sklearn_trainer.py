"""Drive members that are not nets: by refitting, by ``partial_fit``, or not at all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator
from sk_dive._members.fitting import MemberConfig, data_for, steps_alone
from sk_dive._members.jobs import Job, Result, run
from sk_dive._members.kinds import holds_net, is_frozen, is_incremental, takes_encoded
from sk_dive._members.trainer import Budget, Span, Subset
from sk_dive._members.widening import reserve
from sk_dive._members.workers import Workers
from sk_dive.preprocessing._encoded import EncodedTable

#: On at most this many samples, workers take longer to start than most members to fit.
_SMALL_DATA = 500
#: Answers from training are kept for later, if they are at most this many (128 MB).
_MOST_KEPT = 2**24
#: Jobs that carry their own rows are packed this many at a time.
_JOBS_AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class LastFit:
    """A member's last subset, the rows that it needed, and what it then answered."""

    subset: Subset
    rows: Array | None
    asked: Array
    answers: Array | None


class SklearnTrainer:
    """Trains members through their own methods, in parallel where that pays.

    It has the methods of a :class:`Trainer`, but for ``answers`` in place of
    ``outputs``. Under a bound on their samples, each job carries its own rows.
    """

    engine = "separate"

    def __init__(
        self,
        configs: Sequence[MemberConfig],
        members: Sequence[Estimator],
        data: TrainingSet,
        budget: Budget,
        workers: Workers,
    ) -> None:
        self.indices = [config.index for config in configs]
        self._configs = configs
        self._members = list(members)
        self._data = data
        self._workers = workers
        self._bound = budget.bound(len(data))
        self._totals = [
            budget.total(steps_alone(config.template, budget.samples(len(data))))
            if is_incremental(config.template) and not _one_class(data)
            else None
            for config in configs
        ]
        self.last_fits: dict[int, LastFit] = {}
        # Nets in threads would share torch's generator.
        self._processes_only = any(holds_net(r.template) for r in configs)

    def train(
        self, subsets: Sequence[Subset | None], span: Span, asked: Mapping[int, Array]
    ) -> tuple[list[int], int]:
        """Return the members that trained, and the most steps that one took.

        Each must then be able to answer for its ``asked`` rows.
        """
        keeps = sum(map(len, asked.values())) * self._data.task.n_outputs <= _MOST_KEPT
        jobs = {}
        for slot, subset in enumerate(subsets):
            config, total = self._configs[slot], self._totals[slot]
            if subset is None or is_frozen(config.template):
                continue
            rows = asked.get(config.index, subset.rows[:1])
            rows = np.union1d(rows, self._reserve[0]) if self._bound else rows
            if total is None:
                if not _same(subset, self.last_fits.get(config.index)):
                    jobs[slot] = Job(config, None, rows, subset, 0, keeps)
            elif steps := len(span.steps(total)):
                jobs[slot] = Job(
                    config, self._members[slot], rows, subset, steps, keeps
                )
        if self._workers.side_by_side:
            # The largest first, so that no worker is left alone with one at the end.
            sizes = {slot: len(s.rows) for slot, s in enumerate(subsets) if s}
            jobs = dict(sorted(jobs.items(), key=lambda item: -sizes[item[0]]))
        results = self._send(list(jobs.values()))
        for (slot, job), result in zip(jobs.items(), results, strict=True):
            assert job.subset is not None
            self._members[slot] = result.member
            self.last_fits[job.config.index] = LastFit(
                job.subset, result.rows, job.asked, result.answers
            )
        most = max((job.steps for job in jobs.values()), default=0)
        return [self.indices[slot] for slot in jobs], most

    def answers(self, asked: Mapping[int, Array]) -> dict[int, Array]:
        """Return each member's (len(rows), n_outputs) answers for its training rows."""
        answers, jobs = {}, []
        for slot, index in enumerate(self.indices):
            if (rows := asked.get(index)) is None:
                continue
            last = self.last_fits.get(index)
            if last and last.answers is not None and np.isin(rows, last.asked).all():
                answers[index] = last.answers[np.searchsorted(last.asked, rows)]
            else:
                jobs.append(Job(self._configs[slot], self._members[slot], rows))
        done = zip(jobs, self._send(jobs), strict=True)
        return answers | {
            job.config.index: np.asarray(own.answers) for job, own in done
        }

    def export(self) -> list[Estimator]:
        return list(self._members)

    def _send(self, jobs: list[Job]) -> list[Result]:
        results = []
        for start in range(0, len(jobs), _JOBS_AT_ONCE):
            some = list(map(self._with_data, jobs[start : start + _JOBS_AT_ONCE]))
            done = self._workers.map(
                run,
                [(job,) for job in some],
                processes_only=self._processes_only,
                worth_it=len(self._data) > _SMALL_DATA,
            )
            for job, result in zip(some, done, strict=True):
                table = job.data and job.data.X
                if takes_encoded(result.member) and isinstance(table, EncodedTable):
                    result.member.encoder_ = table.encoder  # A worker returns a copy.
            results += done
        return results

    def _with_data(self, job: Job) -> Job:
        """Attach a job's samples, if they are not those that all the workers hold."""
        data = data_for(job.config.template, self._data, job.config.columns)
        if data is not self._data and job.member is not None:
            # A member from an earlier fit has another encoder, or is a constant.
            shared = getattr(job.member, "encoder_", None) is data.X.encoder
            data = data if shared else self._data
        if self._bound:
            return job.with_own_rows(data, self._reserve[1])
        return job if data is self._data else replace(job, data=data)

    @cached_property
    def _reserve(self) -> tuple[Array, Array]:
        assert self._bound is not None
        return reserve(self._data, self._bound)


def _same(subset: Subset, last: LastFit | None) -> bool:
    return (
        last is not None
        and np.array_equal(subset.rows, last.subset.rows)
        and np.array_equal(subset.weight, last.subset.weight)
    )


def _one_class(data: TrainingSet) -> bool:
    return data.y.ndim == 1 and data.task.n_outputs == 1
