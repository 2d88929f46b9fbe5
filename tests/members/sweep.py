"""Every model that works alone works as a member. ``make sweep`` runs this file.

It covers all the classifiers and regressors of scikit-learn, imbalanced-learn,
CatBoost, LightGBM and XGBoost.
"""

from inspect import signature

import numpy as np
import pytest
from sklearn.base import is_classifier
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import all_estimators

from sk_dive import DiverseEnsembleClassifier, DiverseEnsembleRegressor
from sk_dive._members.kinds import THRESHOLDED

catboost, imblearn, lightgbm, xgboost = map(
    pytest.importorskip, ["catboost", "imblearn", "lightgbm", "xgboost"]
)
pytestmark = pytest.mark.filterwarnings("ignore")

X, LABELS = make_classification(
    150,
    4,
    n_informative=3,
    n_redundant=0,
    n_classes=3,
    weights=[0.6, 0.3],
    random_state=0,
)
# Some models take only positive numbers. Repeated rows become weights in the ensemble.
ROWS = np.r_[:150, :20]
X, LABELS = (X - X.min())[ROWS], LABELS[ROWS]
NUMBERS = 1 + X[:, 0] + np.abs(X[:, 1] - X[:, 2])
#: Each model is given the first of these that it takes alone.
CLASS_TASKS = [(X, LABELS), (X, LABELS > 0)]
NUMBER_TASKS = [(X, NUMBERS), (X, np.c_[NUMBERS, X[:, 3]]), (X[:, :1], NUMBERS)]
FITS = {
    "default": {"n_estimators": 3, "n_stages": 1},
    "small regions": {
        "n_estimators": 6,
        "n_stages": 1,
        "init": "kmeans",
        "estimators_per_sample": 1,
        "aggregator": "local_loss",
    },
}


def build(kind, labels):
    """Return a quick model of this class, around a simple one if it needs one."""
    simple = LogisticRegression() if labels else Ridge()
    tree = (DecisionTreeClassifier if labels else DecisionTreeRegressor)(max_depth=2)
    needed = {"estimator": simple, "estimators": [("simple", simple), ("tree", tree)]}
    quick = {"n_estimators": 5, "max_iter": 30, "max_subpopulation": 100, "n_jobs": 1}
    params = signature(kind).parameters
    given = {k: v for k, v in quick.items() if k in params}
    for name in needed.keys() & params.keys():
        if (
            params[name].default is params[name].empty
            or "SelfTraining" in kind.__name__
        ):
            given[name] = needed[name]
    return kind(**given)


def models():
    from imblearn.over_sampling import SMOTE
    from imblearn.pipeline import make_pipeline
    from imblearn.under_sampling import RandomUnderSampler

    for task in "classifier", "regressor":
        yield from (
            build(kind, task == "classifier") for _, kind in all_estimators(task)
        )
    yield from (
        build(getattr(imblearn.ensemble, n), True) for n in imblearn.ensemble.__all__
    )
    for sampler in SMOTE(), RandomUnderSampler():
        yield make_pipeline(sampler, LogisticRegression())
    for task in "Classifier", "Regressor":
        yield getattr(catboost, f"CatBoost{task}")(
            iterations=5, thread_count=1, verbose=0, allow_writing_files=False
        )
        quick = {"n_estimators": 5, "n_jobs": 1}
        for mode in "gbdt", "dart", "rf":
            yield getattr(lightgbm, f"LGBM{task}")(
                boosting_type=mode, colsample_bytree=0.8, verbose=-1, **quick
            )
        for mode in "gbtree", "dart", "gblinear":
            yield getattr(xgboost, f"XGB{task}")(booster=mode, **quick)
        yield getattr(xgboost, f"XGBRF{task}")(**quick)


def first_task_that_works_alone(model):
    for X, y in CLASS_TASKS if is_classifier(model) else NUMBER_TASKS:
        try:
            type(model)(**model.get_params(deep=False)).fit(X, y).predict(X)
        except Exception:
            continue
        return X, y
    pytest.skip("it takes none of these tasks alone")


@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize(
    "model", list(models()), ids=lambda model: type(model).__name__
)
def test_a_model_that_works_alone_works_as_a_member(model, fit):
    X, y = first_task_that_works_alone(model)
    labels = is_classifier(model)
    kind = DiverseEnsembleClassifier if labels else DiverseEnsembleRegressor
    ensemble = kind(model, **FITS[fit], embedding="passthrough", random_state=0)
    if isinstance(model, THRESHOLDED):
        with pytest.raises(ValueError, match="put the threshold around the ensemble"):
            ensemble.fit(X, y)
        return
    ensemble.fit(X, y)
    assert np.isfinite(
        ensemble.predict_proba(X) if labels else ensemble.predict(X)
    ).all()
    assert ensemble.predict(X).shape == y.shape
