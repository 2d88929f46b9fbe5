"""Small tables, and a server written from the manual alone."""

import doctest
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
from onnxruntime import InferenceSession
from sklearn.base import is_classifier
from sklearn.datasets import make_classification

from sk_dive import DiverseEnsembleClassifier, DiverseEnsembleRegressor, export

#: Most of these ensembles have a neighbour router.
to_onnx = partial(export.to_onnx, allow_samples=True)
EPOCH = pd.Timestamp(0, tz="UTC")


def numbers(n_classes=3):
    """Return training samples, their labels, and new samples."""
    X, y = make_classification(
        350, 4, n_informative=4, n_redundant=0, n_classes=n_classes, random_state=0
    )
    return X[:150], y[:150], X[150:]


def raw_table(n=240, seed=0):
    """Return a frame with every kind of column but free text, and a target."""
    rng = np.random.default_rng(seed)
    when = EPOCH + pd.to_timedelta(rng.integers(1.6e9, 1.7e9, n), "s")
    frame = pd.DataFrame(
        {
            "age": rng.normal(50, 15, n),
            "visits": rng.poisson(2, n),
            "insured": rng.random(n) < 0.5,
            "ward": rng.choice(["north", "south", "Süd-Ost"], n),
            "town": [f"town{i}" for i in rng.integers(45, size=n)],
            "floor": pd.Categorical(rng.integers(3, size=n)),
            "admitted": when.tz_convert("Asia/Tokyo"),
            "stay": pd.to_timedelta(rng.integers(1, 900, n), "h"),
            "record": [f"r{seed}-{i}" for i in range(n)],
        }
    )
    y = frame["age"] / 15 + (frame["ward"] == "north") + frame["town"].str.len()
    y = (y + np.sin(when.hour / 4) + rng.normal(0, 0.3, n)).to_numpy()
    for name in "age", "ward", "town", "admitted":
        frame[name] = frame[name].mask(rng.random(n) < 0.1)
    return frame, y


def new_raw_table():
    """Return new samples, with gaps, levels and sizes that the fit never saw."""
    frame = raw_table(seed=1)[0].astype({"visits": float})
    frame.loc[0:3, ["ward", "town"]] = "elsewhere"
    frame.loc[4:7, "age"] = [np.inf, -np.inf, 1e300, -9999]
    for row, name in enumerate(["visits", "floor", "stay", "record"], 8):
        frame[name] = frame[name].mask(frame.index == row)
    return frame


def ensemble(member, y, **params):
    """Return a quick ensemble, which is a regressor if y holds floats."""
    regression = np.asarray(y).dtype.kind == "f"
    kind = DiverseEnsembleRegressor if regression else DiverseEnsembleClassifier
    quick = {"n_estimators": 3, "n_stages": 1, "aggregator": "local_loss"}
    # With a given start and aggregator there is nothing to validate.
    return kind(member, **quick | {"init": "kmeans", "random_state": 0} | params)


def fitted(member, X, y, **params):
    return ensemble(member, y, **params).fit(X, y)


@cache
def _manual():
    """Return the names that the manual's recipe for the inputs defines."""
    page = (Path(__file__).parents[2] / "docs" / "serving.rst").read_text("utf-8")
    names = {}
    for example in doctest.DocTestParser().get_examples(page):
        if example.source.startswith(("import ", "def ")):
            exec(example.source, names)
    return names


def session_of(exported):
    return InferenceSession(exported.SerializeToString())


def feed(session, X):
    return _manual()["feed"](session, X) if isinstance(X, pd.DataFrame) else {"X": X}


def serve(exported, X):
    session = session_of(exported)
    return session.run(None, feed(session, X))


def assert_serves_alike(model, X, exported=None):
    """Export with five of the samples, and compare on all of them."""
    exported = exported or to_onnx(model, X[-5:])
    onnx.checker.check_model(exported, full_check=True)
    outputs = serve(exported, X)
    if is_classifier(model):
        proba = model.predict_proba(X)
        np.testing.assert_allclose(outputs[1], proba, rtol=0, atol=1e-5)
        clear = (proba > proba.max(axis=1, keepdims=True) - 1e-4).sum(axis=1) == 1
        assert outputs[0][clear].tolist() == model.predict(X)[clear].tolist()
    else:
        values = model.predict(X)
        assert outputs[0].shape == values.shape
        np.testing.assert_allclose(outputs[0], values, rtol=0, atol=1e-5 * values.std())
    return exported
