"""The classic ensembles that scikit-learn lacks, on members of any kind."""

from sk_dive._data.saving import publish
from sk_dive.classic._boosting import BoostingClassifier
from sk_dive.classic._cascade import CascadeClassifier
from sk_dive.classic._consensus import ConsensusClustering
from sk_dive.classic._dag import DecisionDAGClassifier
from sk_dive.classic._distilled import DistilledClassifier
from sk_dive.classic._dropout import DropoutEnsembleClassifier
from sk_dive.classic._mixture import MixtureOfExpertsClassifier
from sk_dive.classic._residual import (
    ResidualBoostingClassifier,
    ResidualBoostingRegressor,
)
from sk_dive.classic._weight_averaging import WeightAveragingClassifier

__all__ = [
    "BoostingClassifier",
    "CascadeClassifier",
    "ConsensusClustering",
    "DecisionDAGClassifier",
    "DistilledClassifier",
    "DropoutEnsembleClassifier",
    "MixtureOfExpertsClassifier",
    "ResidualBoostingClassifier",
    "ResidualBoostingRegressor",
    "WeightAveragingClassifier",
]

publish(__name__)
