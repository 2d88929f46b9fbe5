import datetime as dt
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import RobustScaler, TargetEncoder
from sklearn.utils import estimator_checks

from sk_dive.preprocessing import TableEncoder

N = 600
RNG = np.random.default_rng(0)
CODE = RNG.integers(60, size=N)
Y = CODE % 2
NOISE = RNG.normal(size=N)
SHOPS = np.array([f"s{code}" for code in CODE], dtype=object)
WHEN = pd.Timestamp("2022") + pd.to_timedelta(RNG.integers(10**8, size=N), "s")
TEXTS = [
    f"{['bad', 'good'][y]}{RNG.integers(9)} "
    + " ".join(f"w{i}" for i in RNG.integers(300, size=8))
    for y in Y
]
FRAME = pd.DataFrame(
    {
        "size": np.where(RNG.random(N) < 0.1, np.nan, NOISE),
        "count": pd.array([None, *RNG.integers(9, size=N - 1)], "Int64"),
        "member": pd.array([None, *(NOISE[1:] > 0)], "boolean"),
        "colour": pd.Categorical(RNG.choice(["red", "blue", None], N)),
        "shop": SHOPS,
        "id": [f"id{i}" for i in range(N)],
        "when": WHEN.tz_localize("UTC").where(NOISE < 2),
        "day": WHEN.date,
        "wait": WHEN - WHEN[0],
        "review": TEXTS,
    }
)
SHOP_TABLE = FRAME[["shop"]].assign(noise=NOISE)


def column(values):
    return pd.DataFrame({"c": values})


def encoded(X, *args, **params):
    return (
        TableEncoder().set_output(transform="pandas").fit_transform(X, *args, **params)
    )


def unclipped(Z):
    return Z / np.sqrt(1 - (Z / 3) ** 2)


@estimator_checks.parametrize_with_checks([TableEncoder()])
def test_it_passes_the_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
    ],
)
def test_it_passes_the_checks_of_names_and_containers(check):
    check("TableEncoder", TableEncoder())


def test_numbers_are_scaled_robustly_and_clipped_smoothly():
    X = np.r_[NOISE[:100], -9999][:, None]
    scaled = RobustScaler().fit_transform(X)
    assert_allclose(TableEncoder().fit_transform(X), scaled / np.hypot(1, scaled / 3))


def test_a_column_that_is_mostly_zero_takes_its_unit_from_the_rest():
    X = np.r_[np.zeros(97), 40, 50, 1e9][:, None]
    assert_allclose(unclipped(TableEncoder().fit(X).transform([[50]])), 1)


def test_gaps_are_flagged_and_extremes_stay_bounded():
    encoder = TableEncoder().fit([[1.0], [2.0], [3.0], [np.nan]])
    Z = encoder.transform([[np.nan], [np.inf], [-1e308]])
    assert_allclose(Z, [[0, 1], [3, 0], [-3, 0]])


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.astype(object),
        lambda frame: frame.to_numpy(),
        lambda frame: frame.to_numpy().tolist(),
        lambda frame: frame.set_axis(["a"] * 10, axis=1),
        lambda frame: frame.set_axis([0, *"abcdefgh", None], axis=1),
        lambda frame: pd.concat({"top": frame}, axis=1),
    ],
)
def test_every_container_and_any_labels_give_the_same_numbers(convert):
    expected = TableEncoder().fit_transform(FRAME, Y)
    assert_allclose(TableEncoder().fit_transform(convert(FRAME), Y), expected)


@pytest.mark.parametrize(
    ("fitted", "later"),
    [
        ([1, 2, 5], [1.0, 2.0, 5.0]),
        ([1.5, 2, None], [" 1.5", "2", "N/A"]),
        (["1.5", "2", "?"], [Decimal("1.5"), 2, None]),
        ([True, False, True], ["true", "False", 1]),
        (pd.Categorical([1, 2, None]), [1.0, 2.0, np.nan]),
        (pd.Categorical([1, 2, 3]), ["1", "2", "3"]),
        (pd.Categorical(["007", "010", "1e3"]), [7, 10, 1000]),
        (pd.Categorical([0.1, 0.2]), np.float32([0.1, 0.2])),
        (pd.Categorical(WHEN[:3]), WHEN[:3].as_unit("s")),
        (pd.cut([1, 5, 9], 3), pd.cut([1, 5, 9], 3).astype(object)),
        (["a", "b", None], pd.Categorical(["a", "b", ""])),
        (WHEN.as_unit("ns"), WHEN.as_unit("s")),
        (WHEN, WHEN.tz_localize("UTC").tz_convert("Asia/Tokyo")),
        (WHEN, WHEN.tz_localize("UTC").tz_convert("Asia/Tokyo").astype(str)),
        (WHEN.normalize(), WHEN.date),
        (WHEN.normalize(), WHEN.to_period("D")),
        (WHEN - WHEN[0], pd.Series((WHEN - WHEN[0]).to_pytimedelta(), dtype=object)),
        (WHEN - WHEN.normalize(), WHEN.time),
    ],
)
def test_a_column_means_the_same_in_another_dtype(fitted, later):
    encoder = TableEncoder().fit(column(fitted), sample_weight=2)
    expected = encoder.transform(column(fitted))
    assert len(np.unique(expected, axis=0)) > 1
    assert_allclose(encoder.transform(column(later)), expected)


@pytest.mark.parametrize("gap", [np.nan, None, pd.NaT, pd.NA, ""])
def test_a_batch_of_gaps_is_gaps_in_any_dtype(gap):
    encoder = TableEncoder().fit(FRAME, Y)
    Z = encoder.transform(pd.DataFrame(dict.fromkeys(FRAME, (gap,))))[0]
    names = encoder.get_feature_names_out()
    flags = [
        f"{name}_missing" for name in ("size", "count", "member", "colour", "when")
    ]
    assert names[Z == 1].tolist() == flags


def test_numbers_in_strings_are_levels_only_in_a_categorical_dtype():
    assert list(encoded(column(["1", "2", "3"]))) == ["c"]
    assert list(encoded(column(pd.Categorical(["1", "2"] * 2)))) == ["c_1", "c_2"]
    assert list(encoded(column(["1_1", "NA"] * 2))) == ["c_1_1", "c_NA"]


def test_levels_that_are_large_integers_stay_apart():
    levels = pa.array([2**60, 2**60 + 1, None] * 2).dictionary_encode()
    assert_array_equal(encoded(pa.table({"c": levels})), np.eye(3)[[1, 2, 0] * 2])


def test_a_new_level_is_no_other_level():
    assert_array_equal(
        TableEncoder().fit([["a"], ["b"]] * 2).transform([["c"]]), [[0, 0]]
    )


def test_calendar_parts_follow_the_clock_in_utc():
    Z = encoded(column(WHEN))
    seconds = (WHEN - WHEN.normalize()).total_seconds()
    assert_allclose(Z["c_day_sin"], np.sin(2 * np.pi * seconds / 86400), atol=1e-9)
    assert "c_day_sin" not in encoded(column(WHEN.date))


@pytest.mark.parametrize(
    ("name", "cell", "error"),
    [
        ("size", "large", ValueError),
        ("size", dt.date(2020, 1, 1), ValueError),
        ("size", 10**400, ValueError),
        ("when", 17, ValueError),
        ("shop", {"a": 1}, TypeError),
        ("shop", object(), TypeError),
        ("count", 1j, TypeError),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_cell_that_cannot_be_read_names_its_column(name, cell, error):
    encoder = TableEncoder().fit(FRAME[[name]], Y)
    with pytest.raises(error, match=f"Column '{name}'"):
        encoder.transform(pd.DataFrame({name: [cell]}, dtype=object))


@pytest.mark.parametrize("y", [Y, CODE % 3, CODE + NOISE])
def test_target_means_are_those_of_scikit_learn_up_to_scale(y):
    Z = unclipped(TableEncoder().fit(SHOP_TABLE, y).transform(SHOP_TABLE))
    means = TargetEncoder(smooth=5).fit(FRAME[["shop"]], y).transform(FRAME[["shop"]])
    for ours, theirs in zip(Z.T, means.T, strict=False):
        assert np.corrcoef(ours, theirs)[0, 1] == pytest.approx(1)


@pytest.mark.parametrize("name", ["shop", "review"])
def test_cross_fitted_means_know_a_real_effect_and_not_their_own_target(name):
    X, coin = (
        FRAME[[name]].assign(noise=NOISE),
        np.random.default_rng(1).random(N) < 0.5,
    )
    assert roc_auc_score(Y, encoded(X, Y)[f"{name}_mean0"]) > 0.95
    assert roc_auc_score(coin, encoded(X, coin)[f"{name}_mean0"]) < 0.56


def test_equal_samples_do_not_learn_their_targets_from_each_other():
    rows, coin = np.tile(np.arange(120), 5), np.arange(120) % 2
    Z = encoded(SHOP_TABLE.iloc[rows], coin[rows])
    assert roc_auc_score(coin[rows], Z["shop_mean0"]) < 0.6


def test_a_group_does_not_learn_its_targets_from_itself():
    groups = CODE * 2 + (NOISE > 0)
    y = np.random.default_rng(0).integers(2, size=120)[groups]
    assert roc_auc_score(y, encoded(SHOP_TABLE, y)["shop_mean0"]) > 0.75
    assert roc_auc_score(y, encoded(SHOP_TABLE, y, groups=groups)["shop_mean0"]) < 0.6
    assert list(encoded(SHOP_TABLE, y, groups=CODE)) == ["noise"]


def test_order_does_not_matter_and_a_weight_is_a_repeat():
    rng = np.random.default_rng(0)
    weight = rng.integers(3, size=N)
    rows = rng.permutation(np.repeat(np.arange(N), weight))
    weighted, repeated = TableEncoder(), TableEncoder()
    Z = weighted.fit_transform(FRAME, Y, weight)
    assert_allclose(
        repeated.fit_transform(FRAME.iloc[rows], Y[rows]), Z[rows], atol=1e-9
    )
    assert_allclose(repeated.transform(FRAME), weighted.transform(FRAME), atol=1e-9)


def test_a_category_of_many_levels_can_be_learned_when_it_is_the_only_column():
    Z = TableEncoder().fit_transform(FRAME[["shop"]], Y)
    assert LogisticRegression().fit(Z, Y).score(Z, Y) == 1


def test_identifiers_give_nothing():
    assert list(encoded(FRAME[["id", "member"]], Y)) == ["member", "member_missing"]


@pytest.mark.parametrize(
    ("y", "target_type", "n_means"),
    [
        (CODE, "auto", 10),
        (CODE, "continuous", 1),
        (np.arange(N), "auto", 1),
        (np.arange(N), "multiclass", 10),
        (np.c_[NOISE, CODE * 1e200], "auto", 2),
        (SHOPS, "auto", 10),
    ],
)
def test_the_means_are_few_for_any_targets(y, target_type, n_means):
    Z = TableEncoder(target_type=target_type).fit_transform(SHOP_TABLE, y)
    assert Z.shape[1] == n_means + 2
    assert Z.std(axis=0).min() > 0.5


def test_without_targets_the_commonest_levels_have_indicators():
    encoder = TableEncoder()
    Z = encoder.fit_transform(SHOP_TABLE)
    assert_array_equal(Z, encoder.transform(SHOP_TABLE))
    assert_array_equal(np.sort(Z[:, :32].sum(axis=0)), np.sort(np.bincount(CODE))[-32:])


@pytest.mark.parametrize("container", [list, np.array, pd.Series, pl.Series])
def test_a_list_of_texts_is_one_column_of_bounded_width(container):
    encoder = TableEncoder()
    Z = encoder.fit_transform(container(TEXTS[:400]), Y[:400])
    model = LogisticRegression().fit(Z, Y[:400])
    assert model.score(encoder.transform(container(TEXTS[400:])), Y[400:]) > 0.95
    assert Z.shape[1] == 130
    assert len(pickle.dumps(encoder)) < 200_000


def test_too_large_an_output_is_refused(monkeypatch):
    monkeypatch.setattr("sk_dive.preprocessing._encoder._MAX_CELLS", 1000)
    with pytest.raises(ValueError, match=r"600 samples.*at most 1,000 numbers"):
        TableEncoder().fit_transform(FRAME, Y)


def test_names_that_would_collide_stay_distinct():
    X = pd.DataFrame({"a": ["b", "c"] * 2, "a_b": [1, 2, 3, 4]})
    assert list(encoded(X)) == ["a_b", "a_c", "a_b_"]


def test_numbers_times_and_means_are_marked_continuous():
    encoder = TableEncoder().fit(FRAME[["size", "member", "colour", "shop", "wait"]], Y)
    names = encoder.get_feature_names_out()[encoder._continuous()]
    assert names.tolist() == ["size", "shop_mean0", "shop_count", "wait"]


def test_fitting_the_means_again_changes_nothing_else():
    first = CODE < 45
    encoder = TableEncoder().fit(FRAME[first], Y[first])
    before, names = encoder.transform(FRAME), encoder.get_feature_names_out()
    Z = encoder._refit_transform(FRAME, 1 - Y)
    assert encoder.get_feature_names_out()[: len(names)].tolist() == names.tolist()
    means = np.array(["_mean" in name or "_count" in name for name in names])
    assert_array_equal(Z[:, : len(names)][:, ~means], before[:, ~means])
    for values in Z, encoder.transform(FRAME):
        new_shops = values[~first, names.tolist().index("shop_mean0")]
        assert roc_auc_score(1 - Y[~first], new_shops) > 0.99
    crossed = encoder.fit_transform(FRAME, Y)
    assert_allclose(encoder._refit_transform(FRAME, Y), crossed)


def test_a_pickle_holds_no_private_class_and_encodes_alike():
    encoder = TableEncoder().fit(FRAME, Y)
    saved = pickle.dumps(encoder)
    assert b"sk_dive.preprocessing._" not in saved
    assert_array_equal(pickle.loads(saved).transform(FRAME), encoder.transform(FRAME))


@pytest.mark.parametrize(
    ("values", "word"),
    [
        (np.arange(50) / 4, "unknown"),
        (pd.date_range("2020", periods=50), "0000-00-00"),
        (pd.to_timedelta(np.arange(50) * 5001, "s"), "open"),
    ],
)
def test_a_few_words_among_values_stored_as_strings_are_gaps(values, word):
    clean = pd.DataFrame({"v": values}).mask(np.arange(50)[:, None] < 2)
    text = pd.DataFrame({"v": [word] * 2 + [str(value) for value in values[2:]]})
    encoder = TableEncoder().fit(text, groups=np.arange(50))
    np.testing.assert_allclose(
        encoder.transform(text), TableEncoder().fit_transform(clean)
    )
    with pytest.warns(UserWarning, match="Column 'v' of X holds 'other' among its"):
        other = encoder.transform(pd.DataFrame({"v": ["other"]}))
    np.testing.assert_array_equal(other, encoder.transform(text[:1]))


@pytest.mark.parametrize(
    "levels", [[True, False], [7.0, 8.0], pd.to_datetime(["2020-01-01", "2021-01-01"])]
)
def test_levels_are_recognised_once_they_are_written_as_text(levels):
    table = pd.DataFrame({"c": pd.Categorical(levels)})
    encoder = TableEncoder().fit(table, sample_weight=2)
    written = pd.DataFrame({"c": [str(level) for level in levels]})
    np.testing.assert_array_equal(encoder.transform(written), encoder.transform(table))
