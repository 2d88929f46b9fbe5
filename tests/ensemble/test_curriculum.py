import numpy as np
import pytest
from sklearn.datasets import make_classification, make_moons
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import NearestNeighbors
from sklearn.tree import DecisionTreeClassifier

from sk_dive import (
    PAPER_PARAMS,
    BaggingEnsembleClassifier,
    DiverseEnsembleClassifier,
    RandInitEnsembleClassifier,
)
from sk_dive._ensemble import curriculum
from sk_dive.aggregation import LocalLoss
from sk_dive.assignment import assign

X, y = make_moons(200, noise=0.25, random_state=0)
PLAIN = {
    "init": "kmeans",
    "aggregator": LocalLoss(),
    "embedding": "passthrough",
    "random_state": 0,
}


def fit(member=None, **params):
    params = PLAIN | params
    return DiverseEnsembleClassifier(member or GaussianNB(), **params).fit(X, y)


@pytest.fixture
def proposals(monkeypatch):
    """Record each call of the solver as (reward, its other arguments, result)."""
    calls = []

    def spy(reward, k, p, **terms):
        calls.append((reward, terms, assign(reward, k, p, **terms)))
        return calls[-1][-1]

    monkeypatch.setattr(curriculum, "assign", spy)
    return calls


def test_limits_move_linearly_and_diversity_decays():
    history = fit(
        n_stages=5,
        estimators_per_sample=(6, 2),
        capacity=(1, 3),
        intra_diversity=0.8,
        inter_diversity=0.4,
        diversity_decay=0.5,
    ).history_
    assert history["k"] == [6, 5, 4, 3, 2]
    assert history["p"] == [20, 30, 40, 50, 60]
    assert history["intra"] == pytest.approx([0.8, 0.4, 0.2, 0.1, 0.05])
    assert history["inter"] == pytest.approx([0.4, 0.2, 0.1, 0.05, 0.025])


def test_limits_are_capped_at_the_members_and_the_samples():
    ensemble = fit(n_estimators=3, n_stages=1, estimators_per_sample=9, capacity=50)
    assert (ensemble.history_["k"], ensemble.history_["p"]) == ([3], [200])
    assert ensemble.assignment_.all()


@pytest.mark.parametrize(("capacity", "axis", "count"), [(1, 0, 20), (5, 1, 2)])
def test_the_tighter_limit_is_met_exactly(capacity, axis, count):
    held = fit(n_stages=2, estimators_per_sample=2, capacity=capacity).assignment_
    assert (held.sum(axis=axis) == count).all()


def test_a_worse_proposal_is_rejected_and_the_members_keep_their_samples(monkeypatch):
    made = []

    def good_then_bad(reward, k, p, **terms):
        reward = reward.copy()
        reward.data = reward.max() - reward.data if made else reward.data
        made.append(assign(reward, k, p, **terms))
        return made[-1]

    monkeypatch.setattr(curriculum, "assign", good_then_bad)
    ensemble = fit(SGDClassifier(), n_stages=1, cycles_per_stage=2)
    assert ensemble.history_["accepted"] == [True, False]
    assert ensemble.history_["steps"][1] > 0
    held = ensemble.assignment_.sum(axis=0)
    assert (held == made[0].sum(axis=0)).all()
    assert (held != made[1].sum(axis=0)).any()


def test_a_stage_ends_when_refitted_members_can_gain_nothing():
    history = fit(n_stages=2, cycles_per_stage=50).history_
    stages, accepted = np.array(history["stage"]), np.array(history["accepted"])
    for stage in 0, 1:
        *kept, last = accepted[stages == stage]
        assert kept
        assert all(kept)
        assert not last


def test_rewards_blend_a_loss_with_the_mean_of_its_neighbours(proposals):
    for smoothing in 0.0, 0.75:
        ensemble = fit(n_stages=1, n_neighbors=6, loss_smoothing=smoothing)
    raw, smoothed = (call[0].toarray() for call in proposals)
    Z = X[ensemble.aggregator_samples_]
    others = NearestNeighbors(n_neighbors=5).fit(Z).kneighbors()[1]
    expected = 0.25 * raw + 0.75 * raw[others].mean(axis=1)
    np.testing.assert_allclose(smoothed, expected, atol=1e-6)


@pytest.mark.parametrize("n_neighbors", [8, None])
def test_diversity_weights_are_scaled_by_the_kernel_and_the_pairs(
    proposals, n_neighbors
):
    fit(n_stages=1, n_neighbors=n_neighbors, intra_diversity=1, inter_diversity=1)
    terms = proposals[0][1]
    assert terms["similarity"].count_nonzero() == 200 * (n_neighbors or 200)
    mass = terms["similarity"].sum() / 200 if n_neighbors else 1
    assert terms["intra"] * mass == pytest.approx(1)
    assert terms["inter"] * 9 == pytest.approx(terms["intra"])


@pytest.mark.parametrize("n_neighbors", [16, None])
def test_diversity_spreads_a_member_over_more_neighbourhoods(n_neighbors):
    near = NearestNeighbors(n_neighbors=16).fit(X).kneighbors(X)[1]

    def covered(weight):
        params = {"intra_diversity": weight, "inter_diversity": weight}
        params["n_neighbors"] = n_neighbors
        held = fit(n_stages=1, estimators_per_sample=1, **params).assignment_
        return held[near].any(axis=1).mean()

    assert covered(20.0) > covered(0.0) + 0.2


def test_background_adds_its_share_of_the_other_samples():
    ensemble = fit(n_stages=1, estimators_per_sample=2, background=0.5)
    own = ensemble.assignment_.sum()
    trained = sum(member.class_count_.sum() for member in ensemble.estimators_)
    assert trained == pytest.approx(own + 0.5 * (2000 - own), rel=0.06)


def test_all_three_ensembles_take_the_same_number_of_steps():
    shared = {"n_stages": 3, "steps_per_cycle": 7, "random_state": 0}
    for kind in (
        DiverseEnsembleClassifier,
        BaggingEnsembleClassifier,
        RandInitEnsembleClassifier,
    ):
        ensemble = kind(SGDClassifier(), 3, **shared).fit(X, y)
        assert ensemble.history_["steps"] == [7, 7, 7]
        assert {member.t_ for member in ensemble.estimators_} == {1 + 21 * 128}


def test_paper_params_are_read_only_and_run_the_published_schedule():
    from sk_dive.nets import DefaultNetClassifier

    with pytest.raises(TypeError):
        PAPER_PARAMS["n_stages"] = 1
    assert (PAPER_PARAMS["n_stages"], PAPER_PARAMS["cycles_per_stage"]) == (200, 10)
    short = {**PAPER_PARAMS, "n_stages": 6, "cycles_per_stage": 2}
    net = DefaultNetClassifier(module__hidden_layer_sizes=(8,), max_epochs=2)
    ensemble = DiverseEnsembleClassifier(net, **short, aggregator="dcs_knn")
    history = ensemble.set_params(random_state=0).fit(X, y).history_
    assert history["k"][::2] == [6, 5, 4, 3, 2, 1]
    assert (history["p"][0], history["p"][-1]) == (200 / 20, 3 * 200 / 10)
    assert (history["rows_trained"][0], history["rows_trained"][-1]) == (100, 200)


def test_weak_members_specialise_and_beat_bagging_on_a_curved_boundary():
    X, y = make_moons(1500, noise=0.15, random_state=1)
    ours = DiverseEnsembleClassifier(LogisticRegression(), random_state=0)
    bagged = BaggingEnsembleClassifier(LogisticRegression(), random_state=0)
    accuracy = [e.fit(X[:500], y[:500]).score(X[500:], y[500:]) for e in (ours, bagged)]
    assert ours.init_ == "cells"
    assert type(ours.aggregator_).__name__ == "LocalLoss"
    assert accuracy[0] > accuracy[1] + 0.08


def test_members_stay_general_where_the_embedding_knows_nothing():
    X, y = make_classification(500, 6, flip_y=0.1, shuffle=False, random_state=0)
    from sklearn.compose import make_column_transformer

    noise = make_column_transformer(("passthrough", [4, 5]))
    tree = DecisionTreeClassifier(max_depth=3)
    ensemble = DiverseEnsembleClassifier(tree, embedding=noise, random_state=0).fit(
        X, y
    )
    assert ensemble.init_ == "folds"
    assert type(ensemble.aggregator_).__name__ == "Average"


def test_a_warm_start_keeps_the_start_and_the_router_that_were_chosen():
    ensemble = fit(aggregator="auto", n_stages=1, warm_start=True)
    init, router = ensemble.init_, ensemble.aggregator_.get_params()
    with pytest.warns(UserWarning, match="Nothing was validated"):
        ensemble.fit(X, y)
    router["scale"] = ensemble.aggregator_.scale  # The mean is that of the new members.
    assert (ensemble.init_, ensemble.aggregator_.get_params()) == (init, router)


def test_probabilities_never_round_above_one():
    proba = fit(DecisionTreeClassifier(), estimators_per_sample=6).predict_proba(X)
    assert proba.max() == 1


def test_a_stepwise_member_draws_on_all_other_samples_at_the_backgrounds_weight():
    class Drawer(SGDClassifier):
        def partial_fit(self, X, y, classes=None):
            self.drawn_ = X[:, 0]
            return super().partial_fit(X, y, classes)

    params = {"n_stages": 1, "steps_per_cycle": 50, "background": 0.1}
    ensemble = fit(Drawer(), **params)
    for member, own in zip(ensemble.estimators_, ensemble.assignment_.T, strict=True):
        draws = (member.drawn_[:, None] == X[:, 0]).sum(axis=0)
        assert draws.min() > 0
        assert draws[~own].mean() == pytest.approx(0.1 * draws[own].mean(), rel=0.1)


def test_every_member_learns_a_rare_class_unless_the_background_is_given():
    rare = np.where(np.arange(len(y)) < 4, 2, y)

    def knowers(**params):
        params = PLAIN | {"init": "cells", "n_stages": 1} | params
        ensemble = DiverseEnsembleClassifier(GaussianNB(), **params).fit(X, rare)
        return sum(2 in member.classes_ for member in ensemble.estimators_)

    assert knowers() == 10
    assert knowers(background=0) <= 8
