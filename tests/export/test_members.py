import numpy as np
import pytest
from sklearn import ensemble, linear_model, svm
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from skorch import NeuralNetBinaryClassifier, NeuralNetRegressor
from torch import nn

from sk_dive import DynamicSelectionClassifier
from sk_dive.aggregation import Average
from tests.export.cases import assert_serves_alike, fitted, numbers, to_onnx
from tests.members.skorch.zoo import CNN, Tokens, make_net, softmax
from tests.members.zoo import small, small_net

X, Y, NEW = numbers()
VALUES = np.exp(X[:, 0] / 3)


def name(member):
    return type(member).__name__


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "member",
    [
        linear_model.SGDClassifier(max_iter=8),
        svm.SVC(),
        svm.SVC(decision_function_shape="ovo"),
        svm.LinearSVC(),
        ensemble.RandomForestClassifier(7),
        ensemble.HistGradientBoostingClassifier(max_iter=3),
        make_pipeline(StandardScaler(), GaussianNB()),
        DummyClassifier(),
    ],
    ids=name,
)
def test_scikit_learns_classifiers_are_served(member, n_classes):
    X, y, new = numbers(n_classes)
    labels = np.array(["c", "a", "b"])[y]
    # Logarithms would show a probability of 0 that had become 1e-7.
    model = fitted(member, X, labels, aggregator=Average(mixing="logit", temperature=5))
    assert_serves_alike(model, new)


@pytest.mark.parametrize(
    "member",
    [
        DecisionTreeRegressor(),
        KNeighborsRegressor(),
        ensemble.HistGradientBoostingRegressor(max_iter=3, loss="poisson"),
        GaussianProcessRegressor(
            kernels.ConstantKernel() * kernels.RBF() + kernels.WhiteKernel(),
            optimizer=None,
            normalize_y=True,
        ),
        GridSearchCV(linear_model.Ridge(), {"alpha": [1, 100]}, cv=2),
    ],
    ids=name,
)
def test_scikit_learns_regressors_are_served(member):
    assert_serves_alike(fitted(member, X, VALUES), NEW)


@pytest.mark.parametrize(
    ("member", "y"),
    [
        (DecisionTreeClassifier(), Y),
        (ensemble.RandomForestClassifier(3), Y == 0),
        (ensemble.ExtraTreesRegressor(3), X[:, :2]),
        (ensemble.HistGradientBoostingClassifier(max_iter=3), Y),
    ],
    ids=["tree", "forest", "two targets", "boosting"],
)
def test_trees_send_gaps_down_the_branch_that_they_learned(member, y):
    gapped, new = X.copy(), NEW.copy()
    gapped[Y == 0, 1] = gapped[::4, 2] = new[::3, :2] = new[::2, 2] = np.nan
    assert_serves_alike(fitted(member, gapped, y), new)


@pytest.mark.parametrize("classes", [[7, 3, -1], [True, False, True]], ids=str)
def test_labels_keep_their_type(classes):
    assert_serves_alike(fitted(GaussianNB(), X, np.array(classes)[Y]), NEW)


def test_a_member_that_lacks_a_class_gives_it_no_probability():
    pool = [FrozenEstimator(GaussianNB().fit(X[c != Y], Y[c != Y])) for c in range(3)]
    model = DynamicSelectionClassifier(pool, aggregator="local_loss", random_state=0)
    assert_serves_alike(model.fit(X, Y), NEW)


def test_one_sample_is_enough_to_export_with():
    model = fitted(small_net(regressor=True), X, X[:, 0], aggregator="average")
    near_zero = np.abs(model.member_predictions(NEW)).argsort(axis=0)[5]
    for row in near_zero:
        assert_serves_alike(model, NEW, to_onnx(model, NEW[[row]]))


@pytest.mark.parametrize("activation", ["gelu", "silu", "tanh"])
def test_default_nets_are_served_with_any_activation(activation):
    net = small_net(module__activation=activation, module__dropout=0.2)
    assert_serves_alike(fitted(net, X, Y), NEW)


@pytest.mark.parametrize(
    ("net", "y"),
    [
        (make_net(module__dropout=0.5), Y),
        (make_net(module__last=softmax, criterion=nn.NLLLoss), Y),
        (
            make_net(
                kind=NeuralNetBinaryClassifier,
                module__n_out=1,
                criterion=nn.BCEWithLogitsLoss,
            ),
            Y == 1,
        ),
        (
            make_net(kind=NeuralNetRegressor, module__n_out=1, criterion=nn.MSELoss),
            VALUES,
        ),
    ],
    ids=["logits", "probabilities", "one logit", "values"],
)
def test_users_own_nets_are_served(net, y):
    assert_serves_alike(fitted(net, X, y, n_estimators=2), NEW)


def test_a_net_of_images_that_calls_len_is_served_for_any_number_of_samples():
    images, new = (a.reshape(-1, 1, 2, 2).astype(np.float32) for a in (X, NEW))
    model = fitted(make_net(CNN), images, Y, n_estimators=2)
    assert_serves_alike(model, new, to_onnx(model, images[:2]))


def test_a_net_of_tokens_is_served():
    tokens = np.random.default_rng(0).integers(10, size=(len(Y), 5))
    model = fitted(make_net(Tokens), tokens, Y, n_estimators=2, aggregator="average")
    assert_serves_alike(model, tokens)


def test_a_step_that_works_in_place_is_served_and_leaves_the_samples_alone():
    models = [
        make_pipeline(StandardScaler(copy=copy), small(GaussianNB())).fit(X + 9, Y)
        for copy in (True, False)
    ]
    samples = NEW + 9
    assert_serves_alike(models[0], NEW + 9, to_onnx(models[1], samples))
    np.testing.assert_array_equal(samples, NEW + 9)
