"""Fit one model of any kind the way it would be fitted outside an ensemble."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator
from sk_dive._members.copies import seeded
from sk_dive._members.fitting import Recipe
from sk_dive._members.jobs import Job, run
from sk_dive._members.kinds import is_frozen, is_net
from sk_dive._members.members import Members, Setup
from sk_dive._members.repeats import check_repeats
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
    check_repeats(recipe.index, model, data)
    recipe = replace(recipe, template=seeded(model, recipe.seed, keep_given=True))
    return run(data, Job(recipe, None, np.arange(len(data)), subset, keeps=False))[0]


@contextmanager
def numbered(index: int) -> Iterator[None]:
    """Give a member that is run alone, as member 0, its true number in errors."""
    try:
        yield
    except MemberError as error:
        error.args = (str(error).replace("member 0", f"member {index}", 1),)
        raise
