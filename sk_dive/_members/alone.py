"""Fit one model of any kind the way it would be fitted outside an ensemble."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from sklearn.base import clone

from sk_dive._data.params import derive_seed
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator
from sk_dive._members.fitting import Recipe, refit
from sk_dive._members.kinds import is_frozen, is_net, params_named
from sk_dive._members.members import Members, Setup
from sk_dive._members.sklearn_trainer import check_repeats
from sk_dive._members.trainer import MemberError, Subset


def fit_alone(
    data: TrainingSet, recipe: Recipe, rows: Array | None = None
) -> Estimator:
    """Fit a copy of the recipe's model on ``rows`` of the data, or on all of it.

    Unlike the members of a curriculum, it is trained by its own ``fit`` even if it
    has ``partial_fit``, and it keeps any seed that the user gave it.
    """
    model = recipe.template
    if is_frozen(model):
        return model
    rows = np.arange(len(data)) if rows is None else rows
    subset = Subset(rows, data.weight[rows], recipe.seed)
    if is_net(model):
        setup = Setup(folder=f"fit_{recipe.index}_{zlib.crc32(rows.tobytes()):08x}")
        with (
            numbered(recipe.index),
            Members([model], data, recipe.seed, setup) as members,
        ):
            members.train([subset])
            return members.export()[0]
    check_repeats(recipe, data)
    seeds = {
        name: derive_seed(recipe.seed, index)
        for index, (name, own) in enumerate(params_named(model, "random_state").items())
        if own is None
    }
    seeded = clone(model).set_params(**seeds)
    return refit(data, replace(recipe, template=seeded), subset)[0]


@contextmanager
def numbered(index: int) -> Iterator[None]:
    """Give a member that is run alone, as member 0, its true number in errors."""
    try:
        yield
    except MemberError as error:
        error.args = (str(error).replace("member 0", f"member {index}", 1),)
        raise
