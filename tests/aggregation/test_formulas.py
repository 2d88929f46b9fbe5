"""Each aggregator against a case worked out by hand, or a slow and obvious twin."""

import pickle
from collections import Counter
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime
from scipy.stats import norm
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from sk_dive import aggregation as agg
from sk_dive.aggregation._network import _activations, _backpropagate
from tests.aggregation.cases import answer, regional_experts

TWO = np.array([[[0.9, 0.1], [0.5, 0.5]]])


def binary(*truths):
    """Give Z, outputs and y from each member's probabilities of the true class, 1."""
    p = np.transpose(truths)
    Z = np.arange(len(p), dtype=float)[:, None]
    return Z, np.stack([1 - p, p], axis=2), np.ones(len(p), dtype=int)


def neighbours(Z, z, k):
    return np.argsort(np.linalg.norm(Z - z, axis=1))[:k]


@pytest.mark.parametrize(
    ("params", "odds"),
    [
        ({}, 7 / 3),
        ({"temperature": 0.5}, 49 / 9),
        ({"mixing": "logit"}, 3),
        ({"mixing": "logit", "temperature": 0.5}, 9),
    ],
)
def test_mixing_averages_probabilities_or_logits(params, odds):
    proba = agg.Average(**params).combine(TWO, None)
    assert_allclose(proba, [[odds / (1 + odds), 1 / (1 + odds)]])


@pytest.mark.parametrize("mixing", ["proba", "logit"])
def test_zeros_and_a_low_temperature_do_not_break_mixing(mixing):
    outputs = np.array([[[1.0, 0], [0, 1], [0, 0]]])
    model = agg.Average(mixing=mixing, temperature=1e-4)
    assert_allclose(model.combine(outputs, np.array([[0.4, 0.6, 0]])), [[0, 1]])


def test_numbers_are_averaged_whatever_the_mixing():
    Z, outputs, y = regional_experts(numbers=True)
    model = agg.Average(mixing="logit", temperature=3).fit(Z, outputs, y)
    assert_allclose(model.combine(outputs, None), outputs.mean(axis=1))


def test_confidence_averages_the_surest_members():
    outputs = np.array([[[0.6, 0.4], [0.1, 0.9], [0.8, 0.2]]])
    assert_allclose(answer(agg.Confidence(2), None, outputs), [[0.45, 0.55]])


def test_random_k_draws_every_pair_about_equally_often():
    Z, outputs, y = regional_experts(3000)
    first, second = (
        agg.RandomK(2, random_state=seed).fit(Z, outputs, y).select(Z) > 0
        for seed in (0, 1)
    )
    counts = Counter(map(tuple, first))
    assert len(counts) == 6
    assert_allclose(list(counts.values()), 500, atol=80)
    assert_allclose((first == second).all(axis=1).mean(), 1 / 6, atol=0.03)


def test_local_loss_is_the_softmax_of_the_inverse_square_weighted_loss():
    Z, outputs, y = binary([0.9, 0.5, 0.1], [0.2, 0.8, 0.9], [0.1, 0.1, 0.9])
    model = agg.LocalLoss(2, n_neighbors=2, sharpness=3).fit(Z, outputs, y, [1, 3, 1])
    # Distances 1/4 and 3/4 weigh 9 to 1, and the second sample counts three times.
    odds = np.array([0.9**0.75 * 0.5**0.25, 0.2**0.75 * 0.8**0.25, 0]) ** 3
    assert_allclose(model.select(np.array([[0.25]])), [odds / odds.sum()], rtol=1e-4)


def test_dcs_knn_picks_the_members_that_neighbours_name_most():
    Z, outputs, y = regional_experts()
    Q = regional_experts(40, seed=1)[0]
    chosen = agg.DCSKNN(2, n_neighbors=5).fit(Z, outputs, y).select(Q)
    for z, weights in zip(Q, chosen, strict=True):
        losses = np.array([-np.log(outputs[j, :, y[j]]) for j in neighbours(Z, z, 5)])
        named = Counter(losses.argsort(axis=1)[:, :2].ravel())
        best = sorted(range(4), key=lambda i: (-named[i], losses[:, i].mean()))[:2]
        assert_array_equal(weights[best], 0.5)


@pytest.mark.parametrize("copies", [[1, 1, 1], [1, 1, 3]])
def test_the_four_classic_methods_equal_their_definitions(copies):
    merged, weight = regional_experts(), np.tile(copies, 30)
    Z, outputs, y = (np.repeat(part, weight, axis=0) for part in merged)
    Q, asked, _ = regional_experts(60, seed=1)
    right = outputs.argmax(axis=2) == y[:, None]
    union, eliminate, ola, lca = (
        kind().fit(*merged, weight)
        for kind in (agg.KNORAU, agg.KNORAE, agg.OLA, agg.LCA)
    )
    for z, said in zip(Q[:, None], asked[:, None], strict=True):
        near, labels = neighbours(Z, z, 7), said[0].argmax(axis=1)
        hits = right[near].sum(axis=0)
        votes = np.bincount(labels, hits, 3) / hits.sum()
        assert_allclose(answer(union, z, said)[0], votes, atol=1e-8)
        k = max(k for k in range(8) if right[near[:k]].all(axis=0).any())
        assert_array_equal(eliminate.select(z)[0] > 0, right[near[:k]].all(axis=0))
        assert hits[ola.select(z).argmax()] == hits.max()
        own = [right[near[y[near] == labels[i]], i] for i in range(4)]
        accuracy = [hits.mean() if len(hits) else 0 for hits in own]
        chosen = lca.reweight(z, said, np.full((1, 4), 0.25)).argmax()
        assert accuracy[chosen] == max(accuracy)


@pytest.mark.parametrize("kind", [agg.KNORAU, agg.KNORAE])
def test_everyone_votes_where_no_member_is_right(kind):
    Z, outputs, y = binary([0.1, 0.2], [0.3, 0.4])
    assert_array_equal(kind().fit(Z, outputs, y).select(Z), 0.5)


@pytest.mark.parametrize("kind", [agg.KNORAU, agg.KNORAE])
def test_a_tied_knora_vote_goes_to_the_surer_side(kind):
    Z, outputs, y = binary([0.9], [0.9])
    split = np.array([[[0.6, 0.4], [0.1, 0.9]]])
    assert answer(kind().fit(Z, outputs, y), Z, split).argmax() == 1
    soft = kind(voting="soft").fit(Z, outputs, y)
    assert_allclose(answer(soft, Z, split), [[0.35, 0.65]])


@pytest.mark.parametrize("kind", [agg.OLA, agg.LCA])
@pytest.mark.parametrize(("ties", "expected"), [("share", 0.75), ("loss", 0.9)])
def test_equally_accurate_members_share_or_the_lower_loss_wins(kind, ties, expected):
    Z, outputs, y = binary([0.6, 0.6], [0.9, 0.9], [0.1, 0.1])
    model = kind(ties=ties).fit(Z, outputs, y)
    assert_allclose(answer(model, Z, outputs)[:, 1], expected)


@pytest.mark.parametrize(
    "kind", [partial(agg.OLA, ties="loss"), agg.LocalLoss, agg.DCSKNN]
)
def test_of_members_tied_nearby_the_best_overall_wins(kind):
    Z, outputs, y = binary([1.0, 1.0, 0.2], [1.0, 1.0, 0.9])
    model = kind(1, n_neighbors=2).fit(Z, outputs, y)
    assert_array_equal(model.select(Z[:1]), [[0, 1]])


def test_weighted_vote_weighs_by_accuracy_or_by_inverse_squared_error():
    Z, outputs, y = binary([0.9, 0.9, 0.9], [0.9, 0.1, 0.1])
    model = agg.WeightedVote().fit(Z, outputs, y, [2, 1, 1])
    assert_allclose(model.weights_, [2 / 3, 1 / 3])
    model.fit(Z, Z[:, None] + [[1], [2]], Z)
    assert_allclose(model.weights_, [0.8, 0.2])


def test_a_tie_between_sums_of_weights_goes_to_the_first_class():
    Z, outputs, y = binary([0.9], [0.9], [0.1])
    model = agg.WeightedVote([0.1, 0.2, 0.3]).fit(Z, outputs, y)
    assert_array_equal(answer(model, Z, outputs), [[0.5, 0.5]])


@pytest.mark.parametrize("kind", [agg.WeightedVote, agg.BayesianAverage])
@pytest.mark.parametrize("given", [[1, 2, 3], [0, 0], [1, np.nan], ["a", "b"]])
def test_given_weights_must_suit_the_members(kind, given):
    with pytest.raises(ValueError, match="one number >= 0 for each"):
        kind(given).fit(*binary([0.9], [0.9]))


def test_bayesian_average_is_prior_times_likelihood():
    case = binary([0.9, 0.5], [0.6, 0.2], [0.9, 0.9])
    model = agg.BayesianAverage(prior=[1, 3, 0]).fit(*case, [1, 2])
    joint = np.array([1 * 0.9 * 0.5**2, 3 * 0.6 * 0.2**2, 0])
    assert_allclose(model.weights_, joint / joint.sum())


def test_bayesian_combination_reaches_the_exact_posterior_mean():
    # The likelihood (0.1 + 0.8 w)(0.4 + 0.4 w) = 0.04 + 0.36 w + 0.32 w² integrates
    # to 49/150 over a flat prior, and times w to 33/150.
    model = agg.BayesianCombination(200_000, random_state=0)
    model.fit(*binary([0.9, 0.8], [0.1, 0.4]))
    assert_allclose(model.weights_, [33 / 49, 16 / 49], atol=0.002)


def test_the_bayesian_pair_uses_a_gaussian_likelihood_for_numbers():
    Z, outputs, y = regional_experts(6, numbers=True)

    def posterior(mixtures):
        residuals = np.einsum("di,nit->dnt", mixtures, outputs) - y
        deviation = np.sqrt((residuals**2).mean(axis=1, keepdims=True))
        likelihood = norm.pdf(residuals, scale=deviation).prod(axis=(1, 2))
        return likelihood / likelihood.sum()

    average = agg.BayesianAverage().fit(Z, outputs, y)
    assert_allclose(average.weights_, posterior(np.eye(4)))
    model = agg.BayesianCombination(20, random_state=0).fit(Z, outputs, y)
    assert_allclose(model.weights_, posterior(model.draws_) @ model.draws_)


def test_the_gate_maximises_the_likelihood_of_the_mixture():
    # 3 log(0.1 + 0.8 w) + log(0.9 - 0.8 w) is greatest at w = 13/16.
    _, outputs, y = binary([0.9, 0.9, 0.9, 0.1] * 200, [0.1, 0.1, 0.1, 0.9] * 200)
    Z = np.zeros((800, 1))
    gate = agg.Gate(random_state=0).fit(Z, outputs, y)
    assert_allclose(gate.select(Z[:1]), [[13 / 16, 3 / 16]], atol=0.02)
    regression = agg.LossPredict(random_state=0).fit(Z, outputs, y)
    mean_losses = -np.log(outputs[:, :, 1]).mean(axis=0)
    assert_allclose(regression.network_(Z[:1])[0], mean_losses, atol=0.05)


def test_idle_weights_end_at_zero_and_not_among_the_slow_denormal_numbers():
    gate = agg.Gate(n_hidden=16, alpha=100, random_state=0).fit(*regional_experts(3000))
    sizes = np.abs(np.concatenate([layer.ravel() for layer in gate.network_.layers]))
    assert (sizes == 0).any()
    assert sizes[sizes > 0].min() > 1e-20


def test_backpropagation_equals_finite_differences():
    rng = np.random.default_rng(0)
    layers = [rng.normal(size=s) for s in [(2, 3), 3, (3, 3), 3, (3, 2), 2]]
    X = rng.normal(size=(5, 2))
    *inputs, scores = _activations(layers, X)
    for index, slope in enumerate(_backpropagate(layers, inputs, scores, 0.3)):

        def loss(flat, index=index):
            moved = layers.copy()
            moved[index] = flat.reshape(layers[index].shape)
            penalty = 0.3 * sum((matrix**2).sum() for matrix in moved[::2])
            return ((_activations(moved, X)[-1] ** 2).sum() + penalty) / 2

        expected = approx_fprime(layers[index].ravel(), loss)
        assert_allclose(slope.ravel(), expected, atol=1e-3)


@pytest.mark.parametrize("kind", [agg.Gate, agg.LossPredict])
def test_net_routers_do_not_grow_with_the_samples(kind):
    small, large = (
        len(pickle.dumps(kind(max_iter=2, random_state=0).fit(*regional_experts(n))))
        for n in (10, 1000)
    )
    assert small == large


def test_stacking_is_its_estimator_on_the_members_outputs():
    Z, outputs, y = regional_experts()
    forest = RandomForestClassifier(3, random_state=5)
    stack = agg.Stacking(forest).fit(Z, outputs, y)
    features = outputs.reshape(len(y), -1)
    expected = forest.fit(features, y).predict_proba(features)
    assert_allclose(answer(stack, Z, outputs), expected)


def test_stacking_recovers_a_linear_blend_of_numbers():
    Z, outputs, _ = regional_experts(numbers=True)
    outputs = outputs[:, :, :1]
    y = 2 * outputs[:, 0] - outputs[:, 3] + 5
    stack = agg.Stacking(LinearRegression()).fit(Z, outputs, y)
    assert_allclose(answer(stack, Z, outputs), y)
    with pytest.raises(ValueError, match=r"Stacking's estimator=.*regressor"):
        agg.Stacking(LogisticRegression()).fit(Z, outputs, y)


@pytest.mark.parametrize("kind", [agg.Stacking, agg.Arbiter])
def test_an_estimator_without_weights_gets_repeats_or_a_clear_error(kind):
    Z, outputs, y = regional_experts()
    weight = np.arange(len(y)) % 3
    weighted = kind(KNeighborsClassifier()).fit(Z, outputs, y, weight)
    repeats = (np.repeat(part, weight, axis=0) for part in (Z, outputs, y))
    repeated = kind(KNeighborsClassifier()).fit(*repeats)
    assert_allclose(answer(weighted, Z, outputs), answer(repeated, Z, outputs))
    with pytest.raises(ValueError, match=f"{kind.__name__}'s.*takes no sample_weight"):
        weighted.fit(Z, outputs, y, weight / 2)


def test_the_arbiter_copes_with_a_member_that_is_always_right_or_wrong():
    Z, outputs, y = binary([0.1, 0.1, 0.1], [0.9, 0.1, 0.9], [0.6, 0.6, 0.6])
    model = agg.Arbiter(LogisticRegression()).fit(Z, outputs, y)
    assert_array_equal(model.select(Z), [[0, 0, 1]] * 3)
