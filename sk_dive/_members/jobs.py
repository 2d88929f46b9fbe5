"""One member's work in one cycle, which may be done in another process."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from sk_dive._data.progress_bar import progress_bar
from sk_dive._data.rows import chunks, take_rows
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator
from sk_dive._members.aims import weighs_classes
from sk_dive._members.answers import NOT_FINITE, answer, answer_where_able
from sk_dive._members.fitting import MemberConfig, continue_fit, fit_afresh
from sk_dive._members.trainer import Subset, blame
from sk_dive._members.widening import widening


@dataclass(frozen=True, eq=False)
class Job:
    """Train a member on ``subset``, if there is one, and answer for the ``asked`` rows.

    A ``member`` takes ``steps`` more with ``partial_fit``, and None is fitted afresh.
    Rows are those of ``data``, or else of the training set that all jobs share. Unless
    the job ``keeps`` the answers, they only show that the member works.
    """

    config: MemberConfig
    member: Estimator | None
    asked: Array
    subset: Subset | None = None
    steps: int = 0
    keeps: bool = True
    data: TrainingSet | None = None

    def with_own_rows(self, data: TrainingSet, spare: Array) -> "Job":
        """Pack the rows that the job needs, and ``spare`` ones in case it fails."""
        if self.subset is None:
            asked = np.arange(len(self.asked))
            return replace(self, asked=asked, data=data.subset(self.asked))
        rows = np.unique(np.concatenate([self.asked, self.subset.rows, spare]))
        subset = replace(self.subset, rows=np.searchsorted(rows, self.subset.rows))
        asked = np.searchsorted(rows, self.asked)
        return replace(self, asked=asked, subset=subset, data=data.subset(rows))


class Result(NamedTuple):
    """The member if it trained, its answers if they are kept, and its training rows."""

    member: Estimator | None
    answers: Array | None
    rows: Array | None = None


def run(shared: TrainingSet, job: Job) -> Result:
    """Do a job.

    A model that fails on its subset, or on samples unlike it, gets more samples until
    it works. The class of its exception does not tell whether they are to blame, so
    only a failure on the last set of all is the member's own.
    """
    config = job.config
    data = (job.data or shared).with_columns(config.columns)
    with blame(config.index, config.template):
        if job.subset is None:
            X = take_rows(data.X, job.asked)
            return Result(None, answer_where_able(job.member, X, data.task))
        progress_bar().training(config.index)
        data, weighted = _as_seen_by(config, data, job.subset)
        for rows in widening(data, job.subset.rows, config.seed, config.most_samples):
            subset = Subset(rows, weighted[rows], job.subset.seed)
            try:
                if job.member is None:
                    member = fit_afresh(data, config, subset)
                else:
                    member = continue_fit(data, config, job.member, subset, job.steps)
                answers = _answers(member, data, job, rows)
            except MemoryError:
                raise
            except Exception as error:
                failure = error
            else:
                _refuse_unlabelled(member, data, rows)
                return Result(member, answers, rows)
        raise failure


def _as_seen_by(
    config: MemberConfig, data: TrainingSet, subset: Subset
) -> tuple[TrainingSet, Array]:
    """Return the data and the weights, less class weights if the member has its own."""
    weight = data.weight.copy()
    weight[subset.rows] = subset.weight
    if data.class_weight is None or not weighs_classes(config.template):
        return data, weight
    plain = data.without_class_weight
    return replace(data, weight=plain(data.weight), class_weight=None), plain(weight)


def _answers(
    member: Estimator, data: TrainingSet, job: Job, own: Array
) -> Array | None:
    """Ask the member, which must have an answer at least for its ``own`` rows."""
    parts = [np.empty((0, data.task.n_outputs))]
    for part in chunks(len(job.asked), data.task.n_outputs):
        rows = job.asked[part]
        outputs = answer(member, take_rows(data.X, rows), data.task, may_abstain=True)
        if np.isin(rows[np.isnan(outputs[:, 0])], own).any():
            raise ValueError(NOT_FINITE)
        parts += [outputs] * job.keeps
    return np.vstack(parts) if job.keeps else None


def _refuse_unlabelled(member: Estimator, data: TrainingSet, rows: Array) -> None:
    if data.y.ndim == 2 or hasattr(member, "predicts_indices_"):
        return
    labels = data.task.decode(np.unique(data.y[rows])).tolist()
    known = np.asarray(getattr(member, "classes_", labels)).tolist()
    if -1 in labels and -1 not in known:
        raise ValueError(
            "it reads the label -1 as 'unlabelled', but to the ensemble that is a "
            "class; drop those samples, or put the semi-supervised model around the "
            "ensemble, as in SelfTrainingClassifier(ensemble)"
        )
