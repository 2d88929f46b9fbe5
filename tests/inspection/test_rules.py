import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from sk_dive import DiverseEnsembleRegressor
from sk_dive.aggregation import LocalLoss
from sk_dive.inspection import territory_rules
from sk_dive.preprocessing import TableEncoder
from tests.inspection.cases import labels, line, pool

N = 1200
rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "age": rng.integers(18, 95, N),
        "ward": rng.choice(["ICU", "day care", "general", "surgery", None], N),
        "cost $": rng.integers(1, 60, N) * 250.0,
        "bmi": np.where(rng.random(N) < 0.2, np.nan, rng.integers(18, 40, N)),
        "smoker": rng.random(N) < 0.4,
        "seen": pd.Timestamp("2024") + pd.to_timedelta(rng.integers(100, size=N), "D"),
        "stay": pd.to_timedelta(rng.integers(30, size=N), "D"),
        "note": [
            "the patient has " + " and ".join(words)
            for words in rng.choice(["fever", "cough", "pain", "rash", "acne"], (N, 3))
        ],
    }
)
AGE, WARD, BMI = FRAME.age, FRAME.ward, FRAME.bmi


def rules_for(territory, X=FRAME, **params):
    """Return the rules of a member that is asked in exactly this territory."""
    router = pool([[0, 0], [1, 1]], labels("cd"), LocalLoss(1, n_neighbors=1))
    place = FunctionTransformer(lambda _: np.asarray(territory, dtype=float)[:, None])
    table = pd.DataFrame(territory_rules(make_pipeline(place, router), X, **params))
    return table[table.member == 1]


PLANTED = {
    "age > 61 and ward is ICU": (AGE > 61) & (WARD == "ICU"),
    "30 < age <= 61": (AGE > 30) & (AGE <= 61),
    "ward is not 'day care'": WARD != "day care",
    "ward is in {ICU, surgery}": WARD.isin(["ICU", "surgery"]),
    "ward is missing": WARD.isna(),
    "`cost $` > 5000": FRAME["cost $"] > 5000,
    "bmi is missing": BMI.isna(),
    "bmi > 30": BMI > 30,
    "(bmi <= 22 or bmi is missing)": ~(BMI > 22),
    "smoker is True": FRAME.smoker,
    "seen >= 2024-03-01": FRAME.seen >= "2024-03-01",
    "weekday of seen is in {Sat, Sun}": FRAME.seen.dt.day_of_week >= 5,
    "stay > 7 days": FRAME.stay > pd.Timedelta(days=7),
    "note has the word 'fever'": FRAME.note.str.contains("fever"),
}


@pytest.mark.parametrize("rule", PLANTED)
def test_a_planted_rule_is_found_in_the_users_own_names_and_units(rule):
    territory = PLANTED[rule]
    assert rules_for(territory).to_numpy().tolist() == [[1, rule, territory.mean(), 1]]


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.table,
        lambda X: X.convert_dtypes(),
        lambda X: X.astype(object).set_axis(np.arange(N)[::-1]),
        lambda X: X.astype({"ward": "category", "seen": str, "bmi": "float32"}),
    ],
    ids=["polars", "arrow", "nullable", "object", "other dtypes"],
)
def test_the_rules_are_the_same_however_the_table_is_held(convert):
    X = convert(FRAME)
    for rule, territory in PLANTED.items():
        assert rules_for(territory, X).rule.tolist() == [rule]


@pytest.mark.parametrize("convert", [np.array, np.ndarray.tolist, sparse.coo_array])
def test_columns_without_names_are_named_by_position(convert):
    X = convert(FRAME[["smoker", "age"]].to_numpy(dtype=float))
    table = rules_for(FRAME.smoker & (AGE <= 50), X)
    assert table.rule.tolist() == ["x0 > 0 and x1 <= 50"]


def test_columns_that_say_nothing_are_passed_over():
    X = FRAME.assign(a=1, b=np.nan, c=None, d=pd.NaT, e=np.inf, f=[[1]] * N)
    assert rules_for(AGE > 50, X).rule.tolist() == ["age > 50"]


def test_a_list_of_texts_is_described_by_its_words():
    table = rules_for(~FRAME.note.str.contains("rash"), FRAME.note.tolist())
    assert table.rule.tolist() == ["text lacks the word 'rash'"]


@pytest.mark.parametrize("scale", [1e-15, 1, 1e15])
def test_coverage_and_precision_are_those_of_the_rule_as_it_is_printed(scale):
    values = np.random.default_rng(0).normal(size=(N, 3))
    territory = (values[:, 0] + values[:, 1] > 0.5) | (values[:, 2] < -1)
    X = pd.DataFrame(values * scale, columns=["a", "b", "c"])
    table = rules_for(territory, X)
    assert len(table) > 1
    for _, rule, coverage, precision in table.to_numpy():
        holds = X.eval(rule)
        assert (coverage, precision) == (holds.mean(), territory[holds].mean())


def test_a_territory_in_two_parts_gets_two_rules_within_the_limits():
    territory = ((AGE > 61) & (WARD == "ICU")) | BMI.isna()
    expected = ["bmi is missing", "age > 61 and ward is ICU"]
    assert rules_for(territory).rule.tolist() == expected
    assert rules_for(territory, max_rules=1).rule.tolist() == expected[:1]
    assert not rules_for(territory, max_conditions=1).rule.str.contains(" and ").any()


def test_a_further_rule_must_be_mostly_right_on_the_samples_that_it_adds():
    x = np.arange(N) // 12
    territory = (x < 20) | ((x < 45) & (np.arange(N) % 3 == 0))
    assert rules_for(territory, x[:, None]).rule.tolist() == ["x0 <= 19"]


def test_a_member_that_is_nearly_always_asked_needs_no_condition():
    table = rules_for(np.arange(N) % 50 > 0)
    assert table.to_numpy().tolist() == [[1, "always", 1, 0.98]]


def test_no_rule_is_made_up_for_a_territory_that_the_columns_do_not_tell():
    with pytest.warns(UserWarning, match="No short rule"):
        assert rules_for(np.random.default_rng(1).random(N) < 0.5).empty


@pytest.mark.parametrize("aggregator", ["average", "stacking"])
def test_members_without_territories_are_said_to_have_none(aggregator):
    model = pool([[0, 0, 1, 1], [0, 1, 1, 1]], labels("ccdd"), aggregator)
    with pytest.warns(UserWarning, match="no territories.*aggregator='local_loss'"):
        table = territory_rules(model, line(4))
    assert table == {"member": [], "rule": [], "coverage": [], "precision": []}


def test_the_rules_of_a_fitted_pipeline_speak_of_the_columns_before_its_encoder():
    X, y = FRAME[["age"]], np.abs(AGE - 56.5)
    ensemble = DiverseEnsembleRegressor(
        LinearRegression(), 2, estimators_per_sample=1, random_state=0
    )
    table = territory_rules(make_pipeline(TableEncoder(), ensemble).fit(X, y), X)
    assert sorted(table["rule"]) == ["age <= 56", "age > 56"]


def test_what_cannot_be_described_is_named():
    with pytest.raises(ValueError, match="X is not a table"):
        rules_for(AGE > 50, np.zeros((N, 2, 2)))
    with pytest.raises(ValueError, match="max_rules=0"):
        rules_for(AGE > 50, max_rules=0)


def test_rules_keep_the_users_units_after_a_step_that_works_in_place():
    X = np.random.default_rng(0).uniform(20, 90, (300, 2))

    def rules(copy):
        ensemble = DiverseEnsembleRegressor(
            Ridge(), 2, estimators_per_sample=1, aggregator="local_loss", random_state=0
        )
        model = make_pipeline(StandardScaler(copy=copy), ensemble)
        return territory_rules(model.fit(X.copy(), abs(X[:, 0] - 55)), X.copy())["rule"]

    assert rules(copy=False) == rules(copy=True) != []
