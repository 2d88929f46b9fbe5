"""The compiled loops. Importing this module imports numba."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np


def _compile(function: Callable[..., Any]) -> Callable[..., Any]:
    try:
        return numba.njit(function, cache=True, nogil=True)
    except RuntimeError:
        return numba.njit(function, nogil=True)


@_compile
def fill_cover(cover, held, starts, targets, similarity):
    for u in range(held.shape[0]):
        for i in range(held.shape[1]):
            if held[u, i]:
                for edge in range(starts[u], starts[u + 1]):
                    v = targets[edge]
                    cover[v, i] = max(cover[v, i], similarity[edge])


@_compile
def _sift(keys, tags, size, at, key, tag):
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size:
            a, b = keys[child], keys[child + 1]
            child += (b > a) | ((b == a) & (tags[child + 1] > tags[child]))
        if keys[child] < key or (keys[child] == key and tags[child] < tag):
            break
        keys[at], tags[at] = keys[child], tags[child]
        at = child
    keys[at], tags[at] = key, tag


@_compile
def greedy(held, k, p, priority, reward, starts, targets, similarity, intra, inter):
    n, m = reward.shape
    cover = np.zeros((n, m))
    bound = np.full((n, m), np.inf)
    keys = np.full(n, np.inf)
    tags = np.arange(n)[::-1].copy()
    taken = np.zeros(n, np.int64)
    load = np.zeros(m, np.int64)
    fresh = np.zeros(m, np.int64)
    size, left, step = n, m * p, 1
    while size and left:
        u = tags[0] & 0xFFFFFFFF
        step += 1
        while True:
            best, top, rank = -1, -1.0, -1
            for i in range(m):
                if load[i] < p and not held[u, i]:
                    g = bound[u, i]
                    if g > top or (g == top and priority[u, i] > rank):
                        best, top, rank = i, g, priority[u, i]
            if best < 0 or fresh[best] == step:
                break
            own = pair = 0.0
            for edge in range(starts[u], starts[u + 1]):
                v, s = targets[edge], similarity[edge]
                c = cover[v, best]
                if s > c:
                    own += s - c
                    for j in range(m):
                        if j != best:
                            pair += max(0.0, s - max(c, cover[v, j]))
            bound[u, best] = reward[u, best] + intra * own + inter * pair
            fresh[best] = step
        if best >= 0:
            tag = (rank << 32) | u
            _sift(keys, tags, size, 0, top, tag)
            if tags[0] != tag:
                continue
            held[u, best] = True
            load[best] += 1
            taken[u] += 1
            left -= 1
            for edge in range(starts[u], starts[u + 1]):
                v = targets[edge]
                cover[v, best] = max(cover[v, best], similarity[edge])
        if best < 0 or taken[u] == k:
            size -= 1
            _sift(keys, tags, size, 0, keys[size], tags[size])
