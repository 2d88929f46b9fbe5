import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression, SGDClassifier
from sklearn.metrics import log_loss, r2_score, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import KFold, LeaveOneGroupOut, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from sk_dive import DiverseEnsembleClassifier, DiverseEnsembleRegressor
from sk_dive.inspection import compare, oracle_score
from sk_dive.inspection._controls import control
from tests.inspection.cases import labels, line, moons, pool

X, y = moons()
TRAIN, TEST = np.arange(80), np.arange(80, 120)
CONTROLS = [
    "single",
    "bagging",
    "bagging_routed",
    "rand_init",
    "rand_init_routed",
    "kmeans_routed",
]
SCORES = ["accuracy", "accuracy_se", "log_loss"]


def small(member=None, **params):
    params = {"n_stages": 2, "embedding": "passthrough", "random_state": 0, **params}
    return DiverseEnsembleClassifier(member or GaussianNB(), 4, **params)


def run(estimator, X=X, y=y, cv=((TRAIN, TEST),), **params):
    table = compare(estimator, X, y, cv=cv, verbose=False, **params)
    return pd.DataFrame(table).set_index("method")


def test_the_oracle_mixes_the_members_of_lowest_loss():
    truth = labels("dd")
    model = pool([[0.1, 0.4], [0.7, 0.3], [0.4, 0.0]], truth)
    # The first sample gets 0.7, then 0.55, then 0.4; nobody gets the second right.
    assert [oracle_score(model, line(2), truth, k) for k in (1, 2, 3, 9)] == [
        0.5,
        0.5,
        0,
        0,
    ]
    assert oracle_score(model, line(2), truth, 1, sample_weight=[3, 1]) == 0.75


def test_the_oracle_can_mix_logits():
    truth = labels("dc")
    model = pool([[0.9, 0], [0.9, 0], [0.001, 0]], truth)
    # The mean probability is 0.6, and the product of the odds is 81 / 999.
    assert oracle_score(model, line(2), truth) == 1
    assert oracle_score(model, line(2), truth, mixing="logit") == 0.5


def test_the_oracle_misses_a_new_label_and_refuses_another_coding():
    model = pool([[0, 1]], labels("cd"))
    assert oracle_score(model, line(2), ["cat", "elk"]) == 0.5
    with pytest.raises(ValueError, match=r"None of the labels.*\[0, 1\]"):
        oracle_score(model, line(2), [0, 1])


def test_each_row_equals_the_method_run_by_hand():
    table = run(small())
    assert list(table.index) == [*CONTROLS, "diverse", "oracle", "neighbors"]
    assert (table[["fit_time", "predict_time"]] > 0).all(axis=None)
    ours = small().fit(X[TRAIN], y[TRAIN])
    by_hand = {
        "single": GaussianNB().fit(X[TRAIN], y[TRAIN]),
        "diverse": ours,
        "neighbors": KNeighborsClassifier(16, weights=lambda d: d**-2).fit(
            X[TRAIN], y[TRAIN]
        ),
    }
    for method, model in by_hand.items():
        accuracy = model.score(X[TEST], y[TEST])
        error = np.sqrt(accuracy * (1 - accuracy) / 40)
        loss = log_loss(y[TEST], model.predict_proba(X[TEST]))
        expected = pytest.approx([accuracy, error, loss], rel=1e-3)
        assert table.loc[method, SCORES].tolist() == expected
    assert table.accuracy["oracle"] == oracle_score(ours, X[TEST], y[TEST])


@pytest.mark.parametrize("method", CONTROLS)
def test_controls_take_as_many_steps_and_route_as_we_do(method):
    ours = small(
        SGDClassifier(), cycles_per_stage=2, steps_per_cycle=2, aggregator="ola"
    )
    model = control(ours, method).fit(X, y)
    assert sum(model.history_["steps"]) == 2 * 2 * 2
    assert model.aggregator == ("ola" if "routed" in method else "average")
    assert len(model.estimators_) == (1 if method == "single" else 4)
    assert (model.embedding, model.random_state) == ("passthrough", 0)


def test_testing_the_same_samples_again_does_not_shrink_the_standard_error():
    once = run(GaussianNB(), methods=["single"])
    thrice = run(GaussianNB(), methods=["single"], cv=[(TRAIN, TEST)] * 3)
    assert thrice[SCORES].to_numpy() == pytest.approx(once[SCORES].to_numpy())


def test_a_class_missing_from_training_costs_what_it_does_in_scikit_learn():
    truth = np.array(["b", "c", "c", "c", "a", "c"])
    split = [([0, 1, 2, 3], [4, 5])]
    table = run(DummyClassifier(), line(6), truth, split, methods=["single"])
    expected = log_loss(["a", "c"], [[0, 0.25, 0.75]] * 2, labels=["a", "b", "c"])
    assert table.log_loss["single"] == pytest.approx(expected)
    assert table.accuracy["single"] == 0.5


def test_one_seed_gives_one_table_in_any_container():
    def scores(X, y, seed):
        member = DecisionTreeClassifier(max_depth=2)
        table = run(small(member), X, y, 2, methods=["bagging"], random_state=seed)
        return table[SCORES].to_numpy().tolist()

    frame = pd.DataFrame(X, columns=["a", "b"], index=np.arange(120)[::-1])
    expected = scores(X, y, 1)
    assert scores(frame, pd.Series(y, index=frame.index), 1) == expected
    assert scores(sparse.coo_array(X), list(y), 1) == expected
    assert scores(X, y, 2) != expected


def test_a_pipeline_is_fitted_inside_each_fold_and_no_checkpoint_is_left(tmp_path):
    wide = X * [1, 1000]
    scaled = StandardScaler().fit(wide[TRAIN]).transform(wide)
    pipeline = make_pipeline(StandardScaler(), small(checkpoint_dir=tmp_path))
    table = run(pipeline, wide, methods=["neighbors"])
    assert table[SCORES].equals(run(small(), scaled, methods=["neighbors"])[SCORES])
    assert not list(tmp_path.iterdir())


def test_progress_is_shown_by_default(capsys):
    compare(GaussianNB(), X, y, cv=2, methods=["single"])
    assert "2/2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"methods": ["boosting"]}, "methods='boosting'.*'bagging'"),
        ({"methods": "bagging"}, "a list such as"),
        ({"cv": 1}, "cv=1"),
        ({"cv": []}, "no folds"),
        ({"y": y[:5]}, "inconsistent numbers"),
        ({"estimator": StandardScaler()}, "compatible classifier"),
        ({"estimator": [], "methods": ["single"]}, "is empty"),
        ({"scoring": "acuracy"}, "scoring='acuracy'"),
        ({"groups": [1, 2]}, "groups has shape"),
        ({"groups": np.arange(120) % 7}, "one group on both sides"),
    ],
)
def test_compare_names_a_bad_argument(params, message):
    with pytest.raises(ValueError, match=message):
        run(**{"estimator": GaussianNB(), **params})


@pytest.mark.parametrize("target", [np.abs(X[:, 0]), np.abs(X)], ids=["one", "two"])
def test_each_row_of_a_regressor_equals_the_method_run_by_hand(target):
    ours = DiverseEnsembleRegressor(
        LinearRegression(), 3, n_stages=1, embedding="passthrough", random_state=0
    )
    table = run(ours, y=target)
    assert list(table) == ["r2", "r2_se", "rmse", "fit_time", "predict_time"]
    by_hand = {
        "single": LinearRegression(),
        "diverse": ours,
        "neighbors": KNeighborsRegressor(16, weights=lambda d: d**-2),
    }
    for method, model in by_hand.items():
        answer = model.fit(X[TRAIN], target[TRAIN]).predict(X[TEST])
        expected = [
            f(target[TEST], answer) for f in (r2_score, root_mean_squared_error)
        ]
        assert table.loc[method, ["r2", "rmse"]].tolist() == pytest.approx(
            expected, 1e-3
        )
    assert table.r2["oracle"] == pytest.approx(
        oracle_score(ours, X[TEST], target[TEST])
    )


@pytest.mark.parametrize(
    ("member", "target", "column"),
    [
        (make_pipeline(StandardScaler(), LinearRegression()), X[:, 0].round(), "r2"),
        (None, X[:, 0], "r2"),
        (None, X[:, 0].round(), "accuracy"),
    ],
)
def test_the_member_or_else_the_target_tells_the_task(member, target, column):
    assert column in run(member, y=target, methods=["single"])


def test_a_scorer_is_applied_to_the_answers_of_all_folds_together():
    cv = KFold(3, shuffle=True, random_state=0)
    proba = cross_val_predict(GaussianNB(), X, y, cv=cv, method="predict_proba")
    expected = pytest.approx(roc_auc_score(y, proba[:, 1]))
    given = run(GaussianNB(), cv=cv, scoring="roc_auc", methods=["single"])
    own = run(small(scoring="roc_auc"), cv=cv, methods=["single"])
    assert given.score["single"] == own.score["single"] == expected
    assert 0 < given.score_se["single"] < 0.1


@pytest.mark.parametrize("cv", [3, LeaveOneGroupOut()])
@pytest.mark.parametrize("member", [DecisionTreeClassifier, DecisionTreeRegressor])
def test_groups_take_away_the_gain_of_knowing_a_group(member, cv):
    group = np.arange(120) // 10
    X, y = line(120), group % 2
    column = "accuracy" if member is DecisionTreeClassifier else "r2"
    params = {"methods": ["single"], "random_state": 0}
    assert run(member(), X, y, 3, **params)[column].item() > 0.55
    names = pd.Series(group, index=np.arange(120)[::-1]).map("site {}".format)
    assert run(member(), X, y, cv, groups=names, **params)[column].item() < 0.45


def test_groups_reach_the_folds_inside_each_fit():
    ours, groups = small(cv=LeaveOneGroupOut()), np.arange(120) // 40
    table = run(ours, groups=groups, methods=["diverse"])
    proba = ours.fit(X[TRAIN], y[TRAIN], groups=groups[TRAIN]).predict_proba(X[TEST])
    assert table.log_loss.item() == pytest.approx(log_loss(y[TEST], proba))


def test_copies_within_a_group_do_not_shrink_the_standard_error():
    params = {"methods": ["single"], "scoring": "accuracy"}
    once = run(GaussianNB(), **params)
    rows = np.r_[TRAIN, TEST, TEST, TEST]
    cv = [(TRAIN, np.arange(80, 200))]
    thrice = run(GaussianNB(), X[rows], y[rows], cv, groups=rows, **params)
    errors = ["accuracy_se", "score_se"]
    np.testing.assert_allclose(thrice[errors], once[errors])


def test_neighbours_vote_under_the_ensembles_class_weights():
    table = run(small(class_weight={"dog": 5}), methods=["neighbors"])
    voters = KNeighborsClassifier(16, weights=lambda d: d**-2).fit(X[TRAIN], y[TRAIN])
    votes = voters.predict_proba(X[TEST]) * [1, 5]
    expected = log_loss(y[TEST], votes / votes.sum(axis=1, keepdims=True))
    assert table.log_loss.item() == pytest.approx(expected, rel=1e-3)


def test_a_sampler_before_the_ensemble_is_refused_by_name():
    class Sampler(StandardScaler):
        def fit_resample(self, X, y):
            return X, y

    with pytest.raises(ValueError, match="sampler inside the member"):
        compare(make_pipeline(Sampler(), DiverseEnsembleClassifier()), X, y)
