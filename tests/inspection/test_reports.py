import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.metrics import root_mean_squared_error
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sk_dive import DiverseEnsembleClassifier, DiverseEnsembleRegressor
from sk_dive.aggregation import LocalLoss, WeightedVote
from sk_dive.inspection import (
    explain,
    member_report,
    oracle_score,
    pairwise_diversity,
    prune,
)
from tests.inspection.cases import ensembles, kind, labels, line, moons, pool, slopes

#: Member 0 is right on samples 0 to 2, and member 1 on samples 0 and 3.
TABLES, TRUTH = [[0.1, 0.2, 0.9, 0.3], [0.4, 0.8, 0.3, 0.8]], labels("ccdd")


def test_explain_names_the_member_and_the_sample_that_sent_it_there():
    model = pool(TABLES, TRUTH, LocalLoss(1, n_neighbors=1))
    assert explain(model, [[0.75], [3.25]]) == {
        "prediction": ["cat", "dog"],
        "probability": [pytest.approx(0.8), pytest.approx(0.8)],
        "members": [[0], [1]],
        "weights": [[1.0], [1.0]],
        "answers": [["cat"], ["dog"]],
        "neighbors": [[1], [3]],
        "distances": [[0.25], [0.25]],
    }


def test_explain_lists_the_largest_share_first_and_no_neighbours_if_none_are_stored():
    table = explain(pool(TABLES, TRUTH, WeightedVote([1, 3])), [[1.0]])
    assert table["members"] == [[1, 0]]
    assert table["weights"] == [[0.75, 0.25]]
    assert table["answers"] == [["dog", "cat"]]
    assert table["neighbors"] == table["distances"] == [[]]


def test_neighbours_are_the_users_rows_despite_merging_dropping_and_capping():
    X, y = moons(60)
    X, y = np.vstack([X[:10], X]), np.hstack([y[:10], y])
    weight = np.r_[np.ones(60), np.zeros(10)]
    router = LocalLoss(n_neighbors=3, max_samples=20)
    model = ensembles(aggregator=router, embedding="passthrough")[0].fit(X, y, weight)
    table = explain(model, X)
    neighbors = np.array(table["neighbors"])
    distances = np.linalg.norm(X[neighbors] - X[:, None], axis=2)
    np.testing.assert_allclose(table["distances"], distances, atol=1e-6)
    assert weight[neighbors].all()


def test_the_member_report_matches_a_case_worked_by_hand():
    model = pool([*TABLES, [1, 1, 0, 0]], TRUTH, LocalLoss(1, n_neighbors=1))
    expected = {
        "member": [0, 1, 2],
        "name": ["Table"] * 3,
        "load": [0.75, 0.25, 0],
        "weight": [0.75, 0.25, 0],
        "accuracy": [0.75, 0.5, 0],
        "routed_accuracy": [1, 1, np.nan],
        "accuracy_cat": [1, 0.5, 0],
        "accuracy_dog": [0.5, 0.5, 0],
    }
    np.testing.assert_equal(member_report(model, line(4), TRUTH), expected)
    only_cats = member_report(model, line(2), TRUTH[:2])
    assert np.isnan(only_cats["accuracy_dog"]).all()


def test_stacking_asks_everyone_and_has_no_shares():
    model = pool(TABLES, TRUTH, "stacking")
    table, report = explain(model, line(4)), member_report(model, line(4), TRUTH)
    assert table["members"] == [[0, 1]] * 4
    assert report["load"] == [1, 1]
    assert np.isnan(table["weights"]).all()
    assert np.isnan(report["weight"]).all()


@pytest.mark.parametrize("model", ensembles(), ids=kind)
def test_reports_on_any_ensemble_go_into_a_frame_in_the_users_labels(model):
    X, y = moons()
    X = pd.DataFrame(X, columns=["a", "b"])
    model.fit(X, y)
    table = pd.DataFrame(explain(model, X))
    assert table.prediction.tolist() == model.predict(X).tolist()
    long = table.explode(["members", "weights", "answers"])
    assert set(long.answers) == {"cat", "dog"}
    report = pd.DataFrame(member_report(model, X, y))
    counts = np.bincount(long.members.astype(int), minlength=4)
    assert report.load.tolist() == pytest.approx(counts / len(X))
    assert oracle_score(model, X, y, 1) >= report.accuracy.max()
    assert report.name[0] in ("tree", "DecisionTreeClassifier")
    faults = pairwise_diversity(model, X, y, "double_fault").diagonal()
    assert faults == pytest.approx(1 - report.accuracy)


@pytest.mark.parametrize(
    "report",
    [
        lambda model, X, y: explain(model, X),
        member_report,
        oracle_score,
        pairwise_diversity,
        prune,
    ],
)
@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (GaussianNB(), TypeError, "GaussianNB.*DynamicSelectionClassifier"),
        (make_pipeline(GaussianNB()), TypeError, "ends in a GaussianNB"),
        (make_pipeline(DiverseEnsembleRegressor()), NotFittedError, "not fitted"),
        (DiverseEnsembleClassifier(), NotFittedError, "not fitted"),
    ],
)
def test_anything_but_a_fitted_ensemble_is_named(report, model, error, message):
    with pytest.raises(error, match=message):
        report(model, line(4), TRUTH)


def test_a_regressors_reports_match_a_case_worked_by_hand():
    # Member 0 predicts x and member 1 predicts -x. The target changes sides after 2.
    X, y = line(5), np.array([0.0, 1, 2, -3, -4])
    model = slopes([1, -1], y, LocalLoss(1, n_neighbors=1))
    table = explain(model, [[1.25], [3.25]])
    assert "probability" not in table
    assert table["members"] == [[0], [1]]
    assert table["prediction"] == pytest.approx([1.25, -3.25])
    np.testing.assert_allclose(table["answers"], [[1.25], [-3.25]])
    report = member_report(model, X[1:], y[1:])
    assert report["load"] == [0.5, 0.5]
    assert report["rmse"] == pytest.approx([5, 5**0.5])
    assert report["routed_rmse"] == pytest.approx([0, 0], abs=1e-6)
    assert oracle_score(model, X, y, 1) == pytest.approx(1)
    distance = pytest.approx(np.sqrt(np.mean((2 * X) ** 2)))
    assert pairwise_diversity(model, X)[0, 1] == distance
    assert pairwise_diversity(model.estimators_, X)[0, 1] == distance
    with pytest.raises(ValueError, match="regressors do not give"):
        pairwise_diversity(model, X, y, "double_fault")


def test_several_targets_are_reported_as_scikit_learn_scores_them():
    X, _ = moons(40)
    y = np.abs(X) * [1, 100]
    model = DiverseEnsembleRegressor(LinearRegression(), 2, n_stages=1, random_state=0)
    answers = model.fit(X, y).member_predictions(X)
    expected = [root_mean_squared_error(y, answers[:, member]) for member in (0, 1)]
    assert member_report(model, X, y)["rmse"] == pytest.approx(expected)
    np.testing.assert_allclose(explain(model, X)["prediction"], model.predict(X))
    assert prune(model, X, y).predict(X).shape == y.shape


def test_a_pipeline_is_reported_on_through_its_steps():
    X, y = moons(60)
    X = X * [1, 1000]
    ensemble = ensembles(aggregator="local_loss")[0]
    model = make_pipeline(StandardScaler(), make_pipeline("passthrough", ensemble))
    scaled = StandardScaler().fit_transform(X)
    assert explain(model.fit(X, y), X) == explain(ensemble, scaled)
    for report in member_report, oracle_score, pairwise_diversity:
        np.testing.assert_equal(report(model, X, y), report(ensemble, scaled, y))
