"""The ``aggregator`` parameter: check it, and fit it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from sk_dive._data.loss import Loss
from sk_dive._data.pairs import Pairs
from sk_dive._data.params import derive_seed, is_auto
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array
from sk_dive._ensemble.routing import filled
from sk_dive._ensemble.seeds import AGGREGATOR
from sk_dive._members.kinds import params_named
from sk_dive.aggregation import Average, BaseAggregator, LocalLoss
from sk_dive.aggregation._calibration import fit_mean, is_calibrated
from sk_dive.aggregation._mixing import mix
from sk_dive.aggregation._neighbors import Neighborhood, NeighborRouter
from sk_dive.aggregation._registry import AGGREGATORS, make_aggregator

#: An aggregator learns from at most this many member outputs (800 MB).
_MAX_OUTPUTS = 10**8
#: But it is given this many samples, if there are, however wide their outputs.
_FEWEST_SAMPLES = 1000
#: Members lean if their mean error is more than this share of their absolute error.
_LEAN = 0.1
_CALIBRATED = "auto", "local_loss", "dcs_knn", "gate", "loss_predict"


@dataclass(frozen=True, eq=False)
class Shown:
    """Some ``rows`` of a training set, with the outputs of their shortlists."""

    rows: Array
    Z: Array
    outputs: Array
    y: Array
    weight: Array
    pairs: Pairs
    loss: Loss | None

    @classmethod
    def of(
        cls, data: TrainingSet, rows: Array, Z: Array, outputs: Array, pairs: Pairs
    ) -> "Shown":
        y, weight = data.y[rows], data.weight[rows]
        return cls(rows, Z, outputs, y, weight, pairs, data.task.loss)

    def members_lean(self, own: Array | bool = True) -> bool:
        """Tell whether members that state no loss aim away from the mean.

        The errors of a model of the mean cancel on the samples that it trained on,
        which are its ``own`` pairs. Those of a robust model or a quantile do not.
        """
        if self.loss != Loss():
            return False
        errors = (self.y[:, None] - self.outputs) * self.weight[:, None, None]
        errors = np.nan_to_num(errors * np.atleast_3d(own)).reshape(-1, self.y.shape[1])
        return bool(np.any(abs(errors.sum(axis=0)) > _LEAN * abs(errors).sum(axis=0)))


def new_aggregator(spec: Any, seed: int, *, labels: bool = True) -> BaseAggregator:
    """Return a checked and seeded copy of an aggregator or of its name."""
    aggregator = make_aggregator(spec)
    aggregator._check_params()
    if not (labels or aggregator.supports_regression):
        raise ValueError(
            f"aggregator={spec!r} needs class labels; for regression pass one such "
            "as 'auto', 'local_loss' or 'average'."
        )
    seed = derive_seed(seed, AGGREGATOR)
    seeds = params_named(aggregator, "random_state")
    return aggregator.set_params(**{k: seed for k in seeds if seeds[k] is None})


@dataclass(frozen=True, eq=False)
class AggregatorParam:
    """The aggregator that the user has ``given``, or None for "auto".

    Some names leave it to the fit to calibrate, and an object never does. ``earlier``
    is the aggregator that the same members had before.
    """

    given: BaseAggregator | None
    calibrates: bool
    earlier: BaseAggregator | None = None

    @classmethod
    def of(
        cls, spec: Any, seed: int, earlier: Any = None, *, labels: bool
    ) -> "AggregatorParam":
        given = None if is_auto(spec) else new_aggregator(spec, seed, labels=labels)
        return cls(given, isinstance(spec, str) and spec in _CALIBRATED, earlier)

    def unvalidated(self, *, specialists: bool) -> BaseAggregator:
        """Return the aggregator to fit if nothing can be validated.

        An earlier choice and its calibration stand, but specialists are all routed.
        """
        given, earlier = self.given, self.earlier
        if given is None:
            kind = LocalLoss if specialists else Average
            if type(earlier) not in (LocalLoss, kind):
                return kind()
            routed = {"fixed_shares": None} if specialists else {}
            return clone(earlier).set_params(**routed)
        if not self.calibrates:
            return given
        if type(earlier) is type(given):
            return clone(earlier)
        # The offset keeps a class from being ruled out, however the members are mixed.
        return clone(given).set_params(offset=getattr(earlier, "offset", 0.0))


def reader_for(aggregator: BaseAggregator, *, keeps_mean: bool) -> BaseAggregator:
    """Return the aggregator, or one that reads outputs if only its mean needs them."""
    if aggregator.needs_outputs or not (keeps_mean and is_calibrated(aggregator)):
        return aggregator
    reader = LocalLoss()
    reader.needs_embedding = False
    return reader


def n_aggregator_samples(aggregator: BaseAggregator, n: int, cells: int) -> int:
    """Return how many of n samples an aggregator gets, at ``cells`` outputs each."""
    wanted = getattr(aggregator, "max_samples", None) or n
    affordable = _MAX_OUTPUTS // cells if aggregator.needs_outputs else 0
    return min(n, max(min(wanted, affordable), _FEWEST_SAMPLES))


def aggregator_rows(aggregator: BaseAggregator, n: int, cells: int, seed: int) -> Array:
    """Pick the sorted samples that an aggregator is shown."""
    most = n_aggregator_samples(aggregator, n, cells)
    if most == n:
        return np.arange(n)
    rng = np.random.default_rng(derive_seed(seed, AGGREGATOR))
    return np.sort(rng.choice(n, most, False))


def reads_shortlists(aggregator: BaseAggregator) -> bool:
    """Tell whether an aggregator can do with the outputs of each sample's shortlist.

    A subclass of a router may read its record as one of all the members.
    """
    return (
        isinstance(aggregator, NeighborRouter)
        and type(aggregator) in AGGREGATORS.values()
        and getattr(aggregator, "fixed_shares", None) is None
    )


def fit_aggregator(
    aggregator: BaseAggregator,
    shown: Shown,
    *,
    keeps_mean: bool = False,
    lean: bool = False,
) -> None:
    """Fit in place. Only a router learns where a member has no answer.

    If it ``keeps_mean``, a calibrated aggregator gets the mean of these samples,
    unless the members ``lean`` away from it or the loss is that of a quantile.
    """
    aggregator._loss = shown.loss
    Z = shown.Z if aggregator.needs_embedding else shown.Z[:, :0]
    routes = isinstance(aggregator, NeighborRouter)
    outputs = shown.outputs if routes else filled(shown.outputs)
    if shown.pairs.shared:
        aggregator.fit(Z, outputs, shown.y, sample_weight=shown.weight)
    else:
        assert isinstance(aggregator, NeighborRouter)
        aggregator._fit_shortlists(Z, outputs, shown.y, shown.weight, shown.pairs)
    if not (keeps_mean and is_calibrated(aggregator)):
        return
    if lean:
        aggregator.set_params(scale=1.0, offset=0.0)
    elif shown.loss is None or shown.loss.level is None:
        answers = _training_answers(aggregator, shown)
        aggregator.set_params(**fit_mean(answers, shown.y, shown.weight, aggregator))


def _training_answers(aggregator: Any, shown: Shown) -> Array:
    """Return a fitted aggregator's uncalibrated answers for its own samples.

    Each is routed as a new sample would be, by its neighbours and not by itself. But
    samples with the same features do meet each other.
    """
    outputs = filled(shown.outputs)
    if not isinstance(aggregator, NeighborRouter) or len(outputs) == 1:
        return mix(outputs, aggregator.select(shown.Z), aggregator.mixing)
    distances, indices = aggregator.index_.graph(aggregator.n_neighbors + 1)
    twinned = distances[:, [1]] == 0
    distances = np.where(twinned, distances[:, :-1], distances[:, 1:])
    indices = np.where(twinned, indices[:, :-1], indices[:, 1:])
    near = Neighborhood.of(distances, indices, shown.pairs, shown.pairs)
    return mix(outputs, aggregator._weigh(near), aggregator.mixing)
