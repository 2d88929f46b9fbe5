"""The coordinates in which the searches screen samples in float32."""

import numpy as np

from sk_dive._data.types import Array


class Frame:
    """A shift and a scale after which float32 holds the samples well."""

    def __init__(self, Z: Array) -> None:
        self.centre = np.median(Z[:: max(1, len(Z) // 256)].astype(np.float64), axis=0)
        sides = Z.max(axis=0) - self.centre, self.centre - Z.min(axis=0)
        self.scale = 2.0**20 / max(np.max(sides, initial=0), 1e-150)

    def move(self, Z: Array) -> Array:
        """Return ``Z`` in this frame, as float64; remote samples stay finite."""
        far = 1e16 / self.scale
        return np.clip(Z - self.centre, -far, far) * self.scale
