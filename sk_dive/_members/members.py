"""All the members of one fit, whatever their kinds, trained and measured as one."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from sk_dive._data.clock import Clock
from sk_dive._data.pairs import Pairs
from sk_dive._data.params import derive_seed
from sk_dive._data.rows import chunks
from sk_dive._data.shared_parts import copy_net
from sk_dive._data.task import MAX_LOSS, error_unit, member_losses
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator
from sk_dive._members.copies import seeded
from sk_dive._members.fitting import MemberConfig, data_for, stand_in
from sk_dive._members.kinds import (
    is_default_net,
    is_frozen,
    is_incremental,
    is_net,
    takes_validation,
)
from sk_dive._members.repeats import check_repeats
from sk_dive._members.sklearn_trainer import LastFit, SklearnTrainer
from sk_dive._members.trainer import Budget, Span, Subset, Trainer
from sk_dive._members.workers import Workers

_WHOLE_FIT = Span()


@dataclass(frozen=True, eq=False)
class Setup:
    """How members are run. Each sequence has one entry a member.

    A member that stops early does so on the ``validation`` samples that the user set
    aside, or else on its ``held_out`` rows. ``folder`` keeps the files of these nets
    apart from those of other fits in the same ensemble. Their logs name the ``run``
    and its validation ``fold``.
    """

    budget: Budget = Budget()  # noqa: RUF009
    engine: str = "auto"
    n_jobs: int | None = None
    reset_weights: bool | None = None
    devices: Sequence[Any] | None = None
    features: Sequence[Array] | None = None
    params: Sequence[Mapping[str, Mapping[str, Any]]] | None = None
    validation: TrainingSet | None = None
    held_out: Sequence[Array] | None = None
    folder: str = ""
    run: str = ""
    fold: int | None = None
    clock: Clock = field(default_factory=Clock)


@dataclass(frozen=True, eq=False)
class MembersState:
    """What a fit knows of its members, so that it can go on in another process."""

    losses: Array | None
    stale: Array
    last_fits: dict[int, LastFit]


class Members:
    """The members of one fit. Use it as a context, which owns the workers.

    Parameters
    ----------
    templates : list of estimators
        One a member, as :func:`sk_dive._members.spec.templates` gives them.
    data : TrainingSet
    seed : int
        Gives each member its own start.
    setup : Setup
    fitted : list of estimators or None, optional
        Members to go on from, which are copied. None in the list starts afresh.

    Attributes
    ----------
    trained : ndarray of shape (n_members,)
        Whether each member can answer yet.
    stepwise : ndarray of shape (n_members,)
        Whether each member learns step by step, and so gains from more cycles.
    engine : {"stacked", "separate", "mixed"}
    pairs : Pairs
        Each sample's shortlist: every member, until :meth:`restrict` is called.
    measured : ndarray of shape (n_measured,)
        The samples on which losses are measured, at first all.
    """

    def __init__(
        self,
        templates: Sequence[Estimator],
        data: TrainingSet,
        seed: int,
        setup: Setup = Setup(),
        fitted: Sequence[Estimator | None] | None = None,
    ) -> None:
        m = len(templates)
        self.data = data
        self._templates = templates
        self.setup = setup
        self._seeds = [derive_seed(seed, index) for index in range(m)]
        self._start = copies(fitted or [None] * m)
        nets = [i for i in range(m) if is_net(templates[i])]
        jobs_carry_rows = setup.budget.bound(len(data)) is not None
        shared = data.subset(np.arange(1)) if jobs_carry_rows else data
        self._workers = Workers(shared, setup.n_jobs, setup.clock)
        self.trained = np.array(
            [is_frozen(templates[i]) or self._start[i] is not None for i in range(m)]
        )
        self.stepwise = np.array([is_incremental(member) for member in templates])
        self.pairs, self.measured = Pairs.complete(m), np.arange(len(data))
        self._losses: Array | None = None
        self._stale = self.trained.copy()
        self._others = self._sklearn_trainer([i for i in range(m) if i not in nets])
        self._trainers: list[Trainer] = self._net_trainers(nets) if nets else []

    @property
    def engine(self) -> str:
        engines = {trainer.engine for trainer in self._all_trainers}
        return engines.pop() if len(engines) == 1 else "mixed"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._workers.__exit__(*error)

    def __len__(self) -> int:
        return len(self._templates)

    def restrict(self, pairs: Pairs, measured: Array) -> None:
        """Keep each member to the samples that shortlist it, from now on."""
        self.pairs, self.measured = pairs, measured
        self.trained[pairs.n_members :] = self._stale[pairs.n_members :] = False

    def fit(self, weights: Array, span: Span, seed: int) -> int:
        """Train each member on its samples, by the (n_samples, width) pairs' weights.

        Returns the most steps that one took.
        """
        subsets: list[Subset | None] = [None] * len(self)
        for member, (rows, slots) in self.pairs.by_member(weights > 0).items():
            own_seed = derive_seed(seed, member, *span.start.as_integer_ratio())
            subsets[member] = Subset(rows, weights[rows, slots], own_seed)
        return self.train(subsets, span)

    def train(self, subsets: Sequence[Subset | None], span: Span = _WHOLE_FIT) -> int:
        """Train each member on its subset, and return the most steps that one took."""
        moved, most = list[int](), 0
        for trainer in self._trainers:
            if steps := trainer.train([subsets[i] for i in trainer.indices], span):
                moved += [i for i in trainer.indices if subsets[i] is not None]
                most = max(most, steps)
        own = [subsets[index] for index in self._others.indices]
        others, steps = self._others.train(own, span, self._asked)
        self.trained[moved + others] = self._stale[moved + others] = True
        return max(most, steps)

    def losses(self) -> Array:
        """Return the (n_samples, width) losses, measuring only what has changed.

        A net answers from its random start. Any other member that has not trained
        yet has the greatest loss everywhere. A sample that is not measured has NaN.
        """
        y, width, loss = self.data.y, self.pairs.width, self.data.task.loss
        if self._losses is None:
            self._losses = np.full((len(y), width), np.nan, dtype=np.float32)
            self._losses[self.measured] = MAX_LOSS
        unit = error_unit(y, loss) if y.ndim == 2 else None
        fresh_nets = ~self.trained & [is_net(member) for member in self._templates]
        if (stale := self._stale | fresh_nets).any():
            for part in chunks(len(self.measured), width * self.data.task.n_outputs):
                rows = self.measured[part]
                new = member_losses(self.outputs(rows, stale), y[rows], loss, unit)
                renewed = stale[self.pairs.take(rows).members]
                self._losses[rows] = np.where(renewed, new, self._losses[rows])
        self._stale[:] = False
        return self._losses.copy()

    def outputs(
        self, rows: Array, members: Array | None = None, asked: Array | None = None
    ) -> Array:
        """Answer for training rows, as (len(rows), width, n_outputs).

        Only the members in the mask ``members`` answer: by default, the trained ones.
        Only the pairs in ``asked`` are needed. A missing answer is NaN.
        """
        members = self.trained if members is None else members
        pairs = self.pairs.take(rows)
        asked = members[pairs.table(len(rows))] & (True if asked is None else asked)
        places = pairs.by_member(asked)
        answers = self._others.answers({i: rows[at] for i, (at, _) in places.items()})
        for trainer in self._trainers:
            if places.keys() & trainer.indices:
                wide = Pairs(pairs.members, len(self)).dense(asked)[:, trainer.indices]
                own = trainer.outputs(rows, None if wide.all() else wide)
                for column, index in enumerate(trainer.indices):
                    if index in places:
                        answers[index] = own[places[index][0], column]
        outputs = np.zeros((len(rows), pairs.width, self.data.task.n_outputs))
        for index, place in places.items():
            outputs[place] = answers[index]
        return outputs

    def estimators(self) -> list[Estimator]:
        """Return the members as they are now, trained or not."""
        members = {
            index: member
            for trainer in self._all_trainers
            for index, member in zip(trainer.indices, trainer.export(), strict=True)
        }
        return [members[index] for index in range(len(self))]

    def export(self) -> list[Estimator]:
        """Return the fitted members, with a constant for any that never trained."""
        for trainer in self._trainers:
            trainer.finish()
        constant = None if self.trained.all() else stand_in(self.data, self.data.weight)
        return [
            member if trained else constant
            for member, trained in zip(self.estimators(), self.trained, strict=True)
        ]

    def rows_fitted(self, index: int) -> Array | None:
        """Return a member's last rows, with any that it needed beyond its subset."""
        last = self._others.last_fits.get(index)
        return last.rows if last else None

    def state(self) -> MembersState:
        """Return what :meth:`resume` needs."""
        losses = None if self._losses is None else self._losses.copy()
        return MembersState(losses, self._stale.copy(), dict(self._others.last_fits))

    def resume(self, state: MembersState) -> None:
        """Take up the state that went with the fitted members given at the start."""
        self._losses, self._stale = copy.copy(state.losses), state.stale.copy()
        self._others.last_fits = dict(state.last_fits)

    @property
    def _all_trainers(self) -> list[Trainer | SklearnTrainer]:
        return [*self._trainers, *[self._others] * bool(self._others.indices)]

    @cached_property
    def _asked(self) -> dict[int, Array]:
        """The measured samples that shortlist each member."""
        if self.pairs.shared:
            return dict.fromkeys(self.pairs.members.tolist(), self.measured)
        everyone = np.ones((len(self.measured), self.pairs.width), dtype=bool)
        places = self.pairs.take(self.measured).by_member(everyone)
        return {index: self.measured[rows] for index, (rows, _) in places.items()}

    def _sklearn_trainer(self, indices: list[int]) -> SklearnTrainer:
        setup = self.setup
        if indices and setup.engine == "stacked":
            name = type(self._templates[indices[0]]).__name__
            raise ValueError(
                f"engine='stacked' needs skorch nets, but member {indices[0]} is a "
                f"{name}; pass engine='auto'."
            )
        configs = [
            MemberConfig(
                index,
                seeded(self._templates[index], self._seeds[index]),
                self._seeds[index],
                setup.features[index] if setup.features else None,
                setup.params[index] if setup.params else {},
                self._validation(index),
                setup.budget.most_samples,
            )
            for index in indices
        ]
        for index in {id(self._templates[i]): i for i in reversed(indices)}.values():
            if not (self.stepwise[index] or is_frozen(self._templates[index])):
                check_repeats(self._templates[index], self.data)
        members = [
            config.template if self._start[i] is None else self._start[i]
            for i, config in zip(indices, configs, strict=True)
        ]
        return SklearnTrainer(configs, members, self.data, setup.budget, self._workers)

    def _validation(self, index: int) -> TrainingSet | None:
        held_out, features = self.setup.held_out, self.setup.features
        if held_out and takes_validation(template := self._templates[index]):
            return data_for(template, self.data, features).subset(held_out[index])
        return self.setup.validation

    def _net_trainers(self, indices: list[int]) -> list[Trainer]:
        from sk_dive._members.skorch import Place, net_trainers, start_nets

        setup = self.setup
        if setup.params and any(any(setup.params[i].values()) for i in indices):
            raise ValueError(
                "Fit parameters cannot be routed to skorch nets; put what the module "
                "needs into X with skorch.helper.SliceDict."
            )
        trainers: list[Trainer] = []
        for group in [[index] for index in indices] if setup.features else [indices]:
            data, aside, workers = self.data, setup.validation, self._workers
            if setup.features:
                data = data.with_columns(setup.features[group[0]])
                aside = aside and aside.with_columns(setup.features[group[0]])
                workers = Workers(data, 1, setup.clock)
            new = [index for index in group if self._start[index] is None]
            nets = {index: self._start[index] for index in group}
            if new:
                started = start_nets(
                    [self._templates[index] for index in new],
                    new,
                    [self._seeds[index] for index in new],
                    data,
                    reset_weights=setup.reset_weights,
                    devices=setup.devices,
                )
                nets.update(zip(new, started, strict=True))
            how = (
                setup.budget,
                workers,
                setup.engine,
                aside,
                setup.folder,
                setup.held_out,
                Place(setup.run or setup.folder, setup.fold),
            )
            trainers += net_trainers(list(nets.values()), group, data, *how)
        return trainers


def copies(members: Sequence[Estimator]) -> list[Estimator]:
    """Copy the members that train in place. Default nets still share an encoder."""
    encoders = [net.encoder_ for net in filter(is_default_net, members)]
    shared = {id(encoder): encoder for encoder in encoders}

    def copied(member: Estimator) -> Estimator:
        return copy_net(member, shared) if is_net(member) else copy.deepcopy(member)

    return [copied(m) if m is not None and is_incremental(m) else m for m in members]
