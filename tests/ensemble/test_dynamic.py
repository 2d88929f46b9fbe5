import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_blobs, make_classification
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import (
    FixedThresholdClassifier,
    GridSearchCV,
    ShuffleSplit,
    StratifiedKFold,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

from sk_dive import DynamicSelectionClassifier
from sk_dive.aggregation import LocalLoss, Stacking, WeightedVote
from sk_dive.inspection import prune


def table(n_classes=3, flip=0.05):
    X, y = make_classification(
        400, 5, n_informative=3, n_classes=n_classes, flip_y=flip, random_state=0
    )
    y = np.array(["cat", "dog", "elk"])[y]
    return X[:200], y[:200], X[200:], y[200:]


def pool():
    return [
        ("linear", LogisticRegression()),
        ("bayes", GaussianNB()),
        ("tree", DecisionTreeClassifier(max_depth=3, random_state=0)),
        ("near", KNeighborsClassifier(3)),
    ]


def selector(members=None, aggregator="local_loss", **params):
    params = {"embedding": "passthrough", "random_state": 0, **params}
    members = pool() if members is None else members
    return DynamicSelectionClassifier(members, aggregator=aggregator, **params)


def test_it_passes_scikit_learns_checks():
    members = [GaussianNB(), DecisionTreeClassifier(max_depth=4)]
    check_estimator(DynamicSelectionClassifier(members, cv=2))


@pytest.mark.parametrize(
    ("aggregator", "params"),
    [
        ("vote", {}),
        (WeightedVote([1, 2, 3, 4]), {"weights": [1, 2, 3, 4]}),
        (
            WeightedVote([1, 0, 3, 4], voting="soft"),
            {"weights": [1, 0, 3, 4], "voting": "soft"},
        ),
    ],
)
def test_votes_agree_with_voting_classifier(aggregator, params):
    X, y, X_test, _ = table()
    ours = selector(aggregator=aggregator).fit(X, y)
    theirs = VotingClassifier(pool(), **params).fit(X, y)
    assert_array_equal(ours.predict(X_test), theirs.predict(X_test))
    if "voting" in params:
        assert_allclose(ours.predict_proba(X_test), theirs.predict_proba(X_test))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("frozen", [False, True])
def test_stacking_agrees_with_stacking_classifier(n_classes, frozen):
    X, y, X_test, y_test = table(n_classes)
    members, cv = pool(), StratifiedKFold(3)
    theirs = StackingClassifier(members, cv="prefit" if frozen else cv)
    if frozen:
        members = [FrozenEstimator(model.fit(X_test, y_test)) for _, model in members]
    ours = selector(members, "stacking", cv=cv).fit(X, y)
    expected = theirs.fit(X, y).predict_proba(X_test)
    assert_allclose(ours.predict_proba(X_test), expected, atol=1e-6)


def test_a_member_that_memorises_does_not_look_perfect_even_with_duplicates():
    X, y, _, _ = table()
    noise = np.random.default_rng(0).permutation(y)
    for cv in 5, StratifiedKFold(4):
        model = selector([KNeighborsClassifier(1)], "knora_u", cv=cv)
        model.fit(np.vstack([X, X]), np.r_[noise, noise])
        assert model.estimators_[0].score(X, noise) == 1
        assert model.aggregator_.correct_.mean() < 0.45


def test_frozen_members_are_untouched_and_survive_a_search():
    X, y, X_select, y_select = table()
    fitted = [SGDClassifier(random_state=0).fit(X, y), GaussianNB().fit(X, y)]
    before = pickle.dumps(fitted)
    members = [*map(FrozenEstimator, fitted), ("tree", DecisionTreeClassifier())]
    grid = {"aggregator__top_k": [1, 2], "tree__max_depth": [2]}
    search = GridSearchCV(clone(selector(members, LocalLoss())), grid, cv=2)
    best = search.fit(X_select, y_select).best_estimator_
    assert pickle.dumps(fitted) == before
    assert best.estimators_[0].estimator is fitted[0]
    assert best.estimators_[2].get_depth() == 2
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()


def test_members_that_know_different_classes_are_aligned_and_routed():
    X = np.arange(80.0)[:, None]
    y = np.repeat(["ant", "bee", "cow", "dormouse"], 20)
    left, right = (DecisionTreeClassifier().fit(X[s], y[s]) for s in np.s_[:40, 40:])
    model = selector([FrozenEstimator(right), FrozenEstimator(left)], "ola")
    model.fit(X[:60], y[:60].astype("U3"))  # no dormouse
    assert model.classes_.tolist() == ["ant", "bee", "cow", "dormouse"]
    assert_array_equal(model.member_proba(X[:1]), [[[0, 0, 1, 0], [1, 0, 0, 0]]])
    assert_array_equal(model.predict(X[5::20]), model.classes_)


def test_members_trained_on_class_indices_are_pointed_out():
    X, y, _, _ = table()
    indices = np.unique(y, return_inverse=True)[1]
    model = selector([FrozenEstimator(GaussianNB().fit(X, indices))])
    with pytest.raises(ValueError, match=r"member 0 knows .*\[0, 1, 2\].*LabelEncoder"):
        model.fit(X, y)
    with pytest.raises(ValueError, match="LabelEncoder"):
        model.fit(X, indices + 1)


def test_a_stack_is_a_member_of_another_stack():
    X, y, X_test, _ = table()
    cv = StratifiedKFold(2)
    members = pool()[:2]

    def scikit(members):
        return StackingClassifier(members, cv=cv)

    # The inner folds are drawn on rows in another order, so the inner stack is frozen.
    inner = selector(members, "stacking", cv=cv).fit(X, y)
    ours = selector([FrozenEstimator(inner), GaussianNB()], "stacking", cv=cv)
    outer = [("stack", FrozenEstimator(scikit(members).fit(X, y))), members[1]]
    expected = scikit(outer).fit(X, y).predict_proba(X_test)
    assert_allclose(ours.fit(X, y).predict_proba(X_test), expected, atol=1e-6)

    nested = selector([clone(inner), GaussianNB()], Stacking(), cv=cv).fit(X, y)
    assert (nested.predict(X_test) == nested.classes_[expected.argmax(1)]).mean() > 0.9


def test_a_member_keeps_its_own_seed_and_is_given_one_otherwise():
    X, y, X_test, _ = table()
    members = [SGDClassifier(random_state=7), SGDClassifier(), SGDClassifier()]
    first, second = (selector(members, "average").fit(X, y) for _ in range(2))
    seeds = [member.random_state for member in first.estimators_]
    assert seeds[0] == 7
    assert len(set(seeds) - {None}) == 3
    assert_array_equal(first.member_proba(X_test), second.member_proba(X_test))


def test_the_model_is_the_same_at_any_n_jobs():
    X, y, X_test, _ = table()
    members = [DecisionTreeClassifier(max_features=1)] * 3
    with joblib.parallel_config("threading"):
        one, two = (selector(members, n_jobs=n).fit(X, y) for n in (1, 2))
    assert_array_equal(one.predict_proba(X_test), two.predict_proba(X_test))


def test_a_rare_class_and_a_rare_category_do_not_break_the_folds():
    X = pd.DataFrame({"kind": ["a", "b"] * 10 + ["c"], "size": range(21)})
    y = ["x", "y"] * 10 + ["z"]
    encode = make_column_transformer((OneHotEncoder(), ["kind"]))
    member = make_pipeline(encode, DecisionTreeClassifier())
    assert selector([member], embedding="auto").fit(X, y).predict(X).tolist() == y


def test_a_net_is_a_member_and_a_final_estimator():
    from sk_dive.nets import DefaultNetClassifier

    X, y, X_test, y_test = table(2)
    net = DefaultNetClassifier(max_epochs=20)
    model = selector([GaussianNB(), net], Stacking(net), cv=2).fit(X, y)
    assert model.score(X_test, y_test) > 0.8


def test_fit_parameters_reach_the_fit_of_an_incremental_member():
    X, y, _, _ = table(2)
    with sklearn.config_context(enable_metadata_routing=True):
        member = SGDClassifier(learning_rate="constant", eta0=1e-12)
        model = selector([member.set_fit_request(intercept_init=True)])
        model.fit(X, y, intercept_init=5.0)
    assert_allclose(model.estimators_[0].intercept_, 5)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"estimators": GaussianNB()}, "pass a list"),
        ({"estimators": []}, "is empty"),
        ({"cv": 1}, "cv=1 is not valid"),
        ({"cv": "prefit"}, "cv='prefit' is not valid"),
        ({"cv": ShuffleSplit(2)}, "out of every test set"),
        ({"n_jobs": "two"}, "n_jobs='two' is not valid"),
        ({"aggregator": "knorau"}, "Did you mean 'knora_u'"),
        ({"estimators": [GaussianNB(), LogisticRegression(C=-1)]}, "member 1"),
    ],
)
def test_a_failed_fit_names_the_cause_and_changes_nothing(params, message):
    X, y, _, _ = table()
    model = selector(pool()[1:2]).fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(**params).fit(X[:, :2], y)
    assert_array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize("frozen", [False, True])
def test_a_members_decision_threshold_is_not_dropped_in_silence(frozen):
    X, y, _, _ = table(n_classes=2)
    member = make_pipeline(FixedThresholdClassifier(GaussianNB(), threshold=0.2))
    member = FrozenEstimator(member.fit(X, y)) if frozen else member
    with pytest.raises(ValueError, match="threshold around the ensemble"):
        DynamicSelectionClassifier([member], aggregator="vote").fit(X, y)


@pytest.mark.filterwarnings("error")
def test_refitting_the_aggregator_on_the_members_own_samples_warns():
    X, y, X_new, y_new = table()
    model = DynamicSelectionClassifier(pool(), aggregator="ola").fit(X, y)
    prune(model, X_new, y_new)
    with pytest.warns(UserWarning, match="were trained on"):
        prune(model, X[::-1], y[::-1])
    with pytest.warns(UserWarning, match="were trained on"):
        model.with_aggregator("lca", X, y)
    frozen = [FrozenEstimator(member) for member in model.estimators_]
    prune(model.set_params(estimators=frozen).fit(X_new, y_new), X_new, y_new)


@pytest.mark.parametrize("labels", [["ant", "bee", "cat"], [1, 2, 3]])
def test_a_net_inside_a_pipeline_takes_any_labels(labels):
    from skorch import NeuralNetClassifier
    from torch import nn

    X, y = make_blobs(90, 2, centers=3, cluster_std=0.3, random_state=0)
    X, y = X.astype(np.float32), np.array(labels)[y]
    net = NeuralNetClassifier(
        nn.Linear,
        module__in_features=2,
        module__out_features=3,
        criterion=nn.CrossEntropyLoss,
        train_split=None,
        lr=3,
        verbose=0,
    )
    member = make_pipeline(StandardScaler(), net)
    model = DynamicSelectionClassifier([member], aggregator="vote").fit(X, y)
    assert model.score(X, y) > 0.9


def test_the_leaderboard_lists_each_member_and_then_all_of_them_together():
    X, y, _, _ = table()
    members = [("bayes", GaussianNB()), ("knn", KNeighborsClassifier())]
    model = DynamicSelectionClassifier(members, random_state=0).fit(X, y)
    together = [f"all members, {name}" for name in ("Average", "blend", "LocalLoss")]
    assert model.selection_["candidate"] == ["bayes", "knn", *together]
