"""Fit one model of any kind the way it would be fitted outside an ensemble."""

import time
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np

from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Array, Estimator
from sk_dive._members.copies import seeded
from sk_dive._members.fitting import MemberConfig
from sk_dive._members.jobs import Job, run
from sk_dive._members.kinds import is_frozen, is_net
from sk_dive._members.members import Members, Setup
from sk_dive._members.repeats import check_repeats
from sk_dive._members.trainer import MemberError, Subset

_TIMED_SAMPLES = 200


def fit_alone(
    data: TrainingSet, config: MemberConfig, rows: Array | None = None
) -> Estimator:
    """Fit a copy of the config's model on ``rows`` of the data, or on all of it.

    Unlike the members of a curriculum, it is trained by its own ``fit`` even if it
    has ``partial_fit``, and it keeps any seed that the user gave it.
    """
    model = config.template
    if is_frozen(model):
        return model
    rows = np.arange(len(data)) if rows is None else rows
    subset = Subset(rows, data.weight[rows], config.seed)
    if is_net(model):
        setup = Setup(folder=f"fit_{config.index}_{zlib.crc32(rows.tobytes()):08x}")
        with (
            numbered(config.index),
            Members([model], data, config.seed, setup) as members,
        ):
            members.train([subset])
            return members.export()[0]
    check_repeats(model, data)
    config = replace(config, template=seeded(model, config.seed, keep_given=True))
    job = Job(config, None, np.arange(len(data)), subset, keeps=False)
    return run(data, job).member


def seconds_alone(data: TrainingSet, model: Estimator) -> float:
    """Time a fit on a few of the samples, to tell cheap models from costly ones."""
    rows = np.sort(np.random.default_rng(0).permutation(len(data))[:_TIMED_SAMPLES])
    began = time.perf_counter()
    with suppress(MemberError), warnings.catch_warnings(action="ignore"):
        fit_alone(data.subset(rows), MemberConfig(0, model, 0))
    return time.perf_counter() - began


@contextmanager
def numbered(index: int) -> Iterator[None]:
    """Put its true number into the errors of a member that runs alone, as member 0."""
    try:
        yield
    except MemberError as error:
        error.args = (str(error).replace("member 0", f"member {index}", 1),)
        raise
