"""Write a small fitted model of every public estimator, in the current format.

    python -m tests.saved.make

Run it when ``FORMAT_VERSION`` is raised. Keep the files of earlier formats: the tests
open them all.
"""

import importlib
import json
from importlib.metadata import version
from pathlib import Path

import joblib
import numpy as np
from sklearn.base import is_regressor
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from sk_dive import BaggingEnsembleClassifier
from sk_dive._data.saving import FORMAT_VERSION
from sk_dive.aggregation import BaseAggregator
from tests.members.zoo import sgd, small, small_net

HERE = Path(__file__).parent
MODULES = "", ".aggregation", ".assignment", ".classic", ".inspection", ".nets"
X, Y = (values[::3] for values in load_iris(return_X_y=True))


def public_estimators():
    modules = [importlib.import_module(f"sk_dive{name}") for name in MODULES]
    everything = {n: getattr(module, n) for module in modules for n in module.__all__}
    return {name: kind for name, kind in everything.items() if hasattr(kind, "fit")}


def library_versions():
    return {name: version(name) for name in ("scikit-learn", "skorch", "torch")}


def build(name, kind):
    """Give a small unfitted model that is, or holds, an instance of the class."""
    if issubclass(kind, BaseAggregator):
        return small(kind=BaggingEnsembleClassifier, aggregator=kind(), n_stages=1)
    if name.startswith("DefaultNet"):
        return small_net(regressor="Regressor" in name)
    if name == "DynamicSelectionClassifier":
        return kind([GaussianNB(), DecisionTreeClassifier()], random_state=0)
    own = {
        "BaggingEnsembleClassifier": {
            "estimator": [small_net(), sgd()],
            "max_features": 3,
        },
        "DecisionDAGClassifier": {"estimator": RandomForestClassifier(3)},
        "DistilledClassifier": {"teacher": GaussianNB(), "student": small_net()},
        "CascadeClassifier": {"estimators": [GaussianNB(), DecisionTreeClassifier()]},
        "DiverseEnsembleClassifier": {"estimator": small_net()},
        "DiverseEnsembleRegressor": {"estimator": small_net(regressor=True)},
        "DropoutEnsembleClassifier": {"estimator": small_net(module__dropout=0.2)},
        "MixtureOfExpertsClassifier": {"estimator": small_net()},
        "RandInitEnsembleClassifier": {"estimator": small_net()},
        "WeightAveragingClassifier": {"estimator": small_net()},
    }
    quick = {"n_estimators": 3, "n_stages": 2, "random_state": 0}
    model = kind(**own.get(name, {}))
    return model.set_params(
        **{k: v for k, v in quick.items() if k in model.get_params(False)}
    )


def fitted_models():
    models = {}
    for name, kind in public_estimators().items():
        model = build(name, kind)
        models[name] = model.fit(X, Y.astype(float) if "Regressor" in name else Y)
    streamed = small(small_net(), n_estimators=2)
    models["partial_fit"] = streamed.partial_fit(X, Y, classes=[0, 1, 2])
    names = np.array(["setosa", "versicolor", "virginica"])
    return models | {"strings": small().fit(X, names[Y])}


def answer(model):
    if hasattr(model, "predict_proba") and not is_regressor(model):
        return model.predict_proba(X)
    return model.predict(X) if hasattr(model, "predict") else model.labels_


if __name__ == "__main__":
    saved = {name: (model, answer(model)) for name, model in fitted_models().items()}
    path = HERE / f"format{FORMAT_VERSION}.joblib.xz"
    joblib.dump(saved, path)
    versions = json.dumps(library_versions(), indent=2)
    (HERE / f"format{FORMAT_VERSION}.json").write_text(versions + "\n")
    print(f"{len(saved)} models, {path.stat().st_size:,} bytes: {path}")
