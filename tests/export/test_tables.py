import pickle
from decimal import Decimal

import numpy as np
import onnx
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from sk_dive import DynamicSelectionClassifier
from sk_dive.export._check import runner
from sk_dive.export._graph import Graph
from sk_dive.export._inputs import inputs_for
from sk_dive.export._reader import encode
from sk_dive.preprocessing import TableEncoder
from tests.export import cases
from tests.export.cases import assert_serves_alike, fitted, serve, to_onnx
from tests.members.zoo import python, small_net

FRAME, VALUES = cases.raw_table()
LABELS = np.array(["low", "mid", "high"])[pd.qcut(VALUES, 3, labels=False)]
NEW = cases.new_raw_table()
QUICK = {"n_estimators": 2, "aggregator": "average"}


def reader():
    return make_pipeline(TableEncoder(), Ridge())


@pytest.fixture(scope="module")
def tabular():
    model = fitted("tabular", FRAME, LABELS, n_estimators=2)
    return model, to_onnx(model, FRAME[:5])


def test_the_tabular_preset_is_served_on_a_raw_frame(tabular):
    model, exported = tabular
    assert_serves_alike(model, NEW, exported)


def test_the_tabular_regressor_is_served_under_what_auto_chooses():
    auto = {"aggregator": "auto", "init": "auto", "cv": 2}
    model = fitted("tabular", FRAME, VALUES, n_estimators=2, **auto)
    assert_serves_alike(model, NEW)


def test_a_server_needs_neither_sk_dive_nor_torch(tabular, tmp_path):
    model, exported = tabular
    onnx.save(exported, tmp_path / "model.onnx")
    (tmp_path / "feed").write_bytes(
        pickle.dumps(cases.feed(cases.session_of(exported), NEW))
    )
    script = """
import pathlib, pickle, sys
absent = "sk_dive torch skorch sklearn numba faiss onnx skl2onnx pandas scipy"
sys.modules.update(dict.fromkeys(absent.split()))
import numpy, onnxruntime
folder = pathlib.Path(sys.argv[1])
session = onnxruntime.InferenceSession(folder / "model.onnx")
feed = pickle.loads((folder / "feed").read_bytes())
rows = [{name: cells[[i]] for name, cells in feed.items()} for i in range(20)]
proba = [session.run(["probabilities"], row)[0] for row in rows]
numpy.save(folder / "proba.npy", numpy.vstack(proba))
"""
    done = python(script, tmp_path)
    assert done.returncode == 0, done.stderr
    assert "Removing initializer" not in done.stderr
    expected = model.predict_proba(NEW[:20])
    np.testing.assert_allclose(np.load(tmp_path / "proba.npy"), expected, atol=1e-5)


def described(values):
    tensors = {value.name: value.type.tensor_type for value in values}
    return {
        name: (
            onnx.TensorProto.DataType.Name(tensor.elem_type),
            *(axis.dim_value or None for axis in tensor.shape.dim),
        )
        for name, tensor in tensors.items()
    }


def test_each_column_is_an_input_of_strings_or_of_float64(tabular):
    graph, strings = tabular[1].graph, ["ward", "town", "floor", "record"]
    assert list(described(graph.input).items()) == [
        (name, ("STRING" if name in strings else "DOUBLE", None, 1)) for name in FRAME
    ]
    assert described(graph.output) == {
        "label": ("STRING", None),
        "probabilities": ("DOUBLE", None, 3),
    }


def test_the_fit_decides_the_types_when_the_samples_hold_only_gaps():
    model = fitted(reader(), FRAME, VALUES)
    gaps = FRAME[:2].assign(ward=np.nan, age=None, admitted=None)
    assert_serves_alike(model, NEW, to_onnx(model, gaps))


def test_times_and_numbers_that_came_as_strings_are_float64_inputs():
    frame = FRAME[["age", "admitted"]]
    strings = frame.astype(str)
    model = fitted(reader(), strings, VALUES)
    [served] = serve(to_onnx(model, strings[:5]), frame)
    np.testing.assert_allclose(served, model.predict(strings), atol=1e-6)


@pytest.mark.parametrize("spelling", ["007", "7", "7.0"])
def test_a_level_that_is_a_number_has_the_spellings_that_predict_takes(spelling):
    odd = FRAME.index % 2
    frame = pd.DataFrame({"code": np.where(odd, "007", "x"), "age": VALUES})
    model = fitted(reader(), frame.astype({"code": "category"}), VALUES + odd)
    assert_serves_alike(model, frame.assign(code=spelling), to_onnx(model, frame[:5]))


@pytest.mark.filterwarnings("ignore:Column 'code' of X holds")
def test_one_member_may_read_numbers_where_another_reads_levels():
    cells = ["1", " 2.5e0", "TRUE", "false", "", "-inf", "lost"]
    frame = pd.DataFrame({"code": np.resize(cells, 60), "age": VALUES[:60]})
    y = frame.index % 7 % 3
    pool = [
        make_pipeline(TableEncoder(), LogisticRegression()).fit(frame[:n], y[:n])
        for n in (5, 60)
    ]
    assert [member[0].transform(frame).shape[1] for member in pool] == [3, 8]
    pool = list(map(FrozenEstimator, pool))
    model = DynamicSelectionClassifier(pool, aggregator="average").fit(frame, y)
    assert_serves_alike(model, frame)


def test_a_polars_frame_gives_the_same_inputs():
    frame = FRAME[["age", "ward", "town"]]
    model = fitted(reader(), pl.from_pandas(frame), VALUES)
    [served] = serve(to_onnx(model, pl.from_pandas(frame[:5])), frame)
    np.testing.assert_allclose(served, model.predict(pl.from_pandas(frame)), atol=1e-6)


def test_an_output_gives_way_to_a_column_of_its_name():
    frame = FRAME[["age", "ward"]].rename(columns={"age": "prediction"})
    exported = assert_serves_alike(fitted(reader(), frame, VALUES), frame)
    assert list(described(exported.graph.output)) == ["prediction_"]


def test_the_reader_gives_the_same_numbers_to_the_last_bit():
    # Trees may split exactly on a value.
    encoder = TableEncoder().fit(FRAME, VALUES)
    inputs = inputs_for(graph := Graph(), NEW)
    Z = encode(encoder, inputs.table)
    [served] = runner(graph, inputs.declare(), [Z])(inputs.feed(NEW))
    np.testing.assert_array_equal(served, encoder.transform(NEW))


def test_trees_tell_apart_values_that_float32_cannot():
    X = 1.7e9 + np.arange(200.0)[:, None]
    y = np.arange(200.0) // 10 % 2
    member = HistGradientBoostingRegressor(max_iter=10, min_samples_leaf=2)
    assert_serves_alike(fitted(member, X, y, aggregator="average"), X)


def test_members_that_pick_and_encode_their_own_columns_are_served():
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["age", "visits"]),
        (OneHotEncoder(handle_unknown="ignore"), ["ward"]),
        (OrdinalEncoder(categories=[["no", "yes"]]), ["smoker"]),
        ("passthrough", ["insured"]),
    )
    smoker = np.where(FRAME["insured"] ^ (VALUES > 9), "yes", "no")
    member = make_pipeline(columns, LogisticRegression())
    model = fitted(member, FRAME.assign(smoker=smoker), LABELS, **QUICK)
    assert_serves_alike(model, NEW.assign(smoker=smoker).drop(range(4, 7)))


def test_a_pipeline_that_ends_in_an_ensemble_is_served():
    model = make_pipeline(TableEncoder(), cases.ensemble(Ridge(), VALUES))
    assert_serves_alike(model.fit(FRAME, VALUES), NEW)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
def test_an_array_is_one_input_of_its_own_dtype(dtype):
    X, y, new = cases.numbers()
    model = fitted(small_net(), (100 * X).astype(dtype), y)
    exported = assert_serves_alike(model, (100 * new).astype(dtype))
    kind = {"float32": "FLOAT", "float64": "DOUBLE", "int64": "INT64"}[dtype]
    assert described(exported.graph.input) == {"X": (kind, None, 4)}


def test_an_array_may_have_gaps_and_outliers():
    X, y, new = cases.numbers()
    X[::9, 0], new[::7, :2], new[1::7, 2] = np.nan, np.nan, -9999
    assert_serves_alike(fitted(small_net(), X, y), new)


def test_a_wide_sparse_matrix_is_served_as_a_dense_one():
    X = sparse.random(120, 4200, 0.02, "csr", random_state=0)
    model = fitted(small_net(max_epochs=1), X[:80], np.arange(80) % 2)
    assert_serves_alike(model, X[80:].toarray(), to_onnx(model, X[:5]))


MONTHS = pd.date_range("2024-01-01", periods=5, freq="MS")
CODES = np.random.default_rng(0).integers(5, size=150)
TIMES = {
    "timestamps": MONTHS + pd.Timedelta(milliseconds=1500),
    "zoned": MONTHS.tz_localize("Asia/Tokyo"),
    "dates": MONTHS.date,
    "months": MONTHS.to_period("M"),
    "quarters": pd.period_range("2024Q1", periods=5, freq="Q"),
    "durations": pd.to_timedelta(np.arange(-1, 4) * 36, "h"),
    "clocks": pd.date_range("2024", periods=5, freq="100min").time,
}


def served_by_levels(levels, dtype=None, later=None):
    """Check a model in which only the level tells the label."""
    X = pd.DataFrame({"c": pd.Series(levels[CODES], dtype=dtype), "x": np.arange(150)})
    model = fitted(make_pipeline(TableEncoder(), LogisticRegression()), X, CODES % 2)
    new = X if later is None else X.assign(c=later[CODES])
    assert_serves_alike(model, new, to_onnx(model, X[:5]))
    return model.score(new, CODES % 2)


@pytest.mark.parametrize("dtype", [None, "category"])
@pytest.mark.parametrize("kind", TIMES)
def test_every_kind_of_time_is_served_as_a_value_and_as_a_level(kind, dtype):
    served_by_levels(TIMES[kind], dtype)


@pytest.mark.parametrize(
    "levels",
    [np.arange(5, dtype="f4") / 10, np.array([Decimal(f"{i}.10") for i in range(5)])],
    ids=["float32", "decimals"],
)
def test_levels_with_fractions_are_served(levels):
    assert served_by_levels(levels, "category") == 1


def test_respelled_levels_are_served_and_those_that_differ_by_case_stay_apart():
    levels = np.array(["Aa", "aa", "Zürich", "Straße", "north"], dtype=object)
    later = np.array([" Aa", "aa ", "ZU\u0308RICH", "STRASSE", " North"], dtype=object)
    assert served_by_levels(levels, later=later) == 1


def test_formatted_numbers_and_times_are_served_once_parsed():
    days = pd.date_range("2024", periods=150)
    clean = pd.DataFrame({"fee": np.arange(150) * 20.5, "day": days[CODES * 29]})
    typed = clean.assign(
        fee=clean["fee"].map("${:,.2f}".format),
        day=clean["day"].dt.strftime("%d/%m/%Y"),
    )
    model = fitted(
        make_pipeline(TableEncoder(), LogisticRegression()), typed, CODES > 1
    )
    served = serve(to_onnx(model, typed[:5]), clean)[1]
    np.testing.assert_allclose(served, model.predict_proba(typed), atol=1e-4)


def test_a_forest_keeps_targets_that_are_far_from_zero():
    X = cases.numbers()[0]
    y = 1e9 + 50 * X[:, 0]
    model = fitted(RandomForestRegressor(5), X, y)
    [served] = serve(to_onnx(model, X[:5]), X)
    np.testing.assert_allclose(served.ravel(), model.predict(X), rtol=0, atol=0.01)
