"""The public functions: ``assign`` and ``objective``."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from sk_dive._data.params import check_number, draw_seed
from sk_dive._data.types import Array, Seed
from sk_dive.assignment._problem import check_assignment, check_problem


def assign(
    reward: ArrayLike,
    k: int,
    p: int,
    *,
    similarity: ArrayLike | sparse.sparray | sparse.spmatrix | None = None,
    intra: float = 0.0,
    inter: float = 0.0,
    random_state: Seed = 0,
) -> Array:
    """Give n samples to m members, greedily raising :func:`objective`.

    The feasible (sample, member) pair of largest gain is added until none is left,
    even where the gain is 0. The result is worth at least 1/3 of the best
    assignment, and at least 1/2 when both weights are 0.

    Parameters
    ----------
    reward : array-like of shape (n, m)
        What each member gains from each sample. Finite and not negative.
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
    ndarray of shape (n, m), dtype bool
        True where the member holds the sample.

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
    n, m = problem.reward.shape
    priority = tie_priority((n, m), random_state)
    if min(n, m, k, p) == 0:
        return np.zeros((n, m), dtype=bool)
    from sk_dive.assignment._greedy import greedy

    return greedy(problem, min(int(k), m), min(int(p), n), priority)


def objective(
    assignment: ArrayLike,
    reward: ArrayLike,
    *,
    similarity: ArrayLike | sparse.sparray | sparse.spmatrix | None = None,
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
    assignment : array-like of shape (n, m), dtype bool
        True where the member holds the sample.
    reward : array-like of shape (n, m)
        What each member gains from each sample. Finite and not negative.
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
    held = check_assignment(assignment, problem.reward.shape)
    value = (problem.reward * held).sum()
    if problem.similarity.nnz:
        from sk_dive.assignment._greedy import cover_of

        cover = cover_of(held, problem.similarity)
        # The r-th smallest cover of a sample is the larger one in exactly r pairs.
        cover.sort(axis=1)
        weights = problem.intra + problem.inter * np.arange(held.shape[1])
        value += (cover.sum(axis=0) * weights).sum()
    return float(value)


def tie_priority(shape: tuple[int, int], random_state: Seed) -> Array:
    """Draw a number for each pair; among equal gains the highest goes first."""
    rng = np.random.default_rng(draw_seed(random_state))
    return rng.integers(2**31, size=shape, dtype=np.int32)
