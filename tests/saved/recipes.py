"""Small models that between them hold every kind of state that can be saved."""

import importlib
from functools import cache
from unittest import mock

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import is_regressor
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge, SGDRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from sk_dive import (
    PAPER_PARAMS,
    BaggingEnsembleClassifier,
    DiverseEnsembleClassifier,
    DiverseEnsembleRegressor,
    DynamicSelectionClassifier,
    RandInitEnsembleClassifier,
    inspection,
)
from sk_dive.aggregation import Average, BaseAggregator, Gate, LocalLoss, Stacking
from sk_dive.classic import BoostingClassifier, ResidualBoostingRegressor
from sk_dive.preprocessing import TableEncoder
from tests.members.zoo import sgd, small, small_net

MODULES = ["", ".aggregation", ".assignment", ".classic", ".inspection", ".nets"]
MODULES += [".preprocessing", ".presets"]
X, Y = (values[::3] for values in load_iris(return_X_y=True))
NAMES = np.array(["setosa", "versicolor", "virginica"])[Y]
WIDE = sparse.hstack([X, sparse.csr_array((len(X), 1100))], format="csr")
#: Numbers, then a column of categories and one of free text.
MIXED = np.c_[
    X.astype(object),
    np.where(X[:, 2] > 4, "long", "short"),
    [f"a flower of width {width:.0f}" for width in X[:, 3]],
]
#: A time, a category of many levels, and free text of many more.
RAW = np.array(
    [
        [f"2024-03-{1 + i % 28:02}", f"c{i % 40}", f"flower {i % 7} of bed {i}"]
        for i in range(len(X))
    ],
    dtype=object,
)
#: A table as it is typed: levels in two spellings, numbers and times as text, codes.
TYPED = pd.DataFrame(
    {
        "length": X[:, 2],
        "region": [["north", "North", "south "][i % 3] for i in range(len(X))],
        "price": [f"${1000 * width:,.2f}" for width in X[:, 3]],
        "weight": [
            f"{width:.1f}" if i % 9 else "n/a" for i, width in enumerate(X[:, 1])
        ],
        "sown": [f"{1 + i % 28:02}/03/2024" for i in range(len(X))],
        "code": [f"{i % 5:04}" for i in range(len(X))],
        "note": RAW[:, 2],
    }
)
#: Enough samples for the default nets of format 2 to cut a column into ramps.
LONG = np.random.default_rng(0).normal(size=(900, 2))


def public_names():
    """Return every exported object, by (module, name)."""
    modules = [importlib.import_module(f"sk_dive{name}") for name in MODULES]
    return {(m.__name__, name): getattr(m, name) for m in modules for name in m.__all__}


def public_estimators():
    """Return the classes that a user fits, by name."""
    return {
        name: kind
        for (_, name), kind in public_names().items()
        if hasattr(kind, "fit") and name not in ("Embedding", "TableEncoder")
    }


def build(name, kind):
    """Return a small unfitted model that is, or holds, an instance of the class."""
    if issubclass(kind, BaseAggregator):
        return small(kind=BaggingEnsembleClassifier, aggregator=kind(), n_stages=1)
    if name.startswith("DefaultNet"):
        return small_net(regressor="Regressor" in name)
    if name == "DynamicSelectionClassifier":
        return kind([GaussianNB(), DecisionTreeClassifier()], random_state=0)
    if name == "DynamicSelectionRegressor":
        return kind([Ridge(), DecisionTreeRegressor(max_depth=3)], random_state=0)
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


def _routed(member=None, **params):
    return small(member, **{"aggregator": "local_loss"} | params)


def _regressor(member, **params):
    return small(member, DiverseEnsembleRegressor, **params)


def _variants():
    """Return (unfitted model, X, y) for the state that the defaults do not reach."""
    on_numbers = make_pipeline(
        make_column_transformer(("passthrough", [0, 1, 2, 3])), GaussianNB()
    )
    frozen = [("bayes", FrozenEstimator(GaussianNB().fit(X, Y))), ("sgd", sgd())]
    stops = {"early_stopping": True, "validation_fraction": 0.3, "n_iter_no_change": 1}
    boosts = {"n_estimators": 4, "n_iter_no_change": 1, "random_state": 0}
    paper = {**PAPER_PARAMS, "n_stages": 2, "steps_per_cycle": 2}
    brief = {"n_stages": 1, "steps_per_cycle": 2, "random_state": 0}
    frame = pd.DataFrame(X, columns=list("abcd"))
    mixed = [("sgd", sgd()), ("tree", DecisionTreeClassifier(max_depth=3))]
    shares = (0.3, 0.0, 0.2, 0.0)
    return {
        "tabular": (DiverseEnsembleClassifier("tabular", 4, **brief), TYPED, Y),
        "tabular_regressor": (
            DiverseEnsembleRegressor("tabular", 2, n_stages=1, random_state=0),
            TYPED,
            X[:, 0],
        ),
        "mixed_list": (DiverseEnsembleClassifier(mixed, random_state=0), X, Y),
        "fixed_average": (small(mixed, aggregator=Average(fixed_shares=shares)), X, Y),
        "fixed_router": (small(mixed, aggregator=LocalLoss(fixed_shares=shares)), X, Y),
        "bounded_generalists": (
            DiverseEnsembleClassifier(
                GaussianNB(), "auto", samples_per_estimator=200, random_state=0
            ),
            LONG,
            LONG[:, 0] + LONG[::-1, 1] > 0,
        ),
        "ramps": (small(small_net(), n_estimators=2), LONG, LONG[:, 0] > 0),
        "typed_table": (make_pipeline(TableEncoder(), GaussianNB()), TYPED, Y),
        "vectors": (
            make_pipeline(TableEncoder(), GaussianNB()),
            np.fromiter(X.tolist(), dtype=object)[:, None],
            Y,
        ),
        "wide_net": (small_net(), sparse.hstack([WIDE] * 4, format="csr"), Y),
        "default_member": (DiverseEnsembleClassifier(None, 1, **brief), X, Y),
        "frame": (_routed(sgd()), frame, Y),
        "strings": (small(), X, NAMES),
        "two_classes": (small(), X, Y == 1),
        "categories_and_texts": (_routed(on_numbers), MIXED, Y),
        "raw_table": (_routed(make_pipeline(TableEncoder(), GaussianNB())), MIXED, Y),
        "table_encoder": (
            make_pipeline(TableEncoder(), GaussianNB()),
            np.c_[MIXED, RAW],
            Y,
        ),
        "wide": (_routed(), WIDE[:, :300], Y),
        "passthrough": (_routed(embedding="passthrough"), X, Y),
        "wide_passthrough": (_routed(embedding="passthrough"), WIDE, Y),
        "transformer": (_routed(embedding=PCA(2)), X, Y),
        "last_layer": (_routed(small_net(), embedding="last_layer"), X, Y),
        "paper": (_routed(small_net(), **paper | {"n_estimators": 10}), X, Y),
        "separate_nets": (_routed(small_net(), engine="separate"), X, Y),
        "early_stopping": (_routed(sgd(), n_stages=4, **stops), X, Y),
        "warm_start": (_routed(sgd(), warm_start=True), X, Y),
        "bounded": (_routed(n_estimators="auto", samples_per_estimator=20), X, Y),
        "rand_init": (small(sgd(), RandInitEnsembleClassifier), X, Y),
        "max_features": (_routed(kind=BaggingEnsembleClassifier, max_features=2), X, Y),
        "frozen": (DynamicSelectionClassifier(frozen, random_state=0), X, Y),
        "two_targets": (_regressor(Ridge(), aggregator=Gate(n_hidden=4)), X, X[:, 2:]),
        "stacked_regressor": (_regressor(Ridge(), aggregator=Stacking()), X, X[:, 2]),
        "boosting_stopped": (BoostingClassifier(**boosts), X, Y),
        "residual_stopped": (
            ResidualBoostingRegressor(max_features=2, **boosts),
            X,
            X[:, 2],
        ),
    }


@cache
def fitted_models():
    """Return (model, X, y) by name. They are shared, so copy one to change it."""
    recipes = {
        name: (build(name, kind), X, Y.astype(float) if "Regressor" in name else Y)
        for name, kind in public_estimators().items()
    }
    models = {
        name: (model.fit(samples, y), samples, y)
        for name, (model, samples, y) in (recipes | _variants()).items()
    }
    streams = {
        "partial_fit": (small(small_net(), n_estimators=2), X, Y),
        "partial_fit_strings": (_routed(sgd()), X, NAMES),
        "partial_fit_regressor": (_regressor(SGDRegressor(max_iter=8)), X, X[:, 2]),
    }
    for name, (model, samples, y) in streams.items():
        classes = None if is_regressor(model) else np.unique(y)
        models[name] = model.partial_fit(samples, y, classes=classes), samples, y
    with mock.patch("sk_dive._geometry.neighbors.MAX_EXACT", 10):
        models["approximate_neighbors"] = _routed().fit(X, Y), X, Y
    models["pruned"] = inspection.prune(_routed(sgd()).fit(X, Y), X, Y), X, Y
    models["with_aggregator"] = small().fit(X, Y).with_aggregator("ola", X, Y), X, Y
    return models


def unfitted_models():
    return {name: build(name, kind) for name, kind in public_estimators().items()}


@cache
def displays():
    """Return a drawn display of each class, by name."""
    import matplotlib.pyplot as plt

    model = fitted_models()["passthrough"][0]
    drawn = [
        inspection.CurriculumDisplay.from_estimator(model),
        inspection.DendrogramDisplay.from_estimator(model, X),
        inspection.ExpertiseDisplay.from_estimator(model, X, Y),
        inspection.TerritoryDisplay.from_estimator(model, X),
    ]
    plt.close("all")
    return {type(display).__name__: display for display in drawn}


def answers(model, X):
    """Return what the model says of the samples, by the method that says it."""
    methods = "predict", "predict_proba", "embed", "member_weights"
    given = {name: getattr(model, name)(X) for name in methods if hasattr(model, name)}
    return given or {"labels_": model.labels_}
