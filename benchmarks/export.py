"""Agreement and speed of the ONNX export, on raw tables of mixed types.

    python benchmarks/export.py DIR/mixed

Each table's last column is the target, and the tables of a folder named "regression"
have numbers there. A model is fitted on at most ``--rows`` rows, exported with five of
them, and compared with its export on up to ``--test-rows`` others. A difference is in
probability, or in standard deviations of the target.
The times are CPU times on one thread, and a plain CatBoost is fitted on the same rows.
The models are kept in ``--out``, so a run can be stopped and go on.
"""

import argparse
import pickle
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import torch
from common import best_time, publish
from mixed import is_regression, name_of
from sklearn.model_selection import train_test_split
from tables import NAMES, prepare
from threadpoolctl import threadpool_limits

from sk_dive.export import to_onnx

METHODS = ["default", "tabular"]
N_TIMED = 10


def split(path, rows, test_rows):
    """Return the training rows and the test rows, with their targets."""
    table = pd.read_csv(path)
    table = table.sample(min(len(table), rows + test_rows), random_state=0)
    size = min(rows, len(table) * 3 // 4)
    return train_test_split(table, train_size=size, random_state=0)


def fitted(out, path, train, method):
    kept = out / f"{name_of(path)}-{len(train)}-{method}.pickle"
    if not kept.exists():
        model, X = prepare(method, train.iloc[:, :-1], is_regression(path), 0)
        kept.write_bytes(pickle.dumps(model.fit(X, train.iloc[:, -1].to_numpy())))
    return pickle.loads(kept.read_bytes())


def one_row(predict, rows):
    """Return the mean seconds of a call."""
    return best_time(lambda: list(map(predict, rows))) / len(rows)


def rows_of(X):
    return [X.iloc[[index]] for index in range(N_TIMED)]


def feed(session, frame):
    """Return a frame as the session's inputs. A CSV file gives no times."""
    inputs = {}
    for column in session.get_inputs():
        if column.type == "tensor(string)":
            cells = frame[column.name].astype("string").to_numpy(object, na_value="")
        else:
            cells = frame[column.name].to_numpy(float, na_value=np.nan)
        inputs[column.name] = cells[:, None]
    return inputs


def measure(model, train, test, regression, peer):
    """Return one model's figures. ``peer`` is CatBoost's time for one row."""
    start = time.process_time()
    exported = to_onnx(model, train.iloc[:5, :-1], allow_samples=True)
    exported = exported.SerializeToString()
    seconds = time.process_time() - start
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session, X = onnxruntime.InferenceSession(exported, options), test.iloc[:, :-1]
    actual = session.run(None, feed(session, X))[-1]
    if regression:
        errors = np.abs(actual - model.predict(X)) / train.iloc[:, -1].std()
    else:
        errors = np.abs(actual - model.predict_proba(X)).max(axis=1)
    own = one_row(model.predict, rows_of(X))
    ask = partial(session.run, None)
    onnx = one_row(ask, [feed(session, row) for row in rows_of(X)])
    batch = best_time(lambda: ask(feed(session, X)), 1)
    return {
        "Largest difference in any row, millionths": 1e6 * errors.max(),
        "One row with ``predict``, ms": 1e3 * own,
        "The same, against CatBoost": own / peer,
        "One row with ONNX, ms": 1e3 * onnx,
        "The same for ONNX, against CatBoost": onnx / peer,
        "All rows with ONNX, against ``predict``": batch
        / best_time(lambda: model.predict(X), 1),
        "Time to export, s": seconds,
        "File size, MB": len(exported) / 1e6,
    }


def spread(values):
    """Return the median, with the least and the greatest."""
    texts = [
        np.format_float_positional(value, 2, fractional=False, trim="-")
        for value in np.quantile(values, [0.5, 0, 1])
    ]
    return "{} ({} to {})".format(*texts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+", help="names; all by default")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--rows", type=int, default=1500)
    parser.add_argument("--test-rows", type=int, default=4500)
    parser.add_argument("--out", type=Path, default=Path("build/export"))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    threadpool_limits(1)
    args.out.mkdir(parents=True, exist_ok=True)
    paths = sorted(args.folder.rglob("*.csv*"))
    paths = [path for path in paths if not args.tables or name_of(path) in args.tables]
    figures = {method: [] for method in args.methods}
    for path in paths:
        train, test = split(path, args.rows, args.test_rows)
        regression = is_regression(path)
        _, X = prepare("catboost", test.iloc[:, :-1], regression, 0)
        peer = one_row(fitted(args.out, path, train, "catboost").predict, rows_of(X))
        for method, own in figures.items():
            model = fitted(args.out, path, train, method)
            own.append(measure(model, train, test, regression, peer))
    columns = [pd.DataFrame(own).apply(spread) for own in figures.values()]
    rows = pd.concat(columns, axis=1).reset_index().to_numpy().tolist()
    publish("export", ["Measure", *map(NAMES.get, figures)], rows)


if __name__ == "__main__":
    main()
