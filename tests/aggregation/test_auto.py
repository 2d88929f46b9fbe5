import numpy as np
import pytest
from scipy.special import expit

from sk_dive.aggregation import Average, LocalLoss
from sk_dive.aggregation._auto import Evidence, choose_aggregator

N = 2000
rng = np.random.default_rng(0)
Z = rng.normal(size=(N, 2))
LOGITS = 2 * rng.normal(size=N)
Y = (rng.random(N) < expit(LOGITS)).astype(int)
HIDDEN = np.arange(N) % 2 == 0


def evidence(logits, hidden):
    outputs = expit(np.stack([-logits, logits], axis=2))
    return Evidence(Z, outputs, Y, np.ones(N), hidden)


def choose(logits, hidden):
    return choose_aggregator(evidence(logits, hidden))[0]


@pytest.mark.parametrize("hidden", [HIDDEN, None])
def test_members_that_each_know_half_the_space_are_routed(hidden):
    side = np.sign(Z[:, :1]) * [1, -1]
    assert isinstance(choose(LOGITS[:, None] * side, hidden), LocalLoss)


@pytest.mark.parametrize("hidden", [HIDDEN, None])
def test_members_whose_errors_have_no_place_are_averaged(hidden):
    noise = np.random.default_rng(1).normal(size=(N, 10))
    assert isinstance(choose(LOGITS[:, None] + 2 * noise, hidden), Average)


@pytest.mark.parametrize("overconfidence", [0.5, 1, 4])
def test_the_temperature_undoes_the_members_overconfidence(overconfidence):
    chosen = choose(np.tile(overconfidence * LOGITS[:, None], 3), HIDDEN)
    assert chosen.temperature == pytest.approx(overconfidence, rel=0.2)


def test_folds_are_judged_as_one_table():
    # Each team is right on its own hidden samples only, and overconfident there.
    logits = np.tile(2 * LOGITS[:, None], 3)
    sign = np.where(HIDDEN, 1, -1)[:, None]
    folds = evidence(logits * sign, HIDDEN), evidence(-logits * sign, ~HIDDEN)
    chosen, error = choose_aggregator(*folds)
    assert chosen.temperature == pytest.approx(2, rel=0.2)
    brier = 2 * (expit(2 * LOGITS / chosen.temperature) - Y) ** 2
    assert error == pytest.approx(brier.mean())


def test_numbers_are_routed_too():
    y = np.abs(Z[:, :1])
    outputs = np.stack([Z[:, :1], -Z[:, :1]], axis=1)
    router, _ = choose_aggregator(Evidence(Z, outputs, y, np.ones(N), HIDDEN))
    router.fit(Z, outputs, y)
    answer = router.combine(outputs, router.select(Z))
    assert np.sqrt(np.mean((answer - y) ** 2)) < 0.05
