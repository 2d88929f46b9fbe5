"""The ``embedding`` parameter: which embedding an ensemble fits."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sk_dive._data.rows import is_slice_container
from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Estimator
from sk_dive._geometry.embedding import (
    given_embedding,
    learned_embedding,
    make_embedding,
)
from sk_dive._members.copies import seeded
from sk_dive._members.kinds import is_net
from sk_dive._members.used_columns import used_columns

_NAMES = "auto", "passthrough", "last_layer"


def check_embedding(spec: Any, members: Sequence[Estimator]) -> None:
    """Raise unless the parameter suits these members."""
    if isinstance(spec, str):
        valid = spec in _NAMES
    else:
        methods = "fit", "transform", "get_params"
        valid = not isinstance(spec, type) and all(hasattr(spec, m) for m in methods)
    if not valid:
        raise ValueError(
            f"embedding={spec!r} is not valid; pass a transformer, or one of "
            f"{', '.join(map(repr, _NAMES))}."
        )
    if spec == "last_layer" and not any(map(is_net, members)):
        raise ValueError(
            "embedding='last_layer' needs a skorch net among the members; pass "
            "embedding='auto'."
        )


def fit_embedding(
    spec: Any, members: Sequence[Estimator], data: TrainingSet, seed: int
) -> Estimator:
    """Fit an embedding, whose ``transform`` gives a dense matrix of finite numbers.

    Nets among ``members`` are initialised.
    """
    net = next(filter(is_net, members), None)
    if spec == "auto" and net is not None:
        # Distances between token ids mean nothing, and a data set may not fit memory.
        whole_numbers = isinstance(data.X, np.ndarray) and data.X.dtype.kind in "iu"
        if is_slice_container(data.X) or (whole_numbers and _reads_tokens(net)):
            spec = "last_layer"
    if spec == "last_layer":
        from sk_dive._members.skorch import LastLayer

        return make_embedding("last_layer", encoder=LastLayer(net, seed).fit(data))
    if spec == "auto":
        return learned_embedding(data, seed, used_columns(members, data, seed))
    transformer = None if spec == "passthrough" else seeded(spec, seed)
    return given_embedding(transformer, data, seed)


def _reads_tokens(net: Estimator) -> bool:
    """Tell whether a started net has a lookup table, and so takes integers as ids."""
    return any(hasattr(layer, "num_embeddings") for layer in net.module_.modules())
