"""No training sample goes into a file unless the user allows it."""

import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import KernelPCA
from sklearn.impute import KNNImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from sk_dive.export import to_onnx
from sk_dive.preprocessing import TableEncoder
from tests.export.cases import fitted, numbers

X, Y, _ = numbers()


@pytest.mark.parametrize(
    ("member", "params", "holder"),
    [
        (LogisticRegression(), {"aggregator": "local_loss"}, "LocalLoss"),
        (KNeighborsClassifier(), {}, "KNeighborsClassifier"),
        (CalibratedClassifierCV(SVC(), cv=2), {}, "SVC"),
        (make_pipeline(KNNImputer(), LogisticRegression()), {}, "KNNImputer"),
        (
            LogisticRegression(),
            {"aggregator": "gate", "embedding": KernelPCA(2, kernel="rbf")},
            "KernelPCA",
        ),
    ],
)
def test_the_part_that_holds_samples_is_named(member, params, holder):
    model = fitted(member, X, Y, **{"aggregator": "average"} | params)
    with pytest.raises(ValueError, match=f"{holder}.*allow_samples=True"):
        to_onnx(model, X[:5])


def test_a_gated_export_needs_no_leave_and_names_no_one_seen_once():
    names = [f"secret{row}" if row % 2 else f"shop{row % 40}" for row in range(len(X))]
    frame = pd.DataFrame({"name": names, "x": X[:, 0]})
    member = make_pipeline(TableEncoder(), LogisticRegression())
    model = fitted(member, frame, Y, aggregator="gate")
    saved = to_onnx(model, frame[:5]).SerializeToString()
    assert b"shop" in saved
    assert b"secret" not in saved
