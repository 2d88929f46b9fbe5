"""The solver's inputs, checked and put in one layout."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from sk_dive._data.params import check_number
from sk_dive._data.types import Array


@dataclass(frozen=True)
class Problem:
    """The terms of the objective; without diversity, ``similarity`` is empty."""

    reward: Array
    similarity: sparse.csr_array
    intra: float
    inter: float
    largest_gain: float


def check_problem(reward: Any, similarity: Any, intra: float, inter: float) -> Problem:
    """Refuse anything on which gains could grow, or memory be misread."""
    check_number("intra", intra)
    check_number("inter", inter)
    reward = _as_floats("reward", reward)
    if reward.ndim != 2:
        raise ValueError(
            f"reward has shape {reward.shape}; pass an array of shape "
            "(n_samples, n_members)."
        )
    _check_values("reward", reward, "subtract clipped losses from their upper limit")
    n = len(reward)
    if similarity is not None:
        similarity = _check_similarity(similarity, n)
    elif intra or inter:
        raise ValueError(
            f"intra={intra!r} and inter={inter!r} need a similarity, got None; pass "
            f"one of shape ({n}, {n}), or set both weights to 0."
        )
    if not (intra or inter):
        similarity = sparse.csr_array((n, n))
    intra, inter = float(intra), float(inter)
    with np.errstate(over="ignore"):
        reach = float(similarity.sum(axis=1).max(initial=0))
    largest = float(reward.max(initial=0)) + (intra + inter * reward.shape[1]) * reach
    if not largest < 1e300:
        raise ValueError(
            f"A gain could reach {largest}, which overflows; scale reward, similarity, "
            "intra or inter down."
        )
    return Problem(reward, similarity, intra, inter, largest)


def check_assignment(assignment: Any, shape: tuple[int, ...]) -> Array:
    """Require booleans, or zeros and ones, in the shape of the reward."""
    held = np.asarray(assignment)
    if held.shape != shape:
        raise ValueError(
            f"assignment has shape {held.shape}; pass a dense boolean array with the "
            f"shape of reward, {shape}."
        )
    if held.dtype != bool and (other := held[(held != 0) & (held != 1)]).size:
        raise ValueError(f"assignment holds {other[0]}; pass only True and False.")
    return held.astype(bool, copy=False)


def _check_similarity(similarity: Any, n: int) -> sparse.csr_array:
    if not sparse.issparse(similarity):
        similarity = _as_floats("similarity", similarity)
    if similarity.shape != (n, n):
        raise ValueError(
            f"similarity has shape {similarity.shape}, and reward has {n} samples; "
            f"pass a similarity of shape ({n}, {n})."
        )
    try:
        graph = sparse.csr_array(similarity)
        # The compiled solver does not check its indices.
        graph.check_format(full_check=True)
    except ValueError as error:
        raise ValueError(
            f"similarity is not a valid sparse matrix ({error}); build it again."
        ) from error
    graph.data = _as_floats("similarity", graph.data)
    if not graph.has_canonical_format:
        graph = graph.copy()
        graph.sum_duplicates()
    _check_values("similarity", graph.data, "use a kernel such as the Gaussian")
    return graph


def _as_floats(name: str, values: Any) -> Array:
    if sparse.issparse(values):
        raise ValueError(f"{name} is sparse; pass {name}.toarray().")
    try:
        array = np.asarray(values)
        casting: Any = "unsafe" if array.dtype == object else "same_kind"
        return array.astype(np.float64, order="C", copy=False, casting=casting)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} is not valid; pass a rectangular array of real numbers. {error}"
        ) from error


def _check_values(name: str, values: Array, way_out: str) -> None:
    for extreme in (values.min(initial=0), values.max(initial=0)):
        if not 0 <= extreme < np.inf:
            raise ValueError(
                f"{name} holds {extreme}, and must be finite and not negative; "
                f"{way_out}."
            )
