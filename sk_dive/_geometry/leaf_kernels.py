# mypy: allow-untyped-defs
"""The compiled loops of the pruned search. Importing this module imports numba."""

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from sk_dive.assignment._compile import compiled

#: Samples in a leaf: one for each bit of a mask.
LEAF = 64

_EPS = float(np.finfo(np.float32).eps)
_FAR = np.float32(1e37)
_LANES = ir.VectorType(ir.FloatType(), LEAF)


def _spread(builder, number):
    first = builder.insert_element(_LANES(None), number, ir.IntType(32)(0))
    zeros = ir.VectorType(ir.IntType(32), LEAF)(None)
    return builder.shuffle_vector(first, first, zeros)


@intrinsic
def _distances(_, low, high, block, Q, row, limit, out, slot):
    """Put in ``out[slot]`` the squared distances from ``Q[row]`` to LEAF boxes.

    The boxes are ``low[block]`` to ``high[block]``, each (d, LEAF), or points if
    ``high`` is None. Returns the mask of those within ``limit``. Written as vectors
    because numba's loops keep the sums in memory, and take twice as long.
    """

    def build(context, builder, signature, args):
        def array(index):
            return context.make_array(signature.args[index])(
                context, builder, args[index]
            )

        def lanes(index, offset):
            return builder.gep(
                builder.bitcast(array(index).data, _LANES.as_pointer()), [offset]
            )

        width = builder.extract_value(array(3).shape, 1)
        total = cgutils.alloca_once_value(builder, _LANES(None))
        with cgutils.for_range(builder, width) as loop:
            cell = builder.add(builder.mul(args[4], width), loop.index)
            query = _spread(builder, builder.load(builder.gep(array(3).data, [cell])))
            line = builder.add(builder.mul(args[2], width), loop.index)
            closest = builder.load(lanes(0, line), align=4)
            if high != types.none:
                top = builder.load(lanes(1, line), align=4)
                under = builder.select(
                    builder.fcmp_ordered("<", query, top), query, top
                )
                above = builder.fcmp_ordered(">", under, closest)
                closest = builder.select(above, under, closest)
            gap = builder.fsub(closest, query)
            square = builder.fmul(gap, gap, flags=["contract"])
            builder.store(
                builder.fadd(builder.load(total), square, flags=["contract"]), total
            )
        builder.store(builder.load(total), lanes(6, args[7]), align=4)
        within = builder.fcmp_ordered(
            "<=", builder.load(total), _spread(builder, args[5])
        )
        return builder.bitcast(within, ir.IntType(LEAF))

    index = types.intp
    return types.uint64(low, high, index, Q, index, types.float32, out, index), build


@intrinsic
def _lowest_bit(_, mask):
    def build(context, builder, signature, args):
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.uint64), build


@compiled
def search_leaves(Z, order, leaves, low, high, Q, moved, squared, indices):
    n_leaves, width = len(leaves), Z.shape[1]
    k = squared.shape[1]
    gaps = np.empty(len(low) * LEAF, dtype=np.float32)
    near = np.empty(LEAF, dtype=np.float32)
    best = np.zeros(k + 1, dtype=np.float32)  # 0, then the k least rough distances
    found = np.empty(len(Z), dtype=np.intp)
    rough = np.empty(len(Z), dtype=np.float32)
    # Rounding moves a distance by a share of itself, and a share of the query's norm.
    stretch = 1 + 4 * (width + 8) * _EPS
    for row in range(len(Q)):
        norm = 0.0
        for j in range(width):
            norm += moved[row, j] * moved[row, j]
        margin = 4 * _EPS * np.sqrt(norm) + 1e-17
        for block in range(len(low)):
            _distances(low, high, block, moved, row, _FAR, gaps, block)
        home, least = 0, _FAR
        for leaf in range(n_leaves):
            if gaps[leaf] < least:
                home, least = leaf, gaps[leaf]
        for place in range(k):
            best[place + 1] = _FAR
        limit, count = _FAR, 0

        # Outwards from the nearest leaf, since leaves close in order lie close.
        for step in range(2 * max(home + 1, n_leaves - home)):
            leaf = home + ((step + 1) >> 1 if step & 1 else -(step >> 1))
            if leaf < 0 or leaf >= n_leaves or gaps[leaf] > limit:
                continue
            hits = _distances(leaves, None, leaf, moved, row, limit, near, 0)
            while hits:
                lane = _lowest_bit(hits)
                hits &= hits - np.uint64(1)
                distance = near[lane]
                found[count], rough[count] = leaf * LEAF + lane, distance
                count += 1
                if distance < best[k]:
                    place = k
                    while best[place - 1] > distance:
                        best[place] = best[place - 1]
                        place -= 1
                    best[place] = distance
            limit = np.float32((np.sqrt(best[k]) * stretch + margin) ** 2)

        for candidate in range(count):
            if rough[candidate] > limit:
                continue
            sample, total = order[found[candidate]], 0.0
            for j in range(width):
                total += (Z[sample, j] - Q[row, j]) ** 2
            place = k
            while place and (total, sample) < (
                squared[row, place - 1],
                indices[row, place - 1],
            ):
                place -= 1
                if place + 1 < k:
                    squared[row, place + 1] = squared[row, place]
                    indices[row, place + 1] = indices[row, place]
            if place < k:
                squared[row, place], indices[row, place] = total, sample
