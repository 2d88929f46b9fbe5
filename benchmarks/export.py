"""Agreement and speed of the ONNX export, on raw tables of mixed types.

    python benchmarks/export.py DIR/mixed

Each table's last column is the target, and the tables of a folder named "regression"
have numbers there. A model is fitted on at most ``--rows`` rows, exported with five of
them, and compared with its export on up to ``--test-rows`` others. A row agrees if each
probability is within 1e-4, or its value within 1e-4 of the target's standard deviation.
The times are CPU times on one thread. "ratio" is ONNX's time for one row over that of
``predict``, "from a frame" adds the making of the inputs, and "all rows" is the same
for all the test rows in one call. The models are kept in ``--out``, so a run can be
stopped and go on without fitting again.
"""

import argparse
import pickle
import time
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import torch
from common import best_time, rst_table
from mixed import is_regression, name_of
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import sk_dive
from sk_dive.export import to_onnx

METHODS = ["default", "tabular"]
N_TIMED = 20


def split(path, rows, test_rows):
    """Return the training rows and the test rows, with their targets."""
    table = pd.read_csv(path)
    table = table.sample(min(len(table), rows + test_rows), random_state=0)
    size = min(rows, len(table) * 3 // 4)
    return train_test_split(table, train_size=size, random_state=0)


def fitted(kept, train, method, regression):
    if not kept.exists():
        task = "Regressor" if regression else "Classifier"
        kind = getattr(sk_dive, f"DiverseEnsemble{task}")
        model = kind(None if method == "default" else method, random_state=0)
        model.fit(train.iloc[:, :-1], train.iloc[:, -1].to_numpy())
        kept.write_bytes(pickle.dumps(model))
    return pickle.loads(kept.read_bytes())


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


def measure(model, train, test, regression):
    """Return the figures of one model, as a dict."""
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
    rows = [X.iloc[[index]] for index in range(N_TIMED)]
    feeds = [feed(session, row) for row in rows]
    return {
        "errors": errors,
        "own": best_time(lambda: [model.predict(row) for row in rows]) / N_TIMED,
        "onnx": best_time(lambda: [session.run(None, f) for f in feeds]) / N_TIMED,
        "with_feed": best_time(
            lambda: [session.run(None, feed(session, row)) for row in rows]
        )
        / N_TIMED,
        "batch": best_time(lambda: session.run(None, feed(session, X)), 2)
        / best_time(lambda: model.predict(X), 2),
        "seconds": seconds,
        "bytes": len(exported),
    }


def cells(figures):
    return [
        f"{(figures['errors'] <= 1e-4).mean():.2%}",
        f"{figures['errors'].max():.0e}",
        f"{figures['own'] * 1e3:.1f}",
        f"{figures['onnx'] * 1e3:.2f}",
        f"{figures['onnx'] / figures['own']:.3f}",
        f"{figures['with_feed'] / figures['own']:.2f}",
        f"{figures['batch']:.2f}",
        f"{figures['seconds']:.1f}",
        f"{figures['bytes'] / 1e6:.1f}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument("folder", type=Path)
    parser.add_argument("--tables", nargs="+", help="names; all by default")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--rows", type=int, default=1500)
    parser.add_argument("--test-rows", type=int, default=4500)
    parser.add_argument("--aggregator", help="put the members under this one")
    parser.add_argument("--router-rows", type=int, help="fit that on so many rows")
    parser.add_argument("--out", type=Path, default=Path("build/export"))
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    threadpool_limits(1)
    args.out.mkdir(parents=True, exist_ok=True)
    paths = sorted(args.folder.rglob("*.csv*"))
    paths = [path for path in paths if not args.tables or name_of(path) in args.tables]
    header = ["table", "aggregator", "agree", "worst", "predict, ms", "ONNX, ms"]
    header += ["ratio", "from a frame", "all rows", "export, s", "MB"]
    for method in args.methods:
        lines, errors = [], []
        for path in paths:
            train, test = split(path, args.rows, args.test_rows)
            kept = args.out / f"{name_of(path)}-{args.rows}-{method}.pickle"
            model = fitted(kept, train, method, is_regression(path))
            if args.aggregator:
                stored = train
                if args.router_rows:
                    stored = pd.read_csv(path).drop(test.index)[: args.router_rows]
                X, y = stored.iloc[:, :-1], stored.iloc[:, -1].to_numpy()
                model = model.with_aggregator(args.aggregator, X, y)
            figures = measure(model, train, test, is_regression(path))
            errors += figures["errors"].tolist()
            aggregator = type(model.aggregator_).__name__
            lines.append([name_of(path), aggregator, *cells(figures)])
        print(f"{method}: {(np.array(errors) > 1e-4).sum()} of {len(errors)} differ")
        print(rst_table(header, lines), flush=True)


if __name__ == "__main__":
    main()
