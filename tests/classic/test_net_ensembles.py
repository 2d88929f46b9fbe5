"""The ensembles that reach into their members: mixture, averaging and dropout."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC, LinearSVC
from skorch import NeuralNetClassifier
from skorch.callbacks import GradientNormClipping
from torch import nn

from sk_dive._members.skorch.mixture import _loss
from sk_dive.classic import (
    DropoutEnsembleClassifier,
    MixtureOfExpertsClassifier,
    WeightAveragingClassifier,
)
from tests.classic.cases import blobs, small_net, users_net

X, y = blobs(900, class_sep=1.5)
X, y, X_test, y_test = X[:300], y[:300], X[300:], y[300:]


@pytest.mark.parametrize("top_k", [1, 2])
def test_gated_lines_solve_what_one_line_cannot(top_k):
    points = np.random.default_rng(0).uniform(-1, 1, (400, 2))
    xor = points.prod(axis=1) > 0
    line = small_net(module__hidden_layer_sizes=(), max_epochs=12)
    one, many = (
        MixtureOfExpertsClassifier(line, n, top_k=top_k, random_state=0).fit(
            points, xor
        )
        for n in (1, 4)
    )
    assert one.score(points, xor) < 0.7 < 0.9 < many.score(points, xor)


def test_a_mixture_of_a_users_nets_answers_with_its_top_experts():
    net = users_net(batch_size=8, max_epochs=2)  # experts often get one sample
    mixture = MixtureOfExpertsClassifier(net, 5, random_state=0).fit(X, y)
    shares = mixture.member_weights(X)
    each = [expert.predict_proba(X.astype("float32")) for expert in mixture.estimators_]
    assert ((shares > 0).sum(axis=1) == 2).all()
    expected = np.einsum("nm,mnc->nc", shares, each)
    assert_allclose(mixture.predict_proba(X), expected, atol=1e-5)
    assert_allclose(mixture.expert_load_, (shares > 0).mean(axis=0) / 2)
    assert mixture.n_steps_ == 2 * 38
    assert mixture.score(X_test, y_test) > 0.6


def test_the_mixtures_loss_is_the_dense_formula():
    nets = [users_net().initialize() for _ in range(4)]
    for net in nets:
        net.module_.eval()
    rng = torch.Generator().manual_seed(0)
    inputs, scores = torch.randn(9, 6, generator=rng), torch.randn(9, 4, generator=rng)
    labels = torch.arange(9) % 3
    top = scores >= scores.sort(dim=1).values[:, -2:-1]
    gate = scores.exp() * top / (scores.exp() * top).sum(dim=1, keepdim=True)
    truth = [net.module_(inputs).softmax(1)[range(9), labels] for net in nets]
    likelihood = (gate * torch.stack(truth, dim=1)).sum(dim=1)
    imbalance = 4 * (top.sum(0) / 18) @ scores.softmax(1).mean(0)
    expected = 0.3 * imbalance - likelihood.log().mean()
    torch.testing.assert_close(_loss(nets, scores, inputs, labels, 2, 0.3), expected)


def test_load_balancing_keeps_every_expert_busy():
    free, balanced = (
        MixtureOfExpertsClassifier(
            small_net(max_epochs=10), 8, load_balancing=penalty, random_state=0
        ).fit(X, y)
        for penalty in (0, 0.1)
    )
    assert free.expert_load_.min() < 0.5 / 8 < balanced.expert_load_.min()


def test_a_mixture_refuses_a_callback_that_it_would_skip():
    net = users_net(callbacks=[GradientNormClipping(1)])
    with pytest.raises(ValueError, match="GradientNormClipping"):
        MixtureOfExpertsClassifier(net, 2).fit(X, y)


@pytest.mark.parametrize(
    "line",
    [LogisticRegression(), LinearSVC(), LinearDiscriminantAnalysis(), SGDClassifier()],
)
def test_an_averaged_line_scores_as_the_mean_of_its_members(line):
    model = WeightAveragingClassifier(line, 4, keep_estimators=True, random_state=0)
    scores = [m.decision_function(X_test) for m in model.fit(X, y).estimators_]
    assert np.std(scores, axis=0).min() > 0
    assert_allclose(model.estimator_.decision_function(X_test), np.mean(scores, axis=0))
    assert_array_equal(model.predict(X_test), np.mean(scores, axis=0).argmax(axis=1))


@pytest.mark.parametrize(
    "net",
    [
        small_net(max_epochs=10, module__n_frequencies=0),
        users_net(),
        MLPClassifier((16,), max_iter=40, learning_rate_init=0.03),
    ],
    ids=["default", "skorch", "sklearn"],
)
def test_an_averaged_net_is_at_least_as_accurate_as_its_members_are_on_average(net):
    model = WeightAveragingClassifier(net, 4, keep_estimators=True, random_state=0)
    members = model.fit(X, y).estimators_
    scores = [(m.predict(X_test.astype("float32")) == y_test).mean() for m in members]
    assert model.score(X_test, y_test) >= np.mean(scores) > 0.7
    if hasattr(net, "module"):
        for name, tensor in model.estimator_.module_.state_dict().items():
            each = torch.stack([m.module_.state_dict()[name] for m in members])
            mean = each.double().mean(dim=0).to(tensor.dtype)
            torch.testing.assert_close(tensor, mean)


def test_members_are_dropped_unless_they_are_asked_for():
    model = WeightAveragingClassifier(n_estimators=2, keep_estimators=True).fit(X, y)
    assert not hasattr(model.set_params(keep_estimators=False).fit(X, y), "estimators_")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "member", [SVC(kernel="linear"), MLPClassifier(solver="lbfgs", max_iter=2)]
)
def test_weights_that_do_not_correspond_are_not_averaged(member):
    with pytest.raises(ValueError, match="cannot be averaged"):
        WeightAveragingClassifier(member).fit(X, y)


@pytest.mark.parametrize(
    "net", [small_net(module__dropout=0.2, max_epochs=10), users_net()]
)
def test_thinned_nets_spread_more_on_mistakes(net):
    model = DropoutEnsembleClassifier(net, random_state=0).fit(X, y)
    spread, right = model.predict_spread(X_test), model.predict(X_test) == y_test
    assert spread[~right].mean() > 1.2 * spread[right].mean()
    each = model.member_proba(X_test)
    assert_allclose(spread, each.std(axis=1)[np.arange(600), model.predict(X_test)])
    assert_allclose(model.member_proba(X_test[5:6]), each[5:6], atol=1e-5)


def test_thinned_nets_are_distributed_as_torchs_own_dropout():
    model = DropoutEnsembleClassifier(users_net(), 400, random_state=0).fit(X, y)
    module = model.estimator_.module_.eval()
    ours = model.member_proba(X[:20])
    module.drop.train()
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        theirs = module(torch.tensor(X[:20]).float().repeat(2000, 1)).softmax(dim=1)
    theirs = theirs.reshape(2000, 20, 3).numpy()
    error = theirs.std(axis=0) * np.sqrt(1 / 400 + 1 / 2000)
    assert (np.abs(ours.mean(axis=1) - theirs.mean(axis=0)) < 4 * error + 0.002).all()
    assert ours.std(axis=1).mean() == pytest.approx(theirs.std(axis=0).mean(), rel=0.1)


class Convolution(nn.Sequential):
    def __init__(self):
        super().__init__(
            nn.Conv2d(1, 1, 1),
            nn.Dropout2d(),
            nn.Flatten(),
            nn.Linear(6, 3),
            nn.Softmax(1),
        )


def test_channel_dropout_drops_whole_channels():
    images = X.reshape(-1, 1, 2, 3)
    net = NeuralNetClassifier(Convolution, max_epochs=1)
    model = DropoutEnsembleClassifier(net, random_state=0).fit(images, y)
    assert len(np.unique(model.member_proba(images[:1])[0], axis=0)) == 2


def test_a_net_without_dropout_is_refused():
    with pytest.raises(ValueError, match="cannot be thinned"):
        DropoutEnsembleClassifier(small_net()).fit(X, y)
