"""Members that count, fail or die, and small ensembles to hold them."""

import os
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import SGDClassifier
from sklearn.tree import DecisionTreeClassifier

from sk_dive import DiverseEnsembleClassifier

ROOT = Path(__file__).parents[2]
CALLS = Counter()
#: Maps "fit" or "partial_fit" to (the number of the call, what to raise in it).
TRAPS = {}


def small(estimator=None, kind=DiverseEnsembleClassifier, **params):
    """Give a quick ensemble. Its default member is a shallow tree."""
    if estimator is None:
        estimator = DecisionTreeClassifier(max_depth=3)
    defaults = {"n_estimators": 4, "n_stages": 2, "random_state": 0}
    if "capacity" in kind().get_params():
        defaults |= {"estimators_per_sample": (2, 1), "capacity": 2.0}
    return kind(estimator, **defaults | params)


def small_net(regressor=False, **params):
    from sk_dive.nets import DefaultNetClassifier, DefaultNetRegressor

    kind = DefaultNetRegressor if regressor else DefaultNetClassifier
    return kind(**{"module__hidden_layer_sizes": (8,), "max_epochs": 5} | params)


def sgd(**params):
    return SGDClassifier(**{"loss": "log_loss", "max_iter": 8} | params)


def python(code, *args):
    """Run code in a fresh process."""
    command = [sys.executable, "-c", code, *map(str, args)]
    return subprocess.run(
        command, capture_output=True, text=True, cwd=ROOT, timeout=300
    )


def reset():
    CALLS.clear()
    TRAPS.clear()


def _count(method):
    CALLS[method] += 1
    call, error = TRAPS.get(method, (None, None))
    # A member that raises is tried again, so a real fault must last.
    if CALLS[method] == call or (isinstance(error, Exception) and CALLS[method] > call):
        if error == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        raise error


class SpyTree(DecisionTreeClassifier):
    def fit(self, X, y, sample_weight=None):
        _count("fit")
        self.X_, self.weight_, self.pid_ = X, sample_weight, os.getpid()
        return super().fit(X, y, sample_weight)

    def predict_proba(self, X):
        CALLS["asked"] += X.shape[0]
        return super().predict_proba(X)


class SpySGD(SGDClassifier):
    def partial_fit(self, X, y, classes=None):
        _count("partial_fit")
        self.seen_ = np.vstack([getattr(self, "seen_", X[:0]), X])
        return super().partial_fit(X, y, classes=classes)


class Unweighted(ClassifierMixin, BaseEstimator):
    """Takes no weights, answers with the prior, and keeps what it was given."""

    def fit(self, X, y, tags=None, note=None):
        self.X_, self.tags_, self.note_ = X, tags, note
        self.classes_, counts = np.unique(y, return_counts=True)
        self.prior_ = counts / counts.sum()
        return self

    def predict_proba(self, X):
        return np.tile(self.prior_, (len(X), 1))

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


class NaNAnswers(Unweighted):
    def predict_proba(self, X):
        return super().predict_proba(X) * np.nan


class Mortal(ClassifierMixin, BaseEstimator):
    """A tree that kills the worker it is fitted in: once if ``once`` is a path."""

    def __init__(self, client_pid=None, once=None, random_state=None):
        self.client_pid = client_pid
        self.once = once
        self.random_state = random_state

    def fit(self, X, y):
        if self.client_pid not in (None, os.getpid()):
            try:
                if self.once:
                    Path(self.once).touch(exist_ok=False)
                os._exit(1)
            except FileExistsError:
                pass
        tree = DecisionTreeClassifier(max_depth=3, random_state=self.random_state)
        self.tree_ = tree.fit(X, y)
        self.classes_ = tree.classes_
        return self

    def predict_proba(self, X):
        return self.tree_.predict_proba(X)

    def predict(self, X):
        return self.tree_.predict(X)
