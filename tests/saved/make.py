"""Save the models of ``recipes.py`` in the current format.

    python -m tests.saved.make

Run it when ``FORMAT_VERSION`` is raised. The files of a released format never change:
the tests open them all.
"""

import copy
import json
import lzma
import pickle
from importlib.metadata import version
from pathlib import Path

from sk_dive._data.saving import FORMAT_VERSION
from tests.saved import recipes

HERE = Path(__file__).parent


def library_versions():
    return {name: version(name) for name in ("scikit-learn", "skorch", "torch")}


def without_figure(display):
    """Return a copy that opens with any release of matplotlib."""
    bare = copy.copy(display)
    for name in vars(display):
        if name.endswith("_"):
            delattr(bare, name)
    return bare


def without_pandas(X):
    """Return a frame as a dict of lists, which opens with any release of pandas."""
    return X.to_dict("list") if hasattr(X, "columns") else X


def pickles():
    """Return a pickle for each object, so that a test can open one alone."""
    fitted = recipes.fitted_models()
    groups = {
        "fitted": {
            name: (model, without_pandas(X), y, recipes.answers(model, X))
            for name, (model, X, y) in fitted.items()
        },
        "unfitted": recipes.unfitted_models(),
        "displays": {k: without_figure(v) for k, v in recipes.displays().items()},
        "exported": {
            f"{module}.{name}": value
            for (module, name), value in recipes.public_names().items()
            if callable(value)
        },
    }
    return {
        group: {name: pickle.dumps(value) for name, value in values.items()}
        for group, values in groups.items()
    }


if __name__ == "__main__":
    path = HERE / f"format{FORMAT_VERSION}.pickle.xz"
    path.write_bytes(lzma.compress(pickle.dumps(pickles())))
    versions = json.dumps(library_versions(), indent=2)
    (HERE / f"format{FORMAT_VERSION}.json").write_text(versions + "\n")
    print(f"{path.stat().st_size:,} bytes: {path}")
