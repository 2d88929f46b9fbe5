import re

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError, UnsetMetadataPassedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import get_tags

from sk_dive import (
    PAPER_PARAMS,
    BaggingEnsembleClassifier,
    DiverseEnsembleClassifier,
    DiverseEnsembleRegressor,
    RandInitEnsembleClassifier,
)
from sk_dive.aggregation import LocalLoss
from tests.members.zoo import NaNAnswers, SpyTree, Unweighted, small, small_net

BAD = [
    ("n_estimators", 0),
    ("n_estimators", 2.5),
    ("n_stages", True),
    ("cycles_per_stage", 0),
    ("steps_per_cycle", "many"),
    ("init", "random"),
    ("estimators_per_sample", 0),
    ("estimators_per_sample", (3, 2, 1)),
    ("capacity", 0),
    ("intra_diversity", -1),
    ("inter_diversity", float("nan")),
    ("diversity_decay", 2),
    ("loss_smoothing", 1.5),
    ("background", -0.1),
    ("embedding", "pca"),
    ("embedding", "last_layer"),
    ("embedding", None),
    ("n_neighbors", 0),
    ("aggregator", "best"),
    ("aggregator", 3),
    ("engine", "fast"),
    ("engine", "stacked"),
    ("reset_weights", "yes"),
    ("devices", "cuda"),
    ("validation_fraction", 1),
    ("early_stopping", "auto"),
    ("n_iter_no_change", 0),
    ("checkpoint_dir", 3),
    ("replay_size", -1),
    ("n_jobs", 0),
    ("warm_start", None),
    ("random_state", -1),
    ("verbose", -1),
    ("estimator", "tree"),
    ("estimator", Ridge()),
    ("estimator", []),
    ("estimator", LogisticRegression),
    ("max_samples", 0),
    ("max_samples", 1.5),
    ("max_features", 0.0),
    ("max_features", 6),
]


@pytest.mark.parametrize(("name", "value"), BAD, ids=str)
def test_a_bad_parameter_is_named_before_any_training(table, spy, name, value):
    kind = BaggingEnsembleClassifier if "max_" in name else DiverseEnsembleClassifier
    model = small(SpyTree(), kind).set_params(**{name: value})
    with pytest.raises(ValueError, match=re.escape(f"{name}={value!r}") + ".*pass"):
        model.fit(*table)
    assert not spy.CALLS


def test_a_bad_parameter_of_the_aggregator_is_named_before_any_training(table, spy):
    with pytest.raises(ValueError, match="top_k=0"):
        small(SpyTree(), aggregator=LocalLoss(top_k=0)).fit(*table)
    assert not spy.CALLS


def test_a_regressor_refuses_an_aggregator_of_labels(table):
    with pytest.raises(ValueError, match="aggregator='vote' needs class labels"):
        small(Ridge(), DiverseEnsembleRegressor, aggregator="vote").fit(*table)


def test_the_papers_parameters_are_read_only():
    with pytest.raises(TypeError):
        PAPER_PARAMS["n_stages"] = 1
    assert "aggregator" not in PAPER_PARAMS
    assert (
        PAPER_PARAMS.items()
        <= DiverseEnsembleClassifier(**PAPER_PARAMS).get_params().items()
    )


def test_nets_take_sparse_input_whatever_their_own_tags_say():
    assert get_tags(small(small_net())).input_tags.sparse
    assert not get_tags(small([small_net(), GaussianNB()])).input_tags.sparse


def test_a_list_is_cycled_and_a_longer_one_is_refused(table):
    model = small([GaussianNB(), SpyTree()], RandInitEnsembleClassifier, n_estimators=3)
    kinds = [type(member) for member in model.fit(*table).estimators_]
    assert kinds == [GaussianNB, SpyTree, GaussianNB]
    with pytest.raises(ValueError, match="lists 2 models but n_estimators=1"):
        model.set_params(n_estimators=1).fit(*table)


def test_named_members_are_set_and_replaced_by_name(table):
    pairs = [("tree", DecisionTreeClassifier()), ("bayes", GaussianNB())]
    model = clone(small(pairs, RandInitEnsembleClassifier))
    model.set_params(tree__max_depth=1, bayes=LogisticRegression(), bayes__C=0.5)
    assert model.get_params()["tree__max_depth"] == 1
    first, second = model.fit(*table).estimators_[:2]
    assert (first.get_depth(), second.C) == (1, 0.5)
    assert pairs[0][1].max_depth is None


@pytest.mark.parametrize("names", [("a", "a"), ("a__b", "c"), ("verbose", "c")])
def test_ambiguous_member_names_are_refused(table, names):
    with pytest.raises(ValueError, match=f"member name '{names[0]}'"):
        small([(name, GaussianNB()) for name in names]).fit(*table)


@pytest.mark.parametrize(
    ("key", "fix"),
    [
        ("estimator__lr", "DefaultNetClassifier"),
        ("aggregator__top_k", "LocalLoss"),
        ("embedding__n_components", "PCA"),
    ],
)
def test_a_nested_parameter_without_an_object_names_the_fix(key, fix):
    with pytest.raises(ValueError, match=f"Cannot set {key}.*{fix}"):
        DiverseEnsembleClassifier().set_params(**{key: 1})


def test_a_parameter_of_a_dropped_entry_names_the_fix():
    model = DiverseEnsembleClassifier("tabular")
    with pytest.raises(ValueError, match=r"forest is dropped.*grid of its own"):
        model.set_params(forest="drop", forest__n_estimators=5)


def test_an_object_and_its_parameter_can_be_set_at_once():
    model = DiverseEnsembleClassifier()
    model.set_params(aggregator__top_k=1, aggregator=LocalLoss())
    assert model.aggregator.top_k == 1


def test_routed_parameters_are_cut_to_each_members_samples(table):
    X, y = table
    with sklearn.config_context(enable_metadata_routing=True):
        member = Unweighted().set_fit_request(tags=True, note="remark")
        model = small(member, BaggingEnsembleClassifier)
        make_pipeline("passthrough", model).fit(X, y, tags=X[:, 0], remark="hello")
        with pytest.raises(UnsetMetadataPassedError, match="tags"):
            small(Unweighted()).fit(X, y, tags=X[:, 0])
    for member in model.estimators_:
        assert_array_equal(member.tags_, member.X_[:, 0])
        assert member.note_ == "hello"


def test_fit_parameters_need_routing(table):
    with pytest.raises(ValueError, match="enable_metadata_routing=True"):
        small(Unweighted()).fit(*table, note=1)


def test_routing_carries_fractional_weights_into_a_pipeline_member(table):
    with sklearn.config_context(enable_metadata_routing=True):
        member = make_pipeline(
            StandardScaler().set_fit_request(sample_weight=False),
            GaussianNB().set_fit_request(sample_weight=True),
        )
        model = small(member, RandInitEnsembleClassifier)
        outer = make_pipeline(model.set_fit_request(sample_weight=True))
        outer.fit(*table, sample_weight=np.full(240, 0.5))
    assert model.estimators_[0][-1].class_count_.sum() == 120


def test_a_failing_member_is_named_with_its_stage_and_traceback(table, spy):
    spy.TRAPS["fit"] = 6, RuntimeError("boom")
    model = small(SpyTree(), BaggingEnsembleClassifier, n_estimators=10)
    with pytest.raises(RuntimeError, match=r"stage 0, member 5 \(SpyTree\).*boom") as e:
        model.fit(*table)
    assert e.value.__cause__ is spy.TRAPS["fit"][1]
    with pytest.raises(NotFittedError):
        model.predict(table[0])
    assert not [name for name in vars(model) if name.endswith("_")]


def test_a_member_that_answers_nan_is_named(table):
    with pytest.raises(ValueError, match=r"member 1 \(NaNAnswers\).*NaN"):
        small([GaussianNB(), NaNAnswers()]).fit(*table)


@pytest.mark.parametrize("warm_start", [False, True])
@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_a_failed_fit_leaves_the_fitted_ensemble_as_it_was(
    table, spy, error, warm_start
):
    X, y = table
    model = small(spy.SpySGD(max_iter=4), warm_start=warm_start).fit(X, y)
    state, proba = dict(vars(model)), model.predict_proba(X)
    spy.TRAPS["partial_fit"] = spy.CALLS["partial_fit"] + 6, error()
    with pytest.raises(error):
        model.fit(X[:, ::-1], y)
    assert vars(model).keys() == state.keys()
    assert all(vars(model)[name] is state[name] for name in state)
    assert_array_equal(model.predict_proba(X), proba)
