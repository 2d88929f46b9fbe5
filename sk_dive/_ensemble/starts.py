"""Which samples the members hold before any loss is measured."""

from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import euclidean_distances

from sk_dive._data.params import derive_seed
from sk_dive._data.splits import common, validation_folds
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator
from sk_dive._members.kinds import is_tree, takes_validation

#: The centres or borders of regions are placed on at most this many samples.
MOST_CLUSTERED = 5000
#: After these starts every member has seen samples from everywhere.
GENERAL = "all", "bagging", "bootstrap", "folds", "subsets"
#: Cross-fitted members are each blind to one of this many folds.
N_FOLDS = 5


def general_start(
    init: str, size: float, data: TrainingSet, members: Sequence[Estimator], seed: int
) -> Array:
    """Return how much each generalist trains on each sample, as (n_samples, n_members).

    ``size`` is the draws a member for "bagging", which alone may leave a sample out.
    """
    m, everything = len(members), data.weight[:, None]
    weight = data.without_class_weight(data.weight)
    if init == "all":
        return np.broadcast_to(everything, (len(data), m))
    if init == "folds":
        held = np.ones((len(data), m), dtype=bool)
        for member, rows in enumerate(member_folds(data, members, seed)):
            held[rows, member] = False
        return (held | common(data)[:, None]) * everything
    if init == "bagging":
        return bootstrap(weight, m, size, seed) * data.class_factor[:, None]
    drawn = balanced_bootstrap(weight, m, seed) * data.class_factor[:, None]
    # A member that stops early differs from the others by the fold it stops on.
    return np.where(list(map(takes_validation, members)), everything, drawn)


def member_folds(
    data: TrainingSet, members: Sequence[Estimator], seed: int
) -> list[Array]:
    """Return the fold that each member is blind to, as in repeated cross-validation.

    Single trees gain more from differing than from samples, so many of them take
    halves. That would harm a steadier model.
    """
    n_members, folds = len(members), list[Array]()
    halves = is_tree(members[0]) and n_members >= 2 * N_FOLDS
    n_folds = 2 if halves else min(N_FOLDS, n_members)
    for repeat in range(n_members):
        if len(folds) < n_members:
            folds += validation_folds(data, n_folds, derive_seed(seed, repeat))
    return (folds + [np.empty(0, dtype=np.intp)] * n_members)[:n_members]


def balanced_bootstrap(weight: Array, n_members: int, seed: int) -> Array:
    """Deal ``n_members`` copies of every sample at random, as (n_samples, n_members).

    Each member's counts are as in a bootstrap. But no sample is left out, or drawn more
    than another in all, so the members' average keeps the mean of the targets.
    """
    repeats = np.ceil(np.minimum(weight, 2**32)).astype(np.int64)
    chances = np.full(n_members, 1 / n_members)
    counts = np.random.default_rng(seed).multinomial(n_members * repeats, chances)
    return counts * (weight / repeats)[:, None]


def bootstrap(weight: Array, n_members: int, size: float, seed: int) -> Array:
    """Draw samples with replacement, and give (n_samples, n_members) counts.

    ``size`` is a number of draws if it is an integer, else a share of the samples.
    Whole-number weights count as repeated samples.
    """
    if isinstance(size, float):
        total = len(weight) if (weight % 1).any() else min(weight.sum(), 2.0**53)
        size = max(1, round(size * total))
    rng = np.random.default_rng(seed)
    return rng.multinomial(size, weight / weight.sum(), n_members).T.astype(float)


def cluster(Z: Array, n_members: int, seed: int) -> Array:
    """Return a k-means centre for each member, as (n_members, n_dimensions)."""
    rng = np.random.default_rng(seed)
    points = np.unique(Z[rng.permutation(len(Z))[:MOST_CLUSTERED]].round(6), axis=0)
    if len(points) > n_members:
        points = KMeans(n_members, random_state=seed).fit(points).cluster_centers_
    return points[np.arange(n_members) % len(points)]


def nearest(Z: Array, centres: Array, per_sample: int) -> Array:
    """Mark each sample's nearest centres, as (n_samples, n_members)."""
    order = np.argsort(euclidean_distances(Z, centres), axis=1, kind="stable")
    return order.argsort(axis=1) < per_sample


def cells(Z: Array, y: Array, centres: Mapping[int, Array]) -> Array:
    """Deal each region's classes to different members, as (n_samples, n_members).

    A member then holds classes that lie far apart, which even a weak one can tell
    apart. There is one deal for each seed in ``centres``.
    """
    deals = []
    for seed, own in centres.items():
        shift = np.random.default_rng(seed).permutation(max(y.max() + 1, len(own)))
        member = (nearest(Z, own, 1).argmax(axis=1) + shift[y]) % len(own)
        deals.append(member[:, None] == np.arange(len(own)))
    return np.any(deals, axis=0)
