"""Datasets and loaders of the user's own, and modules that a script defines."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from skorch.callbacks import EarlyStopping, EpochScoring
from skorch.helper import SliceDataset
from torch import nn
from torch.nn.utils.rnn import pad_sequence

from sk_dive import DiverseEnsembleClassifier, RandInitEnsembleClassifier
from tests.members.skorch import zoo
from tests.members.skorch.zoo import make_net

y = np.arange(60) % 3


class Sentences(torch.utils.data.Dataset):
    """Each has its own length, and starts with a token that tells its class."""

    def __len__(self):
        return len(y)

    def __getitem__(self, row):
        return torch.tensor([y[row] + 1] + [4 + row % 5] * (row % 4)), y[row]


class Padded(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.out = nn.Embedding(10, 8), nn.Linear(8, 3)

    def forward(self, tokens, lengths):
        real = torch.arange(tokens.shape[1]) < lengths[:, None]
        return self.out((self.table(tokens) * real[:, :, None]).sum(1))


def pad(batch):
    sentences, labels = zip(*batch, strict=True)
    lengths = torch.tensor([len(sentence) for sentence in sentences])
    X = {"tokens": pad_sequence(sentences, batch_first=True), "lengths": lengths}
    return X, torch.utils.data.default_collate(labels)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"callbacks": [EpochScoring("f1_macro"), EarlyStopping()]},
        {"iterator_valid__shuffle": True, "iterator_valid__drop_last": True},
    ],
)
@pytest.mark.filterwarnings("ignore:You set iterator_valid__shuffle")
def test_ragged_samples_are_batched_by_the_nets_own_function(params):
    loaders = {"iterator_train__collate_fn": pad, "iterator_valid__collate_fn": pad}
    net = make_net(Padded, lr=0.5, **loaders, **params)
    X, labels = SliceDataset(Sentences()), SliceDataset(Sentences(), idx=1)
    model = DiverseEnsembleClassifier(net, 3, random_state=0).fit(X, labels)
    assert model.score(X, y) > 0.9
    assert_allclose(model.predict_proba(X[:1]), model.predict_proba(X)[:1], atol=1e-5)


def test_partial_fit_remembers_ragged_samples():
    loaders = {"iterator_train__collate_fn": pad, "iterator_valid__collate_fn": pad}
    model = RandInitEnsembleClassifier(make_net(Padded, lr=0.5, **loaders), 2)
    X = SliceDataset(Sentences())
    model.set_params(random_state=0).partial_fit(X[:30], y[:30], classes=[0, 1, 2])
    assert model.partial_fit(X[30:], y[30:]).score(X, y) > 0.9


class WhoReads(torch.utils.data.Dataset):
    """Its samples show their class only if a loader's process reads them."""

    def __len__(self):
        return len(y)

    def __getitem__(self, row):
        in_worker = torch.utils.data.get_worker_info() is not None
        return 4 * in_worker * torch.eye(4)[y[row]], y[row]


@pytest.mark.skipif(
    sys.platform != "linux", reason="starting loaders is slow elsewhere"
)
@pytest.mark.filterwarnings("ignore:.*(fork|worker)")
def test_a_dataset_is_read_by_the_processes_that_the_net_asks_for():
    loaders = {"iterator_train__num_workers": 1, "iterator_valid__num_workers": 1}
    net = make_net(lr=0.5, **loaders)
    model = RandInitEnsembleClassifier(net, 2, n_stages=1, random_state=0)
    X = SliceDataset(WhoReads())
    assert model.fit(X, y).score(X, y) == 1


class Counted(torch.utils.data.TensorDataset):
    reads = 0

    def __getitem__(self, row):
        self.reads += 1
        return super().__getitem__(row)


def test_callbacks_do_not_make_a_dataset_be_read_whole():
    X, labels = zoo.blobs(3000)
    dataset = Counted(torch.tensor(X))
    net = make_net(callbacks=[EarlyStopping("train_loss")], batch_size=4)
    data = zoo.as_data(SliceDataset(dataset), labels)
    zoo.fitted(net, data, m=1, cycles=[0], of=300)
    assert dataset.reads < 100


SCRIPT = """
import numpy as np, skorch, torch
from sklearn.pipeline import make_pipeline
from sk_dive import BaggingEnsembleClassifier, DynamicSelectionClassifier
from sk_dive._members.skorch import separate

class Module(torch.nn.Linear):
    def __init__(self):
        super().__init__(3, 3)

separate.MIN_SECONDS_FOR_WORKERS = 0
y = np.arange(60) % 3
X = np.float32(np.random.default_rng(0).normal(size=(60, 3)) + 9 * np.eye(3)[y])
net = skorch.NeuralNetClassifier(
    Module, criterion=torch.nn.CrossEntropyLoss, lr=0.1, verbose=0
)
for model in (
    BaggingEnsembleClassifier(net, 2, engine="separate", n_jobs=2),
    BaggingEnsembleClassifier(make_pipeline(net), 2, n_jobs=2),
    DynamicSelectionClassifier([net, net], n_jobs=2),
):
    assert model.set_params(random_state=0).fit(X, y).score(X, y) > 0.9
assert type(model.estimators_[0].module_) is Module
"""


@pytest.mark.slow
def test_a_module_that_a_script_defines_trains_in_other_processes():
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
