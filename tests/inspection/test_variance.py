from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from sk_dive.inspection import bias_variance, majority_vote_accuracy
from sk_dive.inspection._variance import _decompose
from tests.inspection.cases import labels, line


def test_the_zero_one_split_matches_a_case_worked_by_hand():
    # Sample 0 is mainly right and strays once in four. Sample 2 is mainly wrong, and
    # of its five answers one strays to the truth and one elsewhere.
    answers, tested = np.array([0, 0, 0, 1, 1, 1, 1, 2, 0]), np.repeat([0, 2], [4, 5])
    assert _decompose(answers, tested, np.array([0, 1, 2])) == pytest.approx(
        {
            "error": (1 / 4 + 4 / 5) / 2,
            "bias": 1 / 2,
            "variance": (1 / 4 + 2 / 5) / 2,
            "net_variance": (1 / 4 - 1 / 5) / 2,
        }
    )


def test_the_squared_split_matches_a_case_worked_by_hand():
    answers, tested = np.array([[1.0], [5.0], [7.0]]), np.array([0, 0, 1])
    parts = _decompose(answers, tested, np.array([[0.0], [6.0]]))
    assert parts == {"error": 7, "bias": 5, "variance": 2, "net_variance": 2}


def test_a_constant_is_all_bias_and_a_coin_is_mostly_variance():
    models = [
        ("constant", DummyClassifier(strategy="constant", constant="dog")),
        DummyClassifier(strategy="uniform", random_state=0),
    ]
    X, y = pd.DataFrame(line(40)), labels("cddd" * 10)
    table = pd.DataFrame(bias_variance(models, X, y, random_state=0))
    assert table.iloc[0].tolist() == [
        "constant",
        pytest.approx(0.25),
        pytest.approx(0.25),
        0,
        0,
    ]
    assert table.error[1] == pytest.approx(0.5, abs=0.06)
    assert 0.35 < table.variance[1] <= 0.5


def test_the_mean_of_n_numbers_has_an_nth_of_their_variance():
    y = np.random.default_rng(0).normal(size=50)
    table = bias_variance(DummyRegressor(), line(50), y, n_rounds=300, random_state=0)
    assert table["variance"][0] == pytest.approx(y.var() / 50, rel=0.25)
    assert table["bias"][0] == pytest.approx(y.var(), rel=0.1)


def test_a_model_that_memorises_is_judged_on_samples_that_it_did_not_see():
    args = KNeighborsClassifier(1), line(40), labels("cd" * 20)
    table = bias_variance(*args, n_rounds=10, random_state=0)
    assert table["error"][0] > 0.6
    assert bias_variance(*args, n_rounds=10, random_state=0) == table


@pytest.mark.parametrize(
    "estimator",
    [
        None,
        [],
        StandardScaler(),
        DummyClassifier,
        [DummyClassifier(), DummyRegressor()],
    ],
)
def test_anything_but_classifiers_or_regressors_is_named(estimator):
    with pytest.raises(ValueError, match="classifier or regressor"):
        bias_variance(estimator, line(4), [0, 1, 0, 1])


def test_a_dropped_entry_gets_no_row():
    models = [("gone", "drop"), ("dummy", DummyClassifier())]
    table = bias_variance(models, line(4), [0, 1, 0, 1], n_rounds=4, random_state=0)
    assert table["name"] == ["dummy"]


@pytest.mark.parametrize("n", [1, 2, 5, 6])
@pytest.mark.parametrize("p", [0, 0.3, 0.7, 1])
def test_the_majority_figure_equals_a_sum_over_all_ballots(n, p):
    expected = sum(
        p**right * (1 - p) ** (n - right) * (np.sign(2 * right - n) + 1) / 2
        for right in map(sum, product([0, 1], repeat=n))
    )
    assert majority_vote_accuracy(n, p) == pytest.approx(expected)


def test_a_percentage_is_refused():
    with pytest.raises(ValueError, match=r"accuracy=70.*<= 1"):
        majority_vote_accuracy(3, 70)
