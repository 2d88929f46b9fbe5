"""Ensembles of complementary experts, compatible with scikit-learn."""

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

__version__ = "0.1.0"

__all__ = [
    "PAPER_PARAMS",
    "BaggingEnsembleClassifier",
    "DiverseEnsembleClassifier",
    "DiverseEnsembleRegressor",
    "DynamicSelectionClassifier",
    "RandInitEnsembleClassifier",
]
