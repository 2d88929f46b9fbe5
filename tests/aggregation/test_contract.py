"""What every aggregator promises, checked on arrays alone."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from sk_dive import aggregation
from sk_dive.aggregation._registry import AGGREGATORS, make_aggregator
from tests.aggregation.cases import answer, regional_experts, seeded

EVERY = pytest.mark.parametrize("name", AGGREGATORS)
FOR_NUMBERS = [name for name, kind in AGGREGATORS.items() if kind.supports_regression]
ROUTERS = ["dcs_knn", "loss_predict", "local_loss", "gate"]
LABEL_ROUTERS = ["arbiter", "knora_u", "knora_e", "ola", "lca"]


def having(parameter):
    return [name for name, kind in AGGREGATORS.items() if hasattr(kind(), parameter)]


def test_every_public_aggregator_has_a_name():
    named = {kind.__name__ for kind in AGGREGATORS.values()}
    assert named == set(aggregation.__all__) - {"BaseAggregator"}


@pytest.mark.parametrize(
    ("name", "numbers"),
    [(name, False) for name in AGGREGATORS] + [(name, True) for name in FOR_NUMBERS],
)
def test_an_answer_survives_batches_clones_pickles_and_rescaling(name, numbers):
    Z, outputs, y = regional_experts(numbers=numbers)
    weight = np.random.default_rng(0).integers(1, 4, len(y))
    Q, asked, _ = regional_experts(30, seed=1, numbers=numbers)
    Q[:5] = Z[:5]  # at distance 0
    model = seeded(name).fit(Z, outputs.astype(np.float32), y, weight)
    expected = answer(model, Q, asked)

    assert expected.shape == (30, outputs.shape[2])
    if not numbers:
        assert expected.min() >= 0
        assert_allclose(expected.sum(axis=1), 1, atol=1e-9)
    one_by_one = [answer(model, Q[[i]], asked[[i]])[0] for i in range(30)]
    assert_allclose(one_by_one, expected, atol=1e-9)
    assert_allclose(answer(model, Q * (1 + 1e-14), asked), expected, atol=1e-8)
    assert_array_equal(answer(pickle.loads(pickle.dumps(model)), Q, asked), expected)
    tiny = 2.0**-40
    twin = clone(model).fit(Z * tiny, outputs.astype(np.float32), y, weight)
    assert_allclose(answer(twin, Q * tiny, asked), expected, atol=1e-9)


@EVERY
def test_samples_of_weight_zero_have_no_influence(name):
    Z, outputs, y = regional_experts()
    kept = np.arange(len(y)) % 3 > 0
    spoilt = np.where(kept[:, None], Z, Z * 50), outputs, np.where(kept, y, 0)
    with_zeros = seeded(name).fit(*spoilt, kept)
    without = seeded(name).fit(Z[kept], outputs[kept], y[kept])
    assert_allclose(answer(with_zeros, Z, outputs), answer(without, Z, outputs))


# LCA is left out: on these samples both members are always right about their class.
@pytest.mark.parametrize(
    "name",
    [
        *ROUTERS,
        *["arbiter", "knora_u", "ola", "weighted_vote", "stacking"],
        *["bayesian_average", "bayesian_combination"],
    ],
)
@pytest.mark.parametrize("heavy", [0, 1])
def test_the_heavier_samples_decide(name, heavy):
    Z, y = np.repeat(np.arange(20.0), 2)[:, None], np.tile([0, 1], 20)
    outputs = np.tile([[0.9, 0.1], [0.1, 0.9]], (40, 1, 1))
    model = seeded(name, top_k=1).fit(Z, outputs, y, np.where(y == heavy, 9, 1))
    assert (answer(model, Z, outputs).argmax(axis=1) == heavy).all()


@pytest.mark.parametrize("name", [*ROUTERS, "knora_u", "ola", "lca", "weighted_vote"])
def test_the_unit_of_the_sample_weights_does_not_matter(name):
    Z, outputs, y = regional_experts()
    weight = np.random.default_rng(0).uniform(0.1, 3, len(y))
    small, large = (seeded(name).fit(Z, outputs, y, weight * s) for s in (2**-40, 64))
    assert_allclose(answer(small, Z, outputs), answer(large, Z, outputs))


@pytest.mark.parametrize("name", ROUTERS + LABEL_ROUTERS)
def test_routers_find_the_expert_that_averaging_drowns(name):
    model = seeded(name, top_k=1).fit(*regional_experts(400))
    Z, outputs, y = regional_experts(400, seed=1)
    assert (outputs.mean(axis=1).argmax(axis=1) == y).mean() < 0.75
    assert (answer(model, Z, outputs).argmax(axis=1) == y).mean() > 0.85


@pytest.mark.parametrize("name", ROUTERS)
def test_routers_find_the_expert_in_regression(name):
    model = seeded(name, top_k=1).fit(*regional_experts(400, numbers=True))
    Z, outputs, y = regional_experts(400, seed=1, numbers=True)
    error = ((answer(model, Z, outputs) - y) ** 2).mean()
    assert error < ((outputs.mean(axis=1) - y) ** 2).mean() / 2


@EVERY
@pytest.mark.parametrize("case", ["one sample", "one member", "identical", "one class"])
def test_degenerate_training_data_still_gives_probabilities(name, case):
    Z, outputs, y = regional_experts(12)
    outputs = outputs.round(0) if case == "identical" else outputs
    outputs = outputs[:, :1] if case == "one member" else outputs
    n = 1 if case == "one sample" else 12
    fitted_on = np.full_like(Z, 0.1) if case == "identical" else Z
    labels = np.full(12, 2) if case == "one class" else y
    model = seeded(name, max_iter=5).fit(fitted_on[:n], outputs[:n], labels[:n])
    proba = answer(model, np.vstack([fitted_on[:6], Z[6:]]), outputs)
    assert proba.shape == (12, 3)
    assert_allclose(proba.sum(axis=1), 1)


@pytest.mark.parametrize("name", having("top_k"))
@pytest.mark.parametrize(("top_k", "expected"), [(2, 2), (99, 4), (None, 4)])
def test_top_k_members_answer(name, top_k, expected):
    Z, outputs, y = regional_experts()
    model = seeded(name, top_k=top_k, max_iter=5, ties="loss").fit(Z, outputs, y)
    weights = model.select(Z)
    weights = np.full((len(Z), 4), 0.25) if weights is None else weights
    assert ((model.reweight(Z, outputs, weights) > 0).sum(axis=1) == expected).all()


@pytest.mark.parametrize("name", having("n_neighbors"))
def test_kneighbors_points_at_the_samples_given_to_fit(name):
    Z, outputs, y = regional_experts()
    weight = np.arange(len(y)) % 2
    model = seeded(name, max_samples=20, n_neighbors=50).fit(Z, outputs, y, weight)
    distances, indices = model.kneighbors(Z[:5])
    assert indices.shape == (5, 20)
    assert weight[indices].all()
    assert_allclose(distances, np.linalg.norm(Z[indices] - Z[:5, None], axis=2))


@pytest.mark.parametrize("name", sorted(set(AGGREGATORS) - set(FOR_NUMBERS)))
def test_aggregators_of_labels_refuse_numbers(name):
    with pytest.raises(ValueError, match=r"needs class labels.*'local_loss'"):
        seeded(name).fit(*regional_experts(numbers=True))


@pytest.mark.parametrize("name", ["average", "vote", "confidence"])
def test_aggregators_that_learn_nothing_fit_on_nothing(name):
    _, outputs, y = regional_experts()
    model = seeded(name).fit(np.empty((0, 0)), outputs[:0], y[:0])
    assert not model.needs_outputs
    assert not model.needs_embedding
    assert_allclose(answer(model, np.empty((len(y), 0)), outputs).sum(axis=1), 1)


@EVERY
def test_every_parameter_is_checked_by_name_before_training(name):
    for parameter in AGGREGATORS[name]().get_params():
        bad = np.inf if parameter == "offset" else -1
        model = AGGREGATORS[name](**{parameter: bad})
        with pytest.raises(
            ValueError, match=rf"^{parameter}={bad} is not valid.*; pass"
        ):
            model._check_params()


@pytest.mark.parametrize("name", [*ROUTERS, *LABEL_ROUTERS, "random", "weighted_vote"])
def test_an_unfitted_router_says_so(name):
    Z, outputs, _ = regional_experts()
    with pytest.raises(NotFittedError):
        answer(seeded(name), Z, outputs)


def test_arrays_that_do_not_belong_together_are_refused():
    Z, outputs, y = regional_experts()
    model = aggregation.LocalLoss()
    with pytest.raises(ValueError, match=r"shapes \(5, 2\)"):
        model.fit(Z[:5], outputs, y)
    with pytest.raises(ValueError, match="pass class indices below 3"):
        model.fit(Z, outputs, y + 1)
    with pytest.raises(ValueError, match="not negative"):
        model.fit(Z, outputs, y, -np.ones(len(y)))
    with pytest.raises(ValueError, match="no sample of positive weight"):
        model.fit(Z, outputs, y, np.zeros(len(y)))


@pytest.mark.parametrize(
    ("wrong", "hint"),
    [("knorau", "'knora_u'"), ("Auto", "'auto'"), (aggregation.OLA, r"OLA\(\)")],
)
def test_a_wrong_name_suggests_the_right_one(wrong, hint):
    with pytest.raises(ValueError, match=f"Did you mean {hint}"):
        make_aggregator(wrong)


def test_an_aggregator_object_is_copied_unfitted():
    given = aggregation.LocalLoss(top_k=2).fit(*regional_experts())
    made = make_aggregator(given)
    assert made.top_k == 2
    assert not hasattr(made, "losses_")
