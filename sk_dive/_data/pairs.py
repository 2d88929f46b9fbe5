"""Each sample's shortlist: the members that it may go to."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from sk_dive._data.types import Array


@dataclass(frozen=True, eq=False)
class Pairs:
    """The shortlists of n samples, which are all equally long.

    ``members`` is (n, width), or (width,) if all samples share one shortlist. An
    array over the pairs is (n, width, ...), and a column of it is called a slot.
    """

    members: Array
    n_members: int

    @classmethod
    def complete(cls, n_members: int) -> Self:
        """Put every member on every sample's shortlist."""
        return cls(np.arange(n_members), n_members)

    @property
    def shared(self) -> bool:
        return self.members.ndim == 1

    @property
    def is_complete(self) -> bool:
        """Whether slot i is member i, so that an array over the pairs is dense."""
        return self.shared and self.width == self.n_members

    @property
    def width(self) -> int:
        return self.members.shape[-1]

    def table(self, n: int) -> Array:
        """Return the (n, width) shortlists."""
        return np.broadcast_to(self.members, (n, self.width))

    def take(self, rows: Array | slice) -> "Pairs":
        """Keep some samples."""
        return self if self.shared else Pairs(self.members[rows], self.n_members)

    def dense(self, values: Array) -> Array:
        """Spread an array over the pairs to (n, n_members, ...), with 0 elsewhere."""
        if self.is_complete:
            return values
        shape = len(values), self.n_members, *values.shape[2:]
        spread = np.zeros(shape, dtype=values.dtype)
        spread[np.arange(len(values))[:, None], self.members] = values
        return spread

    def matrix(self, values: Array) -> sparse.csr_array:
        """Return the (n, n_members) matrix that stores every pair, even one of 0."""
        n = len(values)
        parts = values.ravel(), self.table(n).ravel(), np.arange(n + 1) * self.width
        return sparse.csr_array(parts, shape=(n, self.n_members), copy=True)

    def pick(self, values: Array | sparse.csr_array) -> Array:
        """Read the pairs from an (n, n_members, ...) array or a sparse matrix."""
        if sparse.issparse(values) and self.shared:
            values = values.toarray()  # type: ignore[union-attr]
        if self.is_complete:
            return values
        n = values.shape[0]
        picked = values[np.repeat(np.arange(n), self.width), self.table(n).ravel()]
        return picked.reshape(n, self.width, *values.shape[2:])

    def spread(self, graph: sparse.csr_array, values: Array) -> Array:
        """Sum the values that the neighbours in an (n, n) graph have for a member."""
        if self.shared:
            return graph @ values
        stored = self.matrix(values)
        stored.eliminate_zeros()
        return self.pick(graph @ stored)

    def sums(self, values: Array) -> Array:
        """Add up each member's values, as (n_members,)."""
        members = self.table(len(values)).ravel()
        return np.bincount(members, values.ravel(), self.n_members)

    def by_member(self, marked: Array) -> dict[int, tuple[Array, Array]]:
        """Return the ascending rows, and the slots, of each member's marked pairs."""
        if self.shared:
            columns = enumerate(map(np.flatnonzero, marked.T))
            return {
                int(self.members[slot]): (rows, np.full(len(rows), slot))
                for slot, rows in columns
                if len(rows)
            }
        rows, slots = np.nonzero(marked)
        order = np.argsort(self.members[rows, slots], kind="stable")
        members, starts = np.unique(self.members[rows, slots][order], return_index=True)
        parts = np.split(order, starts[1:])
        return {
            int(i): (rows[p], slots[p]) for i, p in zip(members, parts, strict=False)
        }

    def at_most(self, limit: int, marked: Array, priority: Array) -> Array:
        """Keep each member's ``limit`` marked pairs of the highest priority."""
        kept = np.zeros(marked.shape, dtype=bool)
        for rows, slots in self.by_member(marked).values():
            best = np.argsort(-priority[rows, slots], kind="stable")[:limit]
            kept[rows[best], slots[best]] = True
        return kept
