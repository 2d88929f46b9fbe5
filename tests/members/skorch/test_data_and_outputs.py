import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from skorch import NeuralNetClassifier
from skorch.helper import SliceDataset, SliceDict
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from sk_dive._data import rows
from sk_dive._members.skorch import LastLayer, net_outputs
from sk_dive.nets import DefaultNetClassifier, DefaultNetRegressor
from sk_dive.nets._tables import is_table
from tests.members.skorch import zoo
from tests.members.skorch.zoo import DATA, MLP, as_data, fitted, make_net, weights

X, y = zoo.blobs()
COUNTS = np.round(X).astype(np.int64)
NETS = {"user": make_net(), "default": DefaultNetClassifier(max_epochs=4)}
either_net = pytest.mark.parametrize("net", NETS.values(), ids=NETS)


def answers(nets, X, asked=None, task=DATA.task):
    return net_outputs(nets, range(len(nets)), X, task, asked)


def read_only(X):
    X = np.asfortranarray(X, dtype=np.float32)
    X.flags.writeable = False
    return X


@pytest.mark.filterwarnings("error")
@either_net
@pytest.mark.parametrize(
    "container",
    [
        np.int32,
        read_only,
        sparse.csr_matrix,
        sparse.csr_array,
        pd.DataFrame,
        lambda X: pd.DataFrame(X, index=np.arange(48)[::-1]).astype("Int64"),
        pl.DataFrame,
        lambda X: SliceDataset(TensorDataset(torch.tensor(X, dtype=torch.float64))),
    ],
)
def test_every_container_gives_the_same_nets_and_answers(net, container):
    samples = COUNTS.astype(np.float64)
    if net is NETS["default"] and not is_table(container(COUNTS)):
        samples = samples[:, None]  # As images, they are scaled without an encoder too.
    plain = fitted(net, as_data(samples, y), m=2)
    nets = fitted(net, as_data(container(COUNTS), y), m=2)
    assert_allclose(weights(nets[1]), weights(plain[1]), atol=1e-6)
    assert_allclose(answers(nets, container(COUNTS)), answers(plain, COUNTS), atol=1e-6)


def test_a_slice_dict_reaches_the_module_as_keywords():
    parts = SliceDict(left=X[:, :1], right=X[:, 1:])
    nets = fitted(make_net(zoo.TwoInputs), as_data(parts, y))
    assert_allclose(answers(nets, parts), answers(fitted(make_net()), X), atol=1e-5)


class OneHot(MLP):
    def forward(self, X):
        return super().forward(nn.functional.one_hot(X[:, 0], 4).float())


def test_integers_stay_integers_for_a_module_that_takes_them():
    ids = y[:, None].astype(np.uint8)
    nets = fitted(make_net(OneHot, lr=0.5), as_data(ids, y))
    assert_array_equal(answers(nets, ids).mean(axis=1).argmax(axis=1), y)


@either_net
def test_a_nan_cell_is_named_in_training_and_in_prediction(net):
    # Default nets take the gaps of a table, but not those of images.
    clean = X[:, None] if net is NETS["default"] else X
    holed = clean.copy()
    holed[7, ..., 2] = np.nan
    with pytest.raises(ValueError, match=r"X contains NaN.*column 2"):
        fitted(net, as_data(holed, y))
    with pytest.raises(ValueError, match=r"X contains NaN.*column 2"):
        answers(fitted(net, as_data(clean, y)), holed)


@either_net
def test_answers_equal_each_nets_own_without_a_data_loader(net, monkeypatch):
    nets = fitted(net)
    alone = np.stack([net.predict_proba(X.astype(np.float32)) for net in nets], axis=1)
    monkeypatch.setattr(DataLoader, "__iter__", None)
    monkeypatch.setattr(rows, "CHUNK_CELLS", 2**14)
    assert_allclose(answers(nets, X), alone, atol=1e-5)
    assert_allclose(zoo.trainer_of(nets).outputs(np.arange(48)), alone, atol=1e-5)


def test_regression_answers_are_in_the_targets_own_units():
    data = as_data(X, 1e9 + X[:, :2] * [1, 1000])
    nets = fitted(DefaultNetRegressor(), data, m=2)
    alone = np.stack([net.predict(X) for net in nets], axis=1)
    assert_allclose(answers(nets, X, task=data.task), alone, rtol=1e-14)
    assert_allclose(
        zoo.trainer_of(nets, data).outputs(np.arange(48)), alone, rtol=1e-10
    )
    assert (np.abs(alone[:, 0] - data.y).mean(axis=0) < [0.2, 200]).all()


@either_net
def test_only_the_asked_pairs_are_answered(net):
    nets = fitted(net)
    asked = np.column_stack([y == 0, y < 0, y >= 0])
    expected = answers(nets, X) * asked[:, :, None]
    assert_allclose(answers(nets, X, asked), expected, atol=1e-6)
    assert_allclose(
        zoo.trainer_of(nets).outputs(np.arange(48), asked), expected, atol=1e-5
    )


def test_a_member_runs_only_on_the_asked_rows_and_in_its_own_batch_size():
    nets, seen = fitted(make_net(iterator_valid__batch_size=20)), []
    for net in nets:
        net.module_.register_forward_pre_hook(lambda _, args: seen.append(len(args[0])))
    answers(nets, X, np.column_stack([y == 0, y < 0, y >= 0]))
    assert seen == [16, 20, 20, 8]


def test_a_default_nets_answer_does_not_depend_on_its_batch():
    nets = fitted(NETS["default"])
    one_by_one = np.concatenate([answers(nets, row[None]) for row in X])
    assert_allclose(answers(nets, X), one_by_one, rtol=1e-11)


@either_net
def test_threads_can_ask_at_once(net):
    nets = fitted(net)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: answers(nets, X[:n]), range(1, 25)))
    for result in results:
        assert_array_equal(result, answers(nets, X[: len(result)]))


class Reversed(NeuralNetClassifier):
    def predict_proba(self, X):
        return super().predict_proba(X)[:, ::-1]


def test_a_subclass_answers_through_its_own_predict_proba():
    plain = answers(fitted(make_net()), X)
    assert_allclose(answers(fitted(make_net(kind=Reversed)), X), plain[..., ::-1], 1e-5)


class Casting(MLP):
    def forward(self, X):
        return super().forward(X.float())


@pytest.mark.parametrize("module", [MLP, Casting])
def test_the_embedding_is_the_input_of_a_trained_last_layer(module):
    embedding = LastLayer(make_net(module), 0).fit(DATA)
    hidden = embedding.net.module_.hidden
    by_hand = X @ hidden.weight.detach().numpy().T + hidden.bias.detach().numpy()
    loaded = pickle.loads(pickle.dumps(embedding))
    assert_allclose(loaded.transform(X), np.maximum(by_hand, 0), atol=1e-5)
    untrained = LastLayer(make_net(module, lr=0.0), 0).fit(DATA)
    assert 0 < np.abs(untrained.transform(X) - loaded.transform(X)).max() < 1


@either_net
def test_the_embedding_depends_on_the_seed_and_not_on_the_batch(net):
    first, again, other = (LastLayer(net, s).fit(DATA) for s in (0, 0, 1))
    assert_allclose(first.transform(X)[5:6], again.transform(X[5:6]), atol=1e-12)
    assert not np.allclose(first.transform(X), other.transform(X))
