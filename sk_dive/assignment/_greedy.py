"""The lazy greedy, for n samples and m members.

Gains. With ``cover[v, i]`` the best similarity from member i's samples to sample v,
let the *worth* of covering v at the level t be

    worth(v, t) = (intra - inter) * t + inter * sum over j of max(0, t - cover[v, j]).

Raising ``cover[v, i]`` to s then adds ``worth(v, s) - worth(v, cover[v, i])`` to the
objective. The second term is kept up to date, so a sample with K neighbours gets its
gains for all members in O(Km). ``state[v]`` holds the covers and then their worths,
each padded to whole lanes.

Order. Gains only shrink, so a sample's last best gain bounds its next. Samples wait
in buckets by that bound. Those of the highest bucket are measured again: most fall to
a lower one, and a small heap puts the rest in exact order.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from sk_dive._data.types import Array
from sk_dive.assignment import _lanes as lanes
from sk_dive.assignment._compile import compiled, frozen, inner
from sk_dive.assignment._heap import ahead, pop, push
from sk_dive.assignment._lanes import WIDTH
from sk_dive.assignment._problem import Problem

_LINE = 8  # floats in a cache line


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
    width = -(-m // WIDTH) * WIDTH
    graph = _graph(problem.similarity)
    queue = _queue(problem)
    # A pair that cannot be added has a reward of -inf.
    reward = np.full((n, width), -np.inf)
    reward[:, :m] = problem.reward
    state = _aligned_zeros(n if len(graph.levels) else 0, 2 * width)
    state[:, m:width] = np.inf
    room = np.full(n, k, dtype=np.int32), np.full(m, p, dtype=np.int64)
    scratch = np.zeros(np.diff(graph.starts).max()), np.zeros(width), np.zeros(width)
    weights = problem.intra, problem.inter
    _run(reward, priority, graph, state, weights, queue, room, scratch)
    return np.isinf(reward[:, :m])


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


def _aligned_zeros(rows: int, columns: int) -> Array:
    flat = np.zeros(rows * columns + _LINE)
    start = -flat.ctypes.data // flat.itemsize % _LINE
    return flat[start : start + rows * columns].reshape(rows, columns)


@compiled
def _run(
    reward: Array,
    priority: Array,
    graph: _Graph,
    state: Array,
    weights: tuple[float, float],
    queue: _Queue,
    room: tuple[Array, Array],
    scratch: tuple[Array, Array, Array],
) -> None:
    """Add pairs until none is feasible, marking each by a reward of -inf."""
    first, link, keys, tags, ceiling, buckets_per_gain = queue
    sample_room, member_room = room
    worths, gains, full = scratch
    width, last = len(gains), len(first) - 1
    open_members = len(member_room)
    bucket, next_bucket, waiting, size = -1, 0, -1, np.int64(0)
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

        # Memory is the limit, so fetch the likely next sample's data meanwhile.
        upcoming = waiting
        if upcoming < 0 and not size:
            while next_bucket < last and (
                next_bucket <= bucket or first[next_bucket] < 0
            ):
                next_bucket += 1
            upcoming = first[next_bucket]
        if upcoming < 0:
            upcoming = u
        lanes.prefetch(reward, upcoming * width)
        lanes.prefetch(reward, upcoming * width + _LINE)
        if link[upcoming] >= 0:
            _prefetch_edges(graph, link[upcoming])

        _measure(u, upcoming, graph, state, weights, worths, gains)
        gain = -np.inf
        for lane in range(0, width, WIDTH):
            offer = lanes.add(
                lanes.load(reward, u * width + lane), lanes.load(full, lane)
            )
            lanes.store(gains, lane, lanes.add(lanes.load(gains, lane), offer))
        for i in range(len(member_room)):
            gain = gains[i] if gains[i] > gain else gain
        if gain == -np.inf:
            continue
        due = min(int((ceiling - gain) * buckets_per_gain), last)
        if due > bucket:
            link[u], first[due] = first[due], u
            continue
        member: Any = np.int64(-1)
        rank = np.int64(-1)
        for i in range(len(member_room)):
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
            full[member] = -np.inf
            open_members -= 1
        sample_room[u] -= 1
        if sample_room[u]:
            waiting, link[u] = u, -1


@inner
def _measure(
    u: int,
    upcoming: int,
    graph: _Graph,
    state: Array,
    weights: tuple[float, float],
    worths: Array,
    gains: Array,
) -> None:
    """Fill in the worth of each of u's edges, and each member's diversity gain."""
    starts, targets, levels = graph
    intra, inter = weights
    width = len(gains)
    start, stop = starts[u], starts[u + 1]
    fetch, fetch_stop = starts[upcoming], starts[upcoming + 1]
    # Unsigned indices spare these loops a test for negative ones.
    for edge in range(start, stop):
        if fetch < fetch_stop:
            at = targets[np.uint64(fetch)] * 2 * width
            for line in range(3):
                lanes.prefetch(state, at + line * _LINE)
            fetch += 1
        at, level = targets[np.uint64(edge)] * 2 * width, levels[np.uint64(edge)]
        lack = lanes.zeros()
        for lane in range(at, at + width, WIDTH):
            gap = lanes.subtract(level, lanes.load(state, lane))
            lack = lanes.add(lack, lanes.maximum(gap, 0.0))
        worth = (intra - inter) * level + inter * lanes.total(lack)
        worths[np.uint64(edge - start)] = worth
    for lane in range(0, width, WIDTH):
        gain = lanes.zeros()
        for edge in range(start, stop):
            at, level = targets[np.uint64(edge)] * 2 * width, levels[np.uint64(edge)]
            had = lanes.load(state, at + width + lane)
            rise = lanes.subtract(worths[np.uint64(edge - start)], had)
            cover = lanes.load(state, at + lane)
            gain = lanes.add(gain, lanes.where_above(level, cover, rise))
        lanes.store(gains, lane, gain)


@inner
def _raise_cover(
    u: int, member: int, graph: _Graph, state: Array, inter: float, worths: Array
) -> None:
    """Give u to a member; ``worths`` are those that were just measured for u."""
    starts, targets, levels = graph
    width = state.shape[1] // 2
    for edge in range(starts[u], starts[u + 1]):
        v, level = targets[edge], levels[edge]
        old = state[v, member]
        if level > old:
            for lane in range(v * 2 * width, v * 2 * width + width, WIDTH):
                shared = lanes.minimum(lanes.load(state, lane), level)
                shared = lanes.maximum(lanes.subtract(shared, old), 0.0)
                worth = lanes.load(state, lane + width)
                worth = lanes.subtract(worth, lanes.multiply(shared, inter))
                lanes.store(state, lane + width, worth)
            state[v, member] = level
            state[v, width + member] = worths[edge - starts[u]] - inter * (level - old)


@inner
def _prefetch_edges(graph: _Graph, u: int) -> None:
    start = graph.starts[u]
    for line in range(3):
        lanes.prefetch(graph.targets, start + line * _LINE)
        lanes.prefetch(graph.levels, start + line * _LINE)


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
