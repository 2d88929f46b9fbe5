"""Slow members on big tables, under ``samples_per_estimator``, beside their controls.

    python benchmarks/big_tables.py DIR fashion diamonds california growth

The controls have as many members as the ensemble, of the same size. In "regions" each
holds the samples nearest to a k-means centre, and the nearest centre answers. "one" is
a single SVC on all samples, or a single Gaussian process on as many as a member holds.
Times are CPU seconds on one thread. Results are kept in ``--out``, so a run can be
stopped and printed again.
"""

import argparse
import gzip
import json
import multiprocessing
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from common import encode, load_table, peak_gb, publish
from scipy.stats import norm
from sklearn.base import clone, is_classifier
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingClassifier, BaggingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.metrics import root_mean_squared_error
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

from sk_dive import DiverseEnsembleClassifier, DiverseEnsembleRegressor

METHODS = {
    "one": "One model",
    "diverse": "sk_dive",
    "regions": "k-means regions",
    "bagging": "Bagging",
}
PROCESS = GaussianProcessRegressor(
    ConstantKernel() * RBF() + WhiteKernel(), normalize_y=True
)


class Regions:
    """A member for each k-means centre, fitted on the samples nearest to it."""

    def __init__(self, member, n_members, bound, seed):
        self.member, self.bound = member, bound
        self.kmeans = KMeans(n_members, random_state=seed)

    def fit(self, X, y):
        distances = self.kmeans.fit_transform(X)
        nearest = np.argsort(distances, axis=0)[: self.bound]
        self.members = [clone(self.member).fit(X[rows], y[rows]) for rows in nearest.T]
        return self

    def predict(self, X):
        region, answer = self.kmeans.predict(X), np.zeros(len(X))
        for index in np.unique(region):
            answer[region == index] = self.members[index].predict(X[region == index])
        return answer


def load(folder, name, seed):
    """Return the member, its bound, and X_train, X_test, y_train and y_test."""
    if name != "fashion":
        X, y = load_table(folder, name)
        X, train, test = encode(X, y, seed, stratify=False)
        return PROCESS, 1000, (X[train], X[test], y[train], y[test])

    def read(part, kind, header):
        with gzip.open(folder / "fashion-mnist" / f"{part}-{kind}-ubyte.gz") as file:
            return np.frombuffer(file.read(), np.uint8, offset=header)

    parts = "train", "t10k"
    X = [read(part, "images-idx3", 16).reshape(-1, 784) / 255 for part in parts]
    y = [read(part, "labels-idx1", 8) for part in parts]
    pca = PCA(64, random_state=0).fit(X[0])
    return SVC(C=10), 4000, (*map(pca.transform, X), *y)


def make_model(method, member, bound, n, seed):
    labels, m = is_classifier(member), -(-3 * n // bound)
    if method == "diverse":
        kind = DiverseEnsembleClassifier if labels else DiverseEnsembleRegressor
        return kind(member, samples_per_estimator=bound, random_state=seed)
    if method == "regions":
        return Regions(member, m, bound, seed)
    if method == "one" and labels:
        return clone(member)
    kind, m = (
        BaggingClassifier if labels else BaggingRegressor,
        m if method != "one" else 1,
    )
    return kind(member, m, max_samples=bound, bootstrap=False, random_state=seed)


def timed(work, *args):
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        start = time.process_time()
        return work(*args), round(time.process_time() - start, 1)


def measure(folder, name, method, seed):
    member, bound, (X, X_test, y, y_test) = load(folder, name, seed)
    model, fit_time = timed(make_model(method, member, bound, len(y), seed).fit, X, y)
    answer, predict_time = timed(model.predict, X_test)
    figures = {"Fit, s": fit_time, "Predict, s": predict_time}
    if is_classifier(member):
        figures["Accuracy, %"] = round(100 * np.mean(answer == y_test), 2)
    else:
        figures["RMSE"] = round(root_mean_squared_error(y_test, answer), 1)
    if method == "diverse" and not is_classifier(member):
        mean, std = model.predict(X_test, return_std=True)
        inside = np.abs(y_test - mean) <= norm.ppf(0.95) * std
        figures["In the 90% interval, %"] = round(100 * inside.mean(), 1)
    return figures


def waves(n, seed):
    """Return n samples of ten features, whose class is a smooth function with noise."""
    rng, shape = np.random.default_rng(seed), np.random.default_rng(0)
    X = rng.normal(size=(n, 10))
    signal = np.sin(X[:, :5] @ shape.normal(size=(5, 6))).sum(axis=1)
    return X, (signal + 0.3 * rng.normal(size=n) > 0).astype(int)


def measure_growth(n, seed):
    """Fit n synthetic rows. Run it in a fresh process, to read its peak memory."""
    X_test, y_test = waves(20_000, seed + 1)
    model = DiverseEnsembleClassifier(
        SVC(C=10), samples_per_estimator=1000, random_state=seed
    )
    clone(model).fit(*waves(3000, seed))  # Imports and compiles.
    _, fit_time = timed(model.fit, *waves(n, seed))
    model.predict(X_test[:1])  # Builds the search.
    answer, predict_time = timed(model.predict, X_test)
    peak = peak_gb()
    return {
        "Members": model.n_estimators_,
        "Fit, s": fit_time,
        "Predict 20,000, s": predict_time,
        "Peak memory, GB": round(peak, 2),
        "Accuracy, %": round(100 * np.mean(answer == y_test), 2),
    }


def kept(path, work, *args):
    if not path.exists():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            path.write_text(json.dumps(pool.submit(work, *args).result()))
    return json.loads(path.read_text())


def report(name, results):
    header = list(dict.fromkeys(n for figures in results.values() for n in figures))
    rows = [
        [METHODS.get(key) or f"{key:,}", *(own.get(n, "") for n in header)]
        for key, own in results.items()
    ]
    first = "Rows" if name == "growth" else "Model"
    publish(f"big_tables_{name}", [first, *header], rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("folder", type=Path)
    parser.add_argument("tables", nargs="+", help='names, "fashion" or "growth"')
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--rows", nargs="+", type=int, default=[100_000, 1_000_000])
    parser.add_argument("--seed", type=int, default=10)
    parser.add_argument("--out", type=Path, default=Path("build/big_tables"))
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    for name in args.tables:
        results = {}
        for key in args.rows if name == "growth" else args.methods:
            path = args.out / f"{name}-{key}-{args.seed}.json"
            work = (
                (measure_growth,) if name == "growth" else (measure, args.folder, name)
            )
            results[key] = kept(path, *work, key, args.seed)
        report(name, results)


if __name__ == "__main__":
    main()
