"""The members that ``"tabular"`` stands for: ordinary estimators for raw tables."""

from sk_dive._data.saving import publish
from sk_dive.presets._boosting import TableBoostingClassifier, TableBoostingRegressor
from sk_dive.presets._forest import TableForestClassifier, TableForestRegressor
from sk_dive.presets._linear import TableLinearClassifier, TableLinearRegressor
from sk_dive.presets._tabular import tabular_classifiers, tabular_regressors

__all__ = [
    "TableBoostingClassifier",
    "TableBoostingRegressor",
    "TableForestClassifier",
    "TableForestRegressor",
    "TableLinearClassifier",
    "TableLinearRegressor",
    "tabular_classifiers",
    "tabular_regressors",
]

publish(__name__)
