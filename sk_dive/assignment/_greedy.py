"""The lazy greedy, over the stored pairs of n samples and m members.

Gains. With ``cover[v, i]`` the best similarity from member i's samples to sample v,
let the *worth* of covering v at the level t be

    worth(v, t) = (intra - inter) * t + inter * sum over j of max(0, t - cover[v, j]).

Raising ``cover[v, i]`` to s then adds ``worth(v, s) - worth(v, cover[v, i])`` to the
objective. The second term is kept up to date, so a sample with K neighbours and c
candidates gets all its gains in O(Kc). A cover is stored only if it can leave 0: where
the member is a candidate for some sample that stands for v.

Order. Gains only shrink, so a sample's last best gain bounds its next. Samples wait
in buckets by that bound. Those of the highest bucket are measured again: most fall to
a lower one, and a small heap puts the rest in exact order.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sk_dive._data.types import Array
from sk_dive.assignment._compile import compiled, frozen, inner
from sk_dive.assignment._heap import ahead, pop, push
from sk_dive.assignment._problem import Problem


class _Rows(NamedTuple):
    """Row u has ``values[starts[u] : starts[u + 1]]``, in ascending ``columns``."""

    starts: Array
    columns: Array
    values: Array


class _Queue(NamedTuple):
    """Linked lists of samples, one a bucket and ended by -1, and the heap."""

    first: Array
    link: Array
    keys: Array
    tags: Array
    ceiling: float
    buckets_per_gain: float


#: The weights intra and inter, and the number of members.
_Terms = tuple[float, float, int]


def greedy(problem: Problem, k: int, p: int, priority: Array) -> Array:
    """Mark the stored pairs of the greedy assignment, for k and p of at least 1."""
    n, m = problem.reward.shape
    # A pair that cannot be added has a reward of -inf.
    pairs = _rows(problem.reward, problem.reward.data.copy())
    graph = _rows(problem.similarity, frozen(problem.similarity.data, np.float64))
    reach = _reach(problem)
    covers = _rows(reach, np.zeros(2 * reach.nnz))  # A row's covers, then their worths.
    room = np.full(n, k, dtype=np.int32), np.full(m, p, dtype=np.int64)
    scratch = np.zeros(np.diff(graph.starts).max()), np.zeros(m)
    terms = problem.intra, problem.inter, m
    _run(pairs, priority, graph, covers, terms, _queue(problem), room, scratch)
    return np.isinf(pairs.values)


def cover_of(held: Array, problem: Problem) -> sparse.csr_array:
    """Return the (n, m) best similarity from each member's samples to each sample."""
    reach = _reach(problem)
    covers = _rows(reach, np.zeros(reach.nnz))
    graph = _rows(problem.similarity, frozen(problem.similarity.data, np.float64))
    _fill_covers(_rows(problem.reward, frozen(held, bool)), graph, covers)
    return sparse.csr_array((covers.values, reach.indices, reach.indptr), reach.shape)


def _rows(matrix: sparse.csr_array, values: Array) -> _Rows:
    # Unsigned, so that the loops need not look for negative indices.
    starts, columns = (frozen(a, np.uint32) for a in (matrix.indptr, matrix.indices))
    return _Rows(starts, columns, values)


def _reach(problem: Problem) -> sparse.csr_array:
    """Return a matrix that stores the covers that can leave 0."""
    reward, similarity = problem.reward, problem.similarity
    if not similarity.nnz:
        return sparse.csr_array(reward.shape)
    if reward.nnz == np.prod(reward.shape):
        return reward
    edges, pairs = (
        sparse.csr_array((np.ones(a.nnz, dtype=bool), a.indices, a.indptr), a.shape)
        for a in (similarity, reward)
    )
    reach = edges.T.tocsr() @ pairs
    reach.sort_indices()
    return reach


def _queue(problem: Problem) -> _Queue:
    """Put every sample in the highest bucket."""
    n = problem.reward.shape[0]
    link = np.arange(1, n + 1, dtype=np.int32)
    link[-1] = -1
    first = np.full(n, -1, dtype=np.int32)
    first[0] = 0
    ceiling = problem.largest_gain
    spread = max(ceiling - float(problem.reward.data.min()), 1e-290)
    return _Queue(first, link, np.empty(n), np.empty(n, np.int64), ceiling, n / spread)


@compiled
def _run(
    pairs: _Rows,
    priority: Array,
    graph: _Rows,
    covers: _Rows,
    terms: _Terms,
    queue: _Queue,
    room: tuple[Array, Array],
    scratch: tuple[Array, Array],
) -> None:
    """Add pairs until none is feasible, marking each by a reward of -inf."""
    first, link, keys, tags, ceiling, buckets_per_gain = queue
    starts, members, reward = pairs
    sample_room, member_room = room
    worths, gains = scratch
    last = len(first) - 1
    open_members = len(member_room)
    bucket, waiting, size = -1, -1, np.int64(0)
    while open_members:
        if waiting >= 0:
            u: Any = np.int64(waiting)
            waiting = link[u]
        elif size:
            u = tags[0] & 0xFFFFFFFF
            size -= 1
            pop(keys, tags, size)
        elif bucket < last:
            bucket += 1
            waiting = first[bucket]
            continue
        else:
            break

        _measure(u, pairs, graph, covers, terms, worths, gains)
        start, width = _span(starts, u)
        gain = -np.inf
        for i in range(width):
            is_open = member_room[members[start + i]]
            gains[i] = gains[i] + reward[start + i] if is_open else -np.inf
            gain = max(gain, gains[i])
        if gain == -np.inf:
            continue
        due = min(int((ceiling - gain) * buckets_per_gain), last)
        if due > bucket:
            link[u], first[due] = first[due], u
            continue
        pair: Any = np.int64(-1)
        rank = np.int64(-1)
        for i in range(width):
            if gains[i] == gain and priority[start + i] > rank:
                pair, rank = start + i, np.int64(priority[start + i])
        tag = (rank << 32) | u
        if waiting >= 0 or (size and ahead(keys[0], tags[0], gain, tag)):
            push(keys, tags, size, gain, tag)
            size += 1
            continue

        member, reward[pair] = members[pair], -np.inf
        _raise_cover(u, member, graph, covers, terms[1], worths)
        member_room[member] -= 1
        if not member_room[member]:
            open_members -= 1
        sample_room[u] -= 1
        if sample_room[u]:
            waiting, link[u] = u, -1


@inner
def _measure(
    u: int,
    pairs: _Rows,
    graph: _Rows,
    covers: _Rows,
    terms: _Terms,
    worths: Array,
    gains: Array,
) -> None:
    """Fill in the worth of each of u's edges, and each candidate's diversity gain."""
    intra, inter, n_members = terms
    edges, targets, levels = graph
    starts, members, state = covers
    start, width = _span(pairs.starts, u)
    for i in range(width):
        gains[i] = 0.0
    first_edge, n_edges = _span(edges, u)
    for edge in range(n_edges):
        level = levels[first_edge + edge]
        first, length = _span(starts, targets[first_edge + edge])
        cover, its_worth = 2 * first, 2 * first + length
        lack = (n_members - length) * level
        for i in range(length):
            lack += max(level - state[np.uint64(cover + i)], 0.0)
        worths[edge] = worth = (intra - inter) * level + inter * lack
        # The candidates are among the members with a cover, and in the same order.
        # Each gain is a product, since a branch would be hard to predict.
        if length == width:
            for i in range(width):
                rises = level > state[np.uint64(cover + i)]
                gains[i] += (worth - state[np.uint64(its_worth + i)]) * rises
            continue
        j = 0
        for i in range(width):
            while members[first + j] != pairs.columns[start + i]:
                j += 1
            gains[i] += (worth - state[its_worth + j]) * (level > state[cover + j])


@inner
def _raise_cover(
    u: int, member: int, graph: _Rows, covers: _Rows, inter: float, worths: Array
) -> None:
    """Assign u to a member; ``worths`` are those that were just measured for u."""
    edges, targets, levels = graph
    starts, members, state = covers
    first_edge, n_edges = _span(edges, u)
    for edge in range(n_edges):
        level = levels[first_edge + edge]
        first, length = _span(starts, targets[first_edge + edge])
        cover, its_worth = 2 * first, 2 * first + length
        own = _place(members, first, length, member)
        old = state[cover + own]
        if level > old:
            for i in range(length):
                lost = max(min(state[np.uint64(cover + i)], level) - old, 0.0)
                state[np.uint64(its_worth + i)] -= inter * lost
            state[cover + own] = level
            state[its_worth + own] = worths[edge] - inter * (level - old)


@compiled
def _fill_covers(held: _Rows, graph: _Rows, covers: _Rows) -> None:
    for u in range(len(held.starts) - 1):
        for pair in range(held.starts[u], held.starts[u + 1]):
            if held.values[pair]:
                for edge in range(graph.starts[u], graph.starts[u + 1]):
                    first, length = _span(covers.starts, graph.columns[edge])
                    at = first + _place(
                        covers.columns, first, length, held.columns[pair]
                    )
                    covers.values[at] = max(covers.values[at], graph.values[edge])


@inner
def _span(starts: Array, row: int) -> tuple[Any, Any]:
    """Return where a row starts, and its length."""
    start = np.int64(starts[row])
    return start, np.int64(starts[row + 1]) - start


@inner
def _place(columns: Array, first: int, length: int, column: int) -> Any:
    """Return an entry's place in its row. In a full row, the first guess is right."""
    place: Any = min(np.int64(column), length - 1)
    while columns[first + place] != column:
        place -= 1
    return place
