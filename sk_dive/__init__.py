"""Ensembles of complementary experts, compatible with scikit-learn."""

from importlib import import_module
from types import ModuleType

from sk_dive._data.migration import serve_old_paths
from sk_dive._data.saving import publish
from sk_dive._data.version import __version__ as __version__
from sk_dive._ensemble.diverse import (
    PAPER_PARAMS,
    DiverseEnsembleClassifier,
    DiverseEnsembleRegressor,
)
from sk_dive._ensemble.dynamic import (
    DynamicSelectionClassifier,
    DynamicSelectionRegressor,
)
from sk_dive._ensemble.siblings import (
    BaggingEnsembleClassifier,
    RandInitEnsembleClassifier,
)
from sk_dive._geometry.embedding import Embedding

__all__ = [
    "PAPER_PARAMS",
    "BaggingEnsembleClassifier",
    "DiverseEnsembleClassifier",
    "DiverseEnsembleRegressor",
    "DynamicSelectionClassifier",
    "DynamicSelectionRegressor",
    "Embedding",
    "RandInitEnsembleClassifier",
]


def __getattr__(name: str) -> ModuleType:
    """Import a subpackage when it is first used, since some need heavy libraries."""
    if name in ("classic", "export", "inspection", "nets", "presets"):
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


publish(__name__)
serve_old_paths()
