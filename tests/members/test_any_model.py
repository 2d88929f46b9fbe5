"""Models that break scikit-learn's conventions, each in one way, work as members."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.datasets import make_blobs, make_moons
from sklearn.ensemble import StackingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import cross_val_score
from sklearn.multioutput import MultiOutputRegressor
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    RadiusNeighborsRegressor,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.tree import DecisionTreeClassifier

from sk_dive import (
    BaggingEnsembleClassifier,
    DiverseEnsembleClassifier,
    DiverseEnsembleRegressor,
    DynamicSelectionClassifier,
    RandInitEnsembleClassifier,
)
from sk_dive._members.copies import fresh_copy, seeded
from tests.members.zoo import small

X, Y = make_moons(240, noise=0.2, random_state=0)
REGIONS = {"init": "kmeans", "estimators_per_sample": 1}


class Wrapper(ClassifierMixin, BaseEstimator):
    """A tree inside, of which it shows neither the seed nor the classes."""

    def fit(self, X, y):
        self.tree_ = DecisionTreeClassifier(max_depth=4, random_state=0).fit(X, y)
        return self

    def predict_proba(self, X):
        return self.tree_.predict_proba(X)

    def predict(self, X):
        return self.tree_.predict(X)


class ListsWhatWasSet(Wrapper):
    """Copies a list, and lists only the parameters that were set, as CatBoost does."""

    def __init__(self, columns=None, random_seed=None, random_state=None):
        given = {"random_seed": random_seed, "random_state": random_state}
        self.given = {k: v for k, v in given.items() if v is not None}
        self.given |= {"columns": list(columns)} if columns else {}

    def get_params(self, deep=True):
        return dict(self.given)

    def set_params(self, **params):
        self.given |= params
        return self


class Named(BaseEstimator):
    def __init__(self, seed=1, bagging_seed=None, rng=None, use_seed=True, seedling=5):
        self.seed = seed
        self.bagging_seed = bagging_seed
        self.rng = rng
        self.use_seed = use_seed
        self.seedling = seedling


def test_a_seed_is_set_under_any_name_and_at_any_depth():
    frozen = FrozenEstimator(ListsWhatWasSet().fit(X, Y))
    template = make_pipeline(Named(), frozen, ListsWhatWasSet())
    one, other = (seeded(template, seed).get_params() for seed in (0, 1))
    numbers = {key for key, value in one.items() if isinstance(value, int)}
    assert {key for key in numbers if one[key] != other[key]} == {
        "named__seed",
        "named__bagging_seed",
        "named__rng",
        "listswhatwasset__random_seed",
    }
    assert frozen.estimator.given == {}
    assert seeded(Named(), 0, keep_given=True).seed == 1


def test_lightgbm_members_differ_though_a_seed_was_given_as_a_keyword():
    lightgbm = pytest.importorskip("lightgbm")
    member = lightgbm.LGBMClassifier(
        n_estimators=3, subsample=0.5, subsample_freq=1, seed=7, verbose=-1
    )
    answers = small(member, RandInitEnsembleClassifier).fit(X, Y).member_proba(X)
    assert not np.allclose(answers[:, 0], answers[:, 1])


def test_a_net_in_a_pipeline_is_seeded_and_leaves_the_global_generator_alone():
    import skorch
    import torch

    def answers():
        net = skorch.NeuralNetClassifier(
            torch.nn.Linear,
            module__in_features=2,
            module__out_features=2,
            criterion=torch.nn.CrossEntropyLoss,
            max_epochs=1,
            verbose=0,
        )
        model = small(make_pipeline(StandardScaler(), net), RandInitEnsembleClassifier)
        before = torch.get_rng_state()
        model.fit(X.astype("float32"), Y)
        assert torch.equal(torch.get_rng_state(), before)
        return model.member_proba(X.astype("float32"))

    first = answers()
    assert_array_equal(answers(), first)
    assert not np.allclose(first[:, 0], first[:, 1])


def test_members_that_should_differ_and_do_not_are_reported():
    with pytest.warns(UserWarning, match="Members 0 and 1 came out alike"):
        small(Wrapper(), RandInitEnsembleClassifier).fit(X, Y)


@pytest.mark.filterwarnings("error")
def test_members_that_memorise_are_not_taken_for_alike():
    member = DecisionTreeClassifier(splitter="random")
    answers = small(member, RandInitEnsembleClassifier).fit(X, Y).member_proba(X + 0.2)
    assert not np.array_equal(answers[:, 0], answers[:, 1])


class OwnError(Exception):
    pass


def check_spread(X):
    if np.ptp(X[:, 0]) < 2.5:
        raise OwnError("too narrow")


class Fussy(GaussianNB):
    def fit(self, X, y):
        check_spread(X)
        return super().fit(X, y)


class FussySteps(SGDClassifier):
    def partial_fit(self, X, y, classes=None):
        check_spread(X)
        return super().partial_fit(X, y, classes)


@pytest.mark.parametrize("member", [Fussy(), FussySteps()])
def test_any_exception_on_a_subset_brings_more_samples_and_a_real_one_surfaces(member):
    model = small(member, **REGIONS, background=0)
    assert model.fit(X, Y).score(X, Y) > 0.8
    with pytest.raises(RuntimeError, match="OwnError: too narrow") as raised:
        model.fit(X / 10, Y)
    assert isinstance(raised.value.__cause__, OwnError)


@pytest.mark.parametrize("routing", [False, True])
def test_weights_from_repeated_rows_never_make_a_member_fail(routing):
    twice = np.r_[X, X[:100]]
    neighbors = VotingClassifier([("near", KNeighborsClassifier())], voting="soft")
    with sklearn.config_context(enable_metadata_routing=routing):
        model = small(
            MultiOutputRegressor(KNeighborsRegressor()), DiverseEnsembleRegressor
        )
        assert model.fit(twice, twice**2).score(twice, twice**2) > 0.9
        assert small(neighbors).fit(twice, np.r_[Y, Y[:100]]).score(X, Y) > 0.9


@pytest.mark.parametrize("form", [np.array, pd.DataFrame])
@pytest.mark.parametrize("kind", [DiverseEnsembleClassifier, BaggingEnsembleClassifier])
def test_steps_that_work_in_place_change_neither_the_model_nor_x(kind, form):
    def answers(copy):
        far, scaler = form(10 * X + 50), StandardScaler(copy=copy)
        member = make_pipeline(scaler, LogisticRegression())
        model = small(member, kind, embedding=scaler, aggregator="local_loss")
        proba = model.fit(far, Y).predict_proba(far)
        assert_array_equal(far, 10 * X + 50)
        return proba

    assert_allclose(answers(copy=False), answers(copy=True))


@pytest.mark.parametrize(
    "member",
    [
        StackingClassifier([("tree", DecisionTreeClassifier(max_depth=3))], cv=2),
        Wrapper(),
        ListsWhatWasSet([0]),
        [("copies", make_pipeline(StandardScaler(), ListsWhatWasSet([0])))],
    ],
)
def test_a_model_that_bends_the_conventions_is_a_valid_member(member, tmp_path):
    X, y = make_blobs(150, centers=3, random_state=1)
    model = small(member, **REGIONS, checkpoint_dir=tmp_path)
    assert cross_val_score(model, X, np.array(list("abc"))[y], cv=2).min() > 0.9


def test_a_constructor_that_alters_a_parameter_does_so_only_once():
    class Doubles(BaseEstimator):
        def __init__(self, size=1.0):
            self.size = 2 * size

    assert fresh_copy(Doubles(3.0)).size == 6


def test_a_dropped_member_is_left_out():
    members = [("line", LogisticRegression()), ("bayes", GaussianNB())]
    pool = DynamicSelectionClassifier(members).set_params(line="drop").fit(X, Y)
    assert [type(member) for member in pool.estimators_] == [GaussianNB]
    model = clone(small(members).set_params(line="drop")).fit(X, Y)
    assert LogisticRegression not in map(type, model.estimators_)


class NearOnly(KNeighborsClassifier):
    def predict_proba(self, X):
        near = self.kneighbors(X, 1)[0] < 0.3
        return np.where(near, super().predict_proba(X), np.nan)


@pytest.mark.parametrize("aggregator", ["auto", "average", "ola", "stacking", "vote"])
def test_a_member_is_not_asked_where_it_answers_nan(aggregator):
    model = small(NearOnly(1), **REGIONS, aggregator=aggregator).fit(X, Y)
    silent = np.isnan(model.member_proba(X)[:, :, 0])
    assert silent.mean() > 0.3  # so they are still specialists
    assert model.score(X, Y) > 0.85
    if aggregator != "stacking":
        assert not model.member_weights(X)[silent].any()
    with pytest.warns(UserWarning, match="Every member answered NaN for 1 samples"):
        assert_array_equal(model.predict_proba([[50, 50]]), [[0.5, 0.5]])


@pytest.mark.filterwarnings("ignore:One or more samples have no neighbors")
def test_a_number_that_no_member_can_give_is_nan_as_it_would_be_alone():
    member = RadiusNeighborsRegressor(0.3)
    model = small(member, DiverseEnsembleRegressor, **REGIONS).fit(X, X[:, 0])
    assert model.score(X, X[:, 0]) > 0.9
    with pytest.warns(UserWarning, match="which get NaN"):
        assert np.isnan(model.predict([[50, 50], X[0]])).tolist() == [True, False]


def test_the_label_of_unlabelled_samples_is_refused_by_name():
    y = np.where(np.arange(240) % 3, Y, -1)
    with pytest.raises(ValueError, match="label -1 as 'unlabelled'"):
        small(SelfTrainingClassifier(LogisticRegression())).fit(X, y)
    assert small(GaussianNB()).fit(X, y).classes_.tolist() == [-1, 0, 1]


def test_several_labels_a_sample_point_to_the_wrapper_for_them():
    with pytest.raises(ValueError, match="MultiOutputClassifier"):
        small().fit(X, np.c_[Y, Y[::-1]])


def test_nets_in_pipelines_keep_their_files_apart(tmp_path):
    import skorch
    import torch
    from skorch.callbacks import Checkpoint, LoadInitState

    saver = Checkpoint(dirname=tmp_path, monitor=None)
    net = skorch.NeuralNetClassifier(
        torch.nn.Linear,
        module__in_features=2,
        module__out_features=2,
        criterion=torch.nn.CrossEntropyLoss,
        callbacks=[saver, ("load", LoadInitState(saver))],
        max_epochs=2,
        verbose=0,
    )
    model = small(make_pipeline(StandardScaler(), net), RandInitEnsembleClassifier)
    model.fit(X.astype("float32"), Y)
    assert [len(member[-1].history) for member in model.estimators_] == [2] * 4
    assert len(list(tmp_path.glob("*/params.pt"))) == 4
    assert not (tmp_path / "params.pt").exists()


@pytest.mark.parametrize(
    ("library", "name", "params"),
    [
        ("lightgbm", "LGBMClassifier", {"is_unbalance": True, "verbose": -1}),
        ("xgboost", "XGBClassifier", {"scale_pos_weight": 9}),
    ],
)
def test_class_weights_under_another_name_are_not_undone(library, name, params):
    rng = np.random.default_rng(0)
    y = (rng.random(1200) < 0.1).astype(int)
    X = rng.normal(size=(1200, 2)) + 0.7 * y[:, None]
    kind = getattr(pytest.importorskip(library), name)
    member = kind(n_estimators=30, max_depth=1, n_jobs=1, **params)
    model = DiverseEnsembleClassifier(member, 2, n_stages=1, random_state=0).fit(X, y)
    assert model.predict(X)[y == 1].mean() > 0.5
