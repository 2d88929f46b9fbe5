"""The public functions: ``assign`` and ``objective``."""

from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from sk_dive._data.params import check_number, draw_seed
from sk_dive._data.rows import chunks
from sk_dive._data.types import Array, Seed
from sk_dive.assignment._problem import check_assignment, check_problem

_Matrix: TypeAlias = ArrayLike | sparse.sparray | sparse.spmatrix


def assign(
    reward: _Matrix,
    k: int,
    p: int,
    *,
    similarity: _Matrix | None = None,
    intra: float = 0.0,
    inter: float = 0.0,
    random_state: Seed = 0,
) -> Array | sparse.csr_array:
    """Assign n samples to m members, greedily raising :func:`objective`.

    The feasible (sample, member) pair of largest gain is added until none is left,
    even where the gain is 0. The result is worth at least 1/3 of the best
    assignment, and at least 1/2 when both weights are 0.

    Parameters
    ----------
    reward : {array-like, sparse matrix} of shape (n, m)
        What each member gains from each sample. Finite and not negative. If it is
        sparse, its stored entries, zeros included, are the only pairs allowed.
    k : int
        A sample goes to at most ``k`` members.
    p : int
        A member takes at most ``p`` samples.
    similarity : {array-like, sparse matrix} of shape (n, n), default=None
        ``similarity[u, v]`` is how well sample u stands for sample v. Finite and not
        negative; it need not be symmetric. Required unless both weights are 0.
    intra : float, default=0.0
        Weight of how well each member's samples cover the data.
    inter : float, default=0.0
        Weight of how well each pair of members covers the data.
    random_state : int, RandomState instance or None, default=0
        Seeds the shuffle that orders pairs of equal gain.

    Returns
    -------
    {ndarray, sparse array} of shape (n, m), dtype bool
        True where the member holds the sample. Sparse if ``reward`` is.

    See Also
    --------
    objective : The value of an assignment.

    Examples
    --------
    >>> from sk_dive.assignment import assign
    >>> assign([[3, 2], [4, 1], [0, 5]], k=1, p=2)
    array([[ True, False],
           [ True, False],
           [False,  True]])
    """
    check_number("k", k, integer=True)
    check_number("p", p, integer=True)
    problem = check_problem(reward, similarity, intra, inter)
    pairs, (n, m) = problem.reward, problem.reward.shape
    priority, held = tie_priority(pairs.nnz, random_state), np.zeros(pairs.nnz, bool)
    if pairs.nnz and k and p:
        from sk_dive.assignment._greedy import greedy

        held = greedy(problem, min(int(k), m), min(int(p), n), priority)
    if not sparse.issparse(reward):
        return held.reshape(n, m)
    result = sparse.csr_array((held, pairs.indices, pairs.indptr), (n, m), copy=True)
    result.eliminate_zeros()
    return result


def objective(
    assignment: _Matrix,
    reward: _Matrix,
    *,
    similarity: _Matrix | None = None,
    intra: float = 0.0,
    inter: float = 0.0,
) -> float:
    r"""Compute the value of an assignment of n samples to m members.

    With :math:`S_i` the samples that member i holds, the value is

    .. math::

        \sum_i \sum_{u \in S_i} \mathrm{reward}_{ui}
        + \mathrm{intra} \sum_i F(S_i)
        + \mathrm{inter} \sum_{i < j} F(S_i \cup S_j),

    where :math:`F(S) = \sum_v \max_{u \in S} \mathrm{similarity}_{uv}` is the
    facility location function, which is 0 for the empty set.

    Parameters
    ----------
    assignment : {array-like, sparse matrix} of shape (n, m), dtype bool
        True where the member holds the sample.
    reward : {array-like, sparse matrix} of shape (n, m)
        What each member gains from each sample. Finite and not negative. If it is
        sparse, its stored entries, zeros included, are the only pairs allowed.
    similarity : {array-like, sparse matrix} of shape (n, n), default=None
        ``similarity[u, v]`` is how well sample u stands for sample v. Finite and not
        negative; it need not be symmetric. Required unless both weights are 0.
    intra : float, default=0.0
        Weight of how well each member's samples cover the data.
    inter : float, default=0.0
        Weight of how well each pair of members covers the data.

    Returns
    -------
    float
        The sum of the three terms.

    See Also
    --------
    assign : Find an assignment of high value.

    Examples
    --------
    >>> from sk_dive.assignment import objective
    >>> held = [[True, False], [False, False]]
    >>> objective(held, [[3, 2], [4, 1]], similarity=[[1, 0.5], [0, 1]], intra=1)
    4.5
    """
    problem = check_problem(reward, similarity, intra, inter)
    held = check_assignment(assignment, problem.reward)
    value = (problem.reward.data * held).sum()
    if problem.similarity.nnz and held.any():
        from sk_dive.assignment._greedy import cover_of

        # The r-th smallest cover of a sample is the larger one in exactly r pairs.
        totals = _totals_by_rank(cover_of(held, problem))
        value += totals @ (problem.intra + problem.inter * np.arange(len(totals)))
    return float(value)


def _totals_by_rank(cover: sparse.csr_array) -> Array:
    """Return the column sums that the matrix would have if each row were sorted."""
    totals, lengths = np.zeros(cover.shape[1]), np.diff(cover.indptr)
    width = max(lengths.max(), 1)
    for part in chunks(len(lengths), width):
        padded = np.zeros((part.stop - part.start, width))
        values = cover.data[cover.indptr[part.start] : cover.indptr[part.stop]]
        padded[np.arange(width) < lengths[part, None]] = values
        totals[-width:] += np.sort(padded, axis=1).sum(axis=0)
    return totals


def tie_priority(shape: int | tuple[int, int], random_state: Seed) -> Array:
    """Draw a number for each pair; among equal gains the highest goes first."""
    rng = np.random.default_rng(draw_seed(random_state))
    return rng.integers(2**31, size=shape, dtype=np.int32)
