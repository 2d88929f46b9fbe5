"""Once ``sk_dive.export`` is imported, skl2onnx converts our ensembles itself."""

import numpy as np
import pandas as pd
import pytest
import skl2onnx
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from tests.export.cases import assert_serves_alike, ensemble, fitted, numbers, serve
from tests.members.zoo import small_net

X, Y, NEW = numbers()
NAMES = np.array(["c", "a", "b"])[Y]
ALLOWED = {"allow_samples": True}
PLAIN = {"zipmap": False} | ALLOWED


@pytest.mark.parametrize(
    ("member", "y", "dtype"),
    [(small_net(), NAMES, np.float64), (KNeighborsClassifier(), Y, np.float32)],
    ids=["nets", "neighbours"],
)
def test_a_pipeline_that_ends_in_a_classifier_converts(member, y, dtype):
    model = make_pipeline(StandardScaler(), ensemble(member, y)).fit(X, y)
    options = {type(model[-1]): PLAIN}
    exported = skl2onnx.to_onnx(model, X[:1].astype(dtype), options=options)
    assert_serves_alike(model, NEW.astype(dtype), exported)


def test_a_regressor_converts_after_an_encoder_of_strings():
    frame = pd.DataFrame({"age": X[:, 0], "weight": X[:, 1], "ward": NAMES})
    frame = frame.astype({"ward": object})
    columns = make_column_transformer(
        (StandardScaler(), ["age", "weight"]), (OneHotEncoder(), ["ward"])
    )
    model = make_pipeline(columns, ensemble(Ridge(), X[:, 2])).fit(frame, X[:, 2])
    [served] = serve(
        skl2onnx.to_onnx(model, frame[:1], options={id(model[-1]): ALLOWED}), frame
    )
    np.testing.assert_allclose(served, model.predict(frame)[:, None], atol=1e-4)


def test_an_ensemble_that_was_fitted_on_a_frame_converts():
    frame, new = (pd.DataFrame(a, columns=list("abcd")) for a in (X, NEW))
    model = fitted(LogisticRegression(), frame, Y)
    assert_serves_alike(model, new, skl2onnx.to_onnx(model, frame[:1], options=PLAIN))


def test_probabilities_are_dicts_by_default_as_for_any_classifier():
    model = fitted(LogisticRegression(), X, NAMES)
    new = NEW[:3].astype(np.float32)
    labels, dicts = serve(skl2onnx.to_onnx(model, new, options=ALLOWED), new)
    assert labels.tolist() == model.predict(new).tolist()
    np.testing.assert_allclose(pd.DataFrame(dicts), model.predict_proba(new), atol=1e-5)


def test_what_skl2onnx_cannot_give_us_is_refused_with_a_way_out():
    frame = pd.DataFrame({"age": X[:, 0], "ward": NAMES}).astype({"ward": object})
    with pytest.raises(ValueError, match=r"only numbers.*sk_dive\.export\.to_onnx"):
        skl2onnx.to_onnx(fitted(small_net(), frame, Y), frame[:1])
    with pytest.raises(ValueError, match="target_opset=15 is too low"):
        skl2onnx.to_onnx(fitted(LogisticRegression(), X, Y), X[:1], target_opset=15)


def test_training_samples_need_the_option():
    with pytest.raises(ValueError, match=r"LocalLoss.*options=.*allow_samples"):
        skl2onnx.to_onnx(fitted(LogisticRegression(), X, Y), X[:1])
