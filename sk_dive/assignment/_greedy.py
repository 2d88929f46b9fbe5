"""The lazy greedy, for n samples and m members.

Gains. With ``cover[v, i]`` the best similarity from member i's samples to sample v,
let the *worth* of covering v at the level t be

    worth(v, t) = (intra - inter) * t + inter * sum over j of max(0, t - cover[v, j]).

Raising ``cover[v, i]`` to s then adds ``worth(v, s) - worth(v, cover[v, i])`` to the
objective. The second term is kept up to date, so a sample with K neighbours gets its
gains for all members in O(Km). ``state[v, 0]`` holds v's covers, and ``state[v, 1]``
their worths.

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


class _Graph(NamedTuple):
    """Sample u stands for ``targets[starts[u] : starts[u + 1]]``, at ``levels``."""

    starts: Array
    targets: Array
    levels: Array


class _Queue(NamedTuple):
    """Linked lists of samples, one a bucket and ended by -1, and the heap."""

    first: Array
    link: Array
    keys: Array
    tags: Array
    ceiling: float
    buckets_per_gain: float


def greedy(problem: Problem, k: int, p: int, priority: Array) -> Array:
    """Give the (n, m) greedy assignment, for 1 <= k <= m and 1 <= p <= n."""
    n, m = problem.reward.shape
    graph = _graph(problem.similarity)
    queue = _queue(problem)
    # A pair that cannot be added has a reward of -inf.
    reward = np.array(problem.reward, dtype=np.float64, order="C")
    state = np.zeros((n if len(graph.levels) else 0, 2, m))
    room = np.full(n, k, dtype=np.int32), np.full(m, p, dtype=np.int64)
    scratch = np.zeros(np.diff(graph.starts).max()), np.zeros(m)
    weights = problem.intra, problem.inter
    _run(reward, priority, graph, state, weights, queue, room, scratch)
    return np.isinf(reward)


def cover_of(held: Array, similarity: sparse.csr_array) -> Array:
    """Give the (n, m) best similarity from each member's samples to each sample."""
    cover = np.zeros(held.shape)
    _fill_cover(cover, frozen(held, bool), *_graph(similarity))
    return cover


def _graph(similarity: sparse.csr_array) -> _Graph:
    return _Graph(
        frozen(similarity.indptr, np.int64),
        frozen(similarity.indices, np.int32).view(np.uint32),
        frozen(similarity.data, np.float64),
    )


def _queue(problem: Problem) -> _Queue:
    """Put every sample in the highest bucket."""
    n = len(problem.reward)
    link = np.arange(1, n + 1, dtype=np.int32)
    link[-1] = -1
    first = np.full(n, -1, dtype=np.int32)
    first[0] = 0
    ceiling = problem.largest_gain
    spread = max(ceiling - float(problem.reward.min()), 1e-290)
    return _Queue(first, link, np.empty(n), np.empty(n, np.int64), ceiling, n / spread)


@compiled
def _run(
    reward: Array,
    priority: Array,
    graph: _Graph,
    state: Array,
    weights: tuple[float, float],
    queue: _Queue,
    room: tuple[Array, Array],
    scratch: tuple[Array, Array],
) -> None:
    """Add pairs until none is feasible, marking each by a reward of -inf."""
    first, link, keys, tags, ceiling, buckets_per_gain = queue
    sample_room, member_room = room
    worths, gains = scratch
    last = len(first) - 1
    open_members = len(member_room)
    bucket, waiting, size = -1, -1, np.int64(0)
    while open_members:
        if waiting >= 0:
            u = waiting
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

        _measure(u, graph, state, weights, worths, gains)
        gain = -np.inf
        for i in range(len(gains)):
            gains[i] = gains[i] + reward[u, i] if member_room[i] else -np.inf
            gain = max(gain, gains[i])
        if gain == -np.inf:
            continue
        due = min(int((ceiling - gain) * buckets_per_gain), last)
        if due > bucket:
            link[u], first[due] = first[due], u
            continue
        member: Any = np.int64(-1)
        rank = np.int64(-1)
        for i in range(len(gains)):
            if gains[i] == gain and priority[u, i] > rank:
                member, rank = i, priority[u, i]
        tag = (rank << 32) | u
        if waiting >= 0 or (size and ahead(keys[0], tags[0], gain, tag)):
            push(keys, tags, size, gain, tag)
            size += 1
            continue

        reward[u, member] = -np.inf
        _raise_cover(u, member, graph, state, weights[1], worths)
        member_room[member] -= 1
        if not member_room[member]:
            open_members -= 1
        sample_room[u] -= 1
        if sample_room[u]:
            waiting, link[u] = u, -1


@inner
def _measure(
    u: int,
    graph: _Graph,
    state: Array,
    weights: tuple[float, float],
    worths: Array,
    gains: Array,
) -> None:
    """Fill in the worth of each of u's edges, and each member's diversity gain."""
    starts, targets, levels = graph
    intra, inter = weights
    for i in range(len(gains)):
        gains[i] = 0.0
    start = starts[u]
    for edge in range(start, starts[u + 1]):
        v, level = targets[edge], levels[edge]
        lack = 0.0
        for i in range(len(gains)):
            lack += max(level - state[v, 0, i], 0.0)
        worth = (intra - inter) * level + inter * lack
        worths[edge - start] = worth
        for i in range(len(gains)):
            # A product, since a branch here would be hard to predict.
            gains[i] += (worth - state[v, 1, i]) * (level > state[v, 0, i])


@inner
def _raise_cover(
    u: int, member: int, graph: _Graph, state: Array, inter: float, worths: Array
) -> None:
    """Give u to a member; ``worths`` are those that were just measured for u."""
    starts, targets, levels = graph
    for edge in range(starts[u], starts[u + 1]):
        v, level = targets[edge], levels[edge]
        old = state[v, 0, member]
        if level > old:
            for i in range(state.shape[2]):
                state[v, 1, i] -= inter * max(min(state[v, 0, i], level) - old, 0.0)
            state[v, 0, member] = level
            state[v, 1, member] = worths[edge - starts[u]] - inter * (level - old)


@compiled
def _fill_cover(
    cover: Array, held: Array, starts: Array, targets: Array, levels: Array
) -> None:
    for u in range(held.shape[0]):
        for i in range(held.shape[1]):
            if held[u, i]:
                for edge in range(starts[u], starts[u + 1]):
                    v = targets[edge]
                    cover[v, i] = max(cover[v, i], levels[edge])
