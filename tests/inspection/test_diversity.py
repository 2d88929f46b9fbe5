import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeClassifier

from sk_dive.inspection import pairwise_diversity
from tests.inspection.cases import Table, labels, line, pool

# Both are right on 4 samples, only the first on 3, only the second on 1, neither on 2.
TABLES = [[1, 1, 1, 1, 1, 1, 1, 0, 0, 1], [1, 1, 1, 1, 0, 0, 0, 1, 0, 1]]
X, y = line(10), labels("dddddddddc")


def memoriser(answers):
    return DecisionTreeClassifier().fit(line(len(answers)), answers)


@pytest.mark.parametrize(
    ("metric", "diagonal", "between"),
    [
        ("output_distance", [0, 0], 0.4),
        ("q_statistic", [1, 1], (4 * 2 - 3 * 1) / (4 * 2 + 3 * 1)),
        ("double_fault", [0.3, 0.5], 0.2),
        ("error_correlation", [1, 1], (4 * 2 - 3 * 1) / np.sqrt(7 * 3 * 5 * 5)),
    ],
)
def test_each_metric_matches_its_formula(metric, diagonal, between):
    expected = [[diagonal[0], between], [between, diagonal[1]]]
    models = [("first", Table(TABLES[0]).fit()), Table(TABLES[1]).fit()]
    for members in pool(TABLES, y), models:
        np.testing.assert_allclose(pairwise_diversity(members, X, y, metric), expected)


def test_two_different_wrong_labels_are_a_distance_and_a_double_fault():
    models = [memoriser(list("aab")), memoriser(list("aac"))]
    truth = list("aad")
    assert pairwise_diversity(models, line(3))[0, 1] == 1 / 3
    assert pairwise_diversity(models, line(3), truth, "double_fault")[0, 1] == 1 / 3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("metric", ["q_statistic", "error_correlation"])
def test_a_ratio_is_undefined_for_a_member_that_never_errs(metric):
    models = [memoriser(y), Table(TABLES[0]).fit()]
    matrix = pairwise_diversity(models, X, y, metric)
    np.testing.assert_allclose(matrix, [[np.nan, np.nan], [np.nan, 1]])


def test_models_that_predict_class_indices_are_caught():
    indices = memoriser([0, 1, 1])
    with pytest.raises(ValueError, match=r"Model 0 knows the classes \[0, 1\]"):
        pairwise_diversity([indices], line(3), list("abb"))
    with pytest.warns(UserWarning, match="class indices"):
        pairwise_diversity([indices], line(3), [1, 2, 2], "double_fault")


def test_bad_arguments_are_named():
    models = [memoriser(y)]
    with pytest.raises(ValueError, match="y is None"):
        pairwise_diversity(models, X, metric="q_statistic")
    with pytest.raises(ValueError, match=r"metric='q'.*'q_statistic'"):
        pairwise_diversity(models, X, y, "q")
    with pytest.raises(ValueError, match="is empty"):
        pairwise_diversity([], X)
    with pytest.raises(TypeError, match="Model 1 is a LinearRegression"):
        pairwise_diversity([*models, LinearRegression()], X)
