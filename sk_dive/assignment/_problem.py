"""The solver's inputs, checked and put in one layout."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from sk_dive._data.params import check_number
from sk_dive._data.types import Array


@dataclass(frozen=True)
class Problem:
    """The terms of the objective; without diversity, ``similarity`` is empty.

    ``reward`` stores the pairs that are allowed, which are all if it was given dense.
    """

    reward: sparse.csr_array
    similarity: sparse.csr_array
    intra: float
    inter: float
    largest_gain: float


def check_problem(reward: Any, similarity: Any, intra: float, inter: float) -> Problem:
    """Refuse anything on which gains could grow, or memory be misread."""
    check_number("intra", intra)
    check_number("inter", inter)
    reward = _check_reward(reward)
    n, m = reward.shape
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
    largest = float(reward.data.max(initial=0)) + (intra + inter * m) * reach
    if not largest < 1e300:
        raise ValueError(
            f"A gain could reach {largest}, which overflows; scale reward, similarity, "
            "intra or inter down."
        )
    return Problem(reward, similarity, intra, inter, largest)


def check_assignment(assignment: Any, reward: sparse.csr_array) -> Array:
    """Mark the stored pairs that are held. Booleans, or zeros and ones, say which."""
    if not (is_sparse := sparse.issparse(assignment)):
        assignment = np.asarray(assignment)
    if assignment.shape != reward.shape:
        raise ValueError(
            f"assignment has shape {assignment.shape}; pass a boolean array with the "
            f"shape of reward, {reward.shape}."
        )
    held = _as_csr("assignment", assignment) if is_sparse else assignment
    values = held.data if is_sparse else held
    if values.dtype != bool and (other := values[(values != 0) & (values != 1)]).size:
        raise ValueError(f"assignment holds {other[0]}; pass only True and False.")
    rows = np.repeat(np.arange(reward.shape[0]), np.diff(reward.indptr))
    stored = np.ravel(held[rows, reward.indices]) != 0 if len(rows) else rows > 0
    if stored.sum() < np.count_nonzero(values):
        raise ValueError(
            "assignment holds a pair that the sparse reward does not store, and so "
            "does not allow; store it, if need be as 0."
        )
    return stored


def _check_reward(reward: Any) -> sparse.csr_array:
    if not sparse.issparse(reward):
        reward = _as_floats("reward", reward)
    if reward.ndim != 2:
        raise ValueError(
            f"reward has shape {reward.shape}; pass an array of shape "
            "(n_samples, n_members)."
        )
    if not sparse.issparse(reward):  # Its zeros are stored too.
        n, m = reward.shape
        members = np.tile(np.arange(m, dtype=np.int32), n)
        reward = sparse.csr_array(
            (reward.ravel(), members, np.arange(n + 1) * m), (n, m)
        )
    reward = _as_csr("reward", reward)
    way_out = "subtract clipped losses from their upper limit"
    _check_values("reward", reward.data, way_out)
    return reward


def _check_similarity(similarity: Any, n: int) -> sparse.csr_array:
    if not sparse.issparse(similarity):
        similarity = _as_floats("similarity", similarity)
    if similarity.shape != (n, n):
        raise ValueError(
            f"similarity has shape {similarity.shape}, and reward has {n} samples; "
            f"pass a similarity of shape ({n}, {n})."
        )
    graph = _as_csr("similarity", similarity)
    _check_values("similarity", graph.data, "use a kernel such as the Gaussian")
    return graph


def _as_csr(name: str, values: Any) -> sparse.csr_array:
    """Return a matrix of floats, in which each row's columns ascend."""
    try:
        matrix = sparse.csr_array(values)
        # The compiled solver does not check its indices.
        matrix.check_format(full_check=True)
    except ValueError as error:
        raise ValueError(
            f"{name} is not a valid sparse matrix ({error}); build it again."
        ) from error
    matrix.data = _as_floats(name, matrix.data)
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def _as_floats(name: str, values: Any) -> Array:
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
