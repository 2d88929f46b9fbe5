import ast
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "sk_dive"
LAYERS = [  # from the top
    "__init__",
    "export",
    "inspection",
    "classic",
    "_ensemble",
    "_display",
    "aggregation",
    "presets",
    "_members",
    "nets",
    "_geometry",
    "preprocessing",
    "assignment",
    "_data",
]
HEAVY = {"distributed", "faiss", "matplotlib", "numba", "skorch", "torch"}
ONNX = {"onnx", "onnxruntime", "skl2onnx"}


def layer_of(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


def imported_names(path):
    """Every dotted name that a file imports, inside functions too."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.fixture(scope="module")
def imports():
    files = sorted(PACKAGE.rglob("*.py"))
    return [(path, name) for path in files for name in imported_names(path)]


def test_every_part_of_the_package_has_a_layer():
    assert {layer_of(path) for path in PACKAGE.rglob("*.py")} == set(LAYERS)


def test_imports_are_absolute(imports):
    assert [(path, name) for path, name in imports if name.startswith(".")] == []


def test_imports_point_down_the_layers(imports):
    ours = [(path, name) for path, name in imports if name.split(".")[0] == "sk_dive"]
    upward = [
        (path, name)
        for path, name in ours
        if name.partition(".")[2].split(".")[0]
        not in LAYERS[LAYERS.index(layer_of(path)) :]
    ]
    assert ours
    assert upward == []


def test_nothing_private_is_imported_from_scikit_learn(imports):
    private = {
        name for _, name in imports if name.startswith("sklearn.") and "._" in name
    }
    # This one is in scikit-learn's API reference, in spite of its name.
    assert private <= {"sklearn.utils._safe_indexing"}


def test_heavy_libraries_are_imported_only_when_needed():
    script = """
import sys
import sk_dive, sk_dive.aggregation, sk_dive.assignment, sk_dive.classic
import sk_dive.inspection, sk_dive.preprocessing, sk_dive.presets
print(*sys.modules)

from sklearn.datasets import load_iris
from sklearn.naive_bayes import GaussianNB
X, y = load_iris(return_X_y=True)
clf = sk_dive.DiverseEnsembleClassifier(GaussianNB(), random_state=0).fit(X, y)
clf.predict(X)
print(*sys.modules)

sk_dive.export.to_onnx(clf, X[:5], allow_samples=True)
print(*sys.modules)
"""
    output = subprocess.check_output(
        [sys.executable, "-c", script], text=True, cwd=PACKAGE.parent
    )
    imported, fitted, exported = (set(line.split()) for line in output.splitlines())
    assert imported & (HEAVY | ONNX) == set()
    assert fitted & (HEAVY | ONNX) <= {"numba"}
    assert exported & HEAVY <= {"numba"}
