"""Loading, splitting, timing and printing for the benchmarks."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

RESULTS = Path(__file__).with_name("results.json")


def load_table(data, name):
    """Read ``name``.csv or .csv.gz from anywhere under ``data``; y is last."""
    paths = sorted(Path(data).rglob(f"{name}.csv*"))
    if not paths:
        raise FileNotFoundError(f"no {name}.csv or {name}.csv.gz under {data}")
    table = pd.read_csv(paths[0])
    return table.iloc[:, :-1], table.iloc[:, -1].to_numpy()


def split(X, y, seed, *, stratify=True, standardise=True):
    """Return X_train, X_test, y_train, y_test, split 75/25."""
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, test_size=0.25, random_state=seed, stratify=y if stratify else None
    )
    if standardise:
        scaler = StandardScaler().fit(X_train)
        X_train, X_test = scaler.transform(X_train), scaler.transform(X_test)
    return X_train, X_test, y_train, y_test


def encode(X, y, seed, *, stratify=True):
    """Return a frame as numbers, scaled by its training part, and the 75/25 split."""
    train, test = train_test_split(
        np.arange(len(y)),
        test_size=0.25,
        random_state=seed,
        stratify=y if stratify else None,
    )
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    encoder = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    return encoder.fit(X.iloc[train]).transform(X), train, test


def best_time(work, repeats=3, clock=time.process_time):
    """Return the least time that ``work()`` takes; CPU time suits one-thread work."""
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def peak_gb():
    """Return the most memory that this process has held."""
    import resource  # Windows has none, and most benchmarks do without it.

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def use_device(name):
    """Return a torch device's name, setting up the tests' pretend one if it is that."""
    if name == "pretend":
        sys.path.append(str(Path(__file__).resolve().parents[1]))
        import tests.devices.pretend  # noqa: F401
    return name


def rst_table(header, rows):
    """Lay out rows of cells as a reStructuredText simple table."""
    cells = [[str(cell) for cell in row] for row in [header, *rows]]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    rule = "  ".join("=" * width for width in widths)
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    return "\n".join([rule, lines[0], rule, *lines[1:], rule])


def publish(name, header, rows):
    """Print a table, and store it for the manual's ``.. results:: name``."""
    tables = json.loads(RESULTS.read_text())
    tables[name] = [" | ".join(map(str, row)) for row in [header, *rows]]
    RESULTS.write_text(json.dumps(tables, indent=1, sort_keys=True) + "\n")
    print(rst_table(header, rows))


def published(name):
    """Return the rows of a stored table, with its header first."""
    return [line.split(" | ") for line in json.loads(RESULTS.read_text())[name]]
