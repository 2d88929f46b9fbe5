"""Ensembles of complementary experts, compatible with scikit-learn."""

from sk_dive._data.version import __version__ as __version__
from sk_dive._ensemble.diverse import (
    PAPER_PARAMS,
    DiverseEnsembleClassifier,
    DiverseEnsembleRegressor,
)
from sk_dive._ensemble.dynamic import DynamicSelectionClassifier
from sk_dive._ensemble.siblings import (
    BaggingEnsembleClassifier,
    RandInitEnsembleClassifier,
)

__all__ = [
    "PAPER_PARAMS",
    "BaggingEnsembleClassifier",
    "DiverseEnsembleClassifier",
    "DiverseEnsembleRegressor",
    "DynamicSelectionClassifier",
    "RandInitEnsembleClassifier",
]
