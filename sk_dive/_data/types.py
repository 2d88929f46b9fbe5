"""Type aliases shared by the package."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

#: Samples as the user holds them: an array, a sparse matrix, a frame, a list of
#: texts, or skorch's ``SliceDataset`` or ``SliceDict``.
Samples: TypeAlias = Any

#: Anything that follows scikit-learn's estimator protocol.
Estimator: TypeAlias = Any

#: What scikit-learn accepts as ``random_state``.
Seed: TypeAlias = Any
