"""Which samples the members hold before any loss is measured."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import euclidean_distances

from sk_dive._data.params import derive_seed
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array
from sk_dive._ensemble.shortlist import RANDOM_SUBSETS

#: k-means finds its centres on at most this many samples.
_MAX_CLUSTERED = 20_000
#: After these starts every member has seen samples from everywhere.
GENERAL = "all", "bagging", "bootstrap", RANDOM_SUBSETS


def start_weights(
    init: str, size: float, data: TrainingSet, Z: Array, n_members: int, seed: int
) -> Array:
    """Return how much each member trains on each sample, as (n_samples, n_members).

    ``size`` is the draws a member for "bagging", and the members a sample for
    "kmeans" and "cells". Only "bagging" may leave a sample to no member.
    """
    if init == "all":
        return np.broadcast_to(data.weight[:, None], (len(data), n_members))
    if init == "kmeans":
        return regions(Z, n_members, int(size), seed) * data.weight[:, None]
    if init == "cells":
        return cells(Z, data.y, n_members, int(size), seed) * data.weight[:, None]
    weight = data.without_class_weight(data.weight)
    if init == "bagging":
        return bootstrap(weight, n_members, size, seed) * data.class_factor[:, None]
    return balanced_bootstrap(weight, n_members, seed) * data.class_factor[:, None]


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


def regions(Z: Array, n_members: int, per_sample: int, seed: int) -> Array:
    """Give each sample to its nearest k-means centres, as (n_samples, n_members)."""
    rng = np.random.default_rng(seed)
    points = np.unique(Z[rng.permutation(len(Z))[:_MAX_CLUSTERED]].round(6), axis=0)
    if len(points) > n_members:
        points = KMeans(n_members, random_state=seed).fit(points).cluster_centers_
    distances = euclidean_distances(Z, points[np.arange(n_members) % len(points)])
    nearest = np.argsort(distances, axis=1, kind="stable")[:, :per_sample]
    chosen = np.zeros(distances.shape, dtype=bool)
    np.put_along_axis(chosen, nearest, True, axis=1)
    return chosen


def cells(Z: Array, y: Array, n_members: int, per_sample: int, seed: int) -> Array:
    """Deal each region's classes to different members, as (n_samples, n_members).

    A member then holds classes that lie far apart, which even a weak one can tell
    apart. Numbers have no classes, and are dealt by region alone.
    """
    if y.ndim == 2:
        return regions(Z, n_members, per_sample, seed)
    chosen = np.zeros((len(y), n_members), dtype=bool)
    for deal in range(min(per_sample, n_members)):
        own_seed = derive_seed(seed, deal)
        region = regions(Z, n_members, 1, own_seed).argmax(axis=1)
        shift = np.random.default_rng(own_seed).permutation(max(y.max() + 1, n_members))
        chosen[np.arange(len(y)), (region + shift[y]) % n_members] = True
    return chosen
