"""What a default fit costs with a user's net, counted in steps and in reads."""

import numpy as np
import pytest
import torch
from sklearn.datasets import make_classification
from sklearn.model_selection import KFold
from skorch.helper import SliceDataset
from torch.utils.data import default_collate

from sk_dive import DiverseEnsembleClassifier, RandInitEnsembleClassifier
from sk_dive._ensemble import trial
from sk_dive._members.skorch import LastLayer
from sk_dive.aggregation import LocalLoss
from tests.members.skorch import zoo
from tests.members.skorch.zoo import make_net

X, y = make_classification(
    1000, 4, n_informative=4, n_redundant=0, n_classes=3, random_state=0
)
X = X.astype(np.float32)


class Counted(torch.utils.data.Dataset):
    reads = 0

    def __len__(self):
        return len(X)

    def __getitem__(self, row):
        self.reads += 1
        return (X[row],)


class Remembering(zoo.MLP):
    """Marks, in its own state, the samples that it has trained on."""

    trained = 0

    def __init__(self):
        super().__init__()
        self.seen = set()

    def forward(self, X):
        if self.training:
            Remembering.trained += len(X)
            self.seen.update(X[:, 0].tolist())
        return super().forward(X)


def test_a_default_fit_trains_and_reads_less_than_twice_as_much_as_rand_init():
    net, costs = make_net(Remembering, max_epochs=8, batch_size=125), []
    for kind in RandInitEnsembleClassifier, DiverseEnsembleClassifier:
        Remembering.trained, dataset = 0, Counted()
        model = kind(net, 4, random_state=0).fit(SliceDataset(dataset), y)
        costs.append(np.array([Remembering.trained, dataset.reads]))
    assert model.init_ == "kmeans"  # The specialists win, which costs the most.
    assert (costs[1] < 2 * costs[0]).all()


def test_a_further_stage_costs_no_batch_of_reads():
    net, reads = make_net(max_epochs=8, batch_size=125), []
    for n_stages in 1, 2:
        model = RandInitEnsembleClassifier(net, 2, n_stages=n_stages, engine="separate")
        model.fit(SliceDataset(dataset := Counted()), y)
        reads.append(dataset.reads)
    assert reads[1] - reads[0] < net.batch_size


@pytest.mark.parametrize("cv", ["auto", KFold(2)])
def test_specialists_start_from_generalists_that_are_blind_to_their_fold(
    cv, monkeypatch
):
    def in_folds(folds, *args, **kwargs):
        def judge(runs):
            for run, fold in zip(runs, folds, strict=True):
                for net in run.members.estimators() * run.recipe.follow:
                    judged.append(len(net.history))
                    assert not net.module_.seen & set(fold.validation.X[:, 0].tolist())
            return real(runs)

        real = trial.in_folds(folds, *args, **kwargs)
        return judge

    monkeypatch.setattr("sk_dive._ensemble.search.in_folds", in_folds)
    net, judged = make_net(Remembering, batch_size=25), []
    DiverseEnsembleClassifier(net, 3, cv=cv, engine="separate", random_state=0).fit(
        X[:300], y[:300]
    )
    assert min(judged) > net.max_epochs


def test_the_final_embedding_reads_the_samples_once(monkeypatch):
    def counted(self, X):
        embedded.append(len(X))
        return transform(self, X)

    embedded, transform = [], LastLayer.transform
    monkeypatch.setattr(LastLayer, "transform", counted)
    DiverseEnsembleClassifier(
        make_net(max_epochs=1), 3, init="kmeans", aggregator=LocalLoss()
    ).fit(SliceDataset(Counted()), y)
    assert embedded.count(len(X)) == 1


def collate(batch):
    return default_collate(batch)


@pytest.mark.parametrize("loading", [{}, {"iterator_valid__collate_fn": collate}])
@pytest.mark.parametrize("aggregator", ["average", "local_loss"])
def test_predict_reads_each_sample_once(aggregator, loading):
    samples = SliceDataset(dataset := Counted())
    model = RandInitEnsembleClassifier(
        make_net(max_epochs=1, **loading), 3, aggregator=aggregator
    ).fit(samples[:40], y[:40])
    for ask in model.predict, model.member_proba:
        dataset.reads = 0
        ask(samples)
        assert len(X) <= dataset.reads <= len(X) + 1  # One shows the samples' size.
