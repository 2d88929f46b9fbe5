"""skorch's callbacks that watch validation samples, or keep files."""

import copy
import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss
from skorch.callbacks import (
    BatchScoring,
    Callback,
    Checkpoint,
    EarlyStopping,
    EpochScoring,
    LoadInitState,
    LRScheduler,
    TrainEndCheckpoint,
)

from sk_dive import (
    BaggingEnsembleClassifier,
    DiverseEnsembleClassifier,
    DynamicSelectionClassifier,
    RandInitEnsembleClassifier,
)
from sk_dive._members.trainer import MemberError
from sk_dive.nets import DefaultNetClassifier
from tests.members.skorch import zoo
from tests.members.skorch.zoo import fitted, make_net, start, train, trainer_of, weights

X, y = zoo.blobs(90)
X = X.astype(np.float32)
X_val, y_val = X[:30] + 0.5, y[:30]
#: Training on y only ever raises the loss on these labels.
WRONG = {"X_val": X_val, "y_val": (y_val + 1) % 3}


def plain(net, **params):
    return RandInitEnsembleClassifier(net, 2, random_state=0, **params)


def diverse(net, **params):
    return DiverseEnsembleClassifier(net, 3, random_state=0, **params)


def loss_of(net, X_val, y_val, weight=None):
    return log_loss(y_val, net.predict_proba(X_val), sample_weight=weight)


@pytest.mark.parametrize("weight", [None, np.arange(30) % 3 + 1])
@pytest.mark.parametrize("default", [False, True])
def test_the_validation_loss_is_that_on_the_ensembles_samples(default, weight):
    params = {"callbacks": [EarlyStopping(patience=99)], "max_epochs": 4}
    net = DefaultNetClassifier(**params) if default else make_net(**params)
    model = plain(net).fit(X, y, X_val=X_val, y_val=y_val, sample_weight_val=weight)
    for member in model.estimators_:
        expected = loss_of(member, X_val, y_val, weight)
        assert member.history[-1, "valid_loss"] == pytest.approx(expected, rel=1e-4)


def test_a_member_with_some_features_validates_on_those():
    net = make_net(module__n_in=2, callbacks=[EarlyStopping()])
    model = BaggingEnsembleClassifier(net, 2, max_features=2, random_state=0)
    model.fit(X, y, X_val=X_val, y_val=y_val)
    member, columns = model.estimators_[1], model.estimators_features_[1]
    expected = loss_of(member, X_val[:, columns], y_val)
    assert member.history[-1, "valid_loss"] == pytest.approx(expected, rel=1e-4)


class Seen(Callback):
    def initialize(self):
        self.trained_, self.watched_ = set(), set()

    def on_batch_begin(self, net, batch, training):
        if training:
            self.trained_ |= set(batch[0][:, 0].tolist())

    def on_epoch_end(self, net, dataset_train, dataset_valid):
        self.watched_ |= set(dataset_valid.X[:, 0].tolist())


def test_without_such_samples_each_member_watches_others_that_it_never_trains_on():
    X, y = zoo.blobs(300)
    # With these folds, other members would go on from those of the first.
    net = make_net(callbacks=[("seen", Seen())], batch_size=64)
    model = plain(net, cv=5, n_stages=2, aggregator="auto").fit(X, y)
    first, second = (dict(net.callbacks_)["seen"] for net in model.estimators_)
    assert len(first.watched_) == 30
    assert not first.watched_ & first.trained_
    assert first.watched_ <= second.trained_


class OwnStopper(Callback):
    def on_epoch_end(self, net, **kwargs):
        if not net.history[-1, "valid_loss_best"]:
            raise KeyboardInterrupt


@pytest.mark.parametrize("stopper", [EarlyStopping(patience=1), OwnStopper()])
def test_a_stopped_member_trains_no_more(stopper):
    model = plain(make_net(callbacks=[stopper], max_epochs=8)).fit(X, y, **WRONG)
    assert [len(member.history) for member in model.estimators_] == [2, 2]
    assert sum(model.history_["steps"]) == 2 * 6


@pytest.mark.parametrize("early_stopping", [False, True])
@pytest.mark.parametrize("kind", ["stopping", "checkpoint"])
def test_the_best_weights_are_loaded_wherever_the_fit_ends(
    kind, early_stopping, tmp_path
):
    callback = {
        "stopping": EarlyStopping(patience=99, load_best=True),
        "checkpoint": Checkpoint(dirname=str(tmp_path), load_best=True),
    }[kind]
    net = make_net(callbacks=[callback], max_epochs=12)
    model = plain(net, n_stages=4, early_stopping=early_stopping, n_iter_no_change=1)
    model.set_params(scoring="neg_log_loss").fit(X, y, **WRONG)
    for member in pickle.loads(pickle.dumps(model)).estimators_:
        best = member.history[0, "valid_loss"]
        assert loss_of(member, **WRONG) == pytest.approx(best, rel=1e-4)


def test_a_plateau_in_the_validation_loss_lowers_the_rate():
    plateau = LRScheduler("ReduceLROnPlateau", monitor="valid_loss", patience=0)
    model = plain(make_net(callbacks=[plateau])).fit(X, y, **WRONG)
    rate = model.estimators_[0].optimizer_.param_groups[0]["lr"]
    assert rate == pytest.approx(0.05 * 0.1**3)


def test_callbacks_go_on_alike_in_a_copy_made_between_cycles():
    callbacks = [
        LRScheduler(
            "ReduceLROnPlateau", monitor="valid_loss", threshold=0.5, patience=0
        ),
        EarlyStopping(threshold=0.9, load_best=True),
    ]
    net = make_net(callbacks=callbacks)
    resumed = trainer_of(copy.deepcopy(fitted(net, cycles=[0, 1])))
    train(resumed, cycles=[2])
    assert_array_equal(weights(resumed.export()[0]), weights(fitted(net)[0]))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("scoring", ["roc_auc_ovr", "neg_log_loss"])
def test_a_score_that_is_undefined_on_a_subset_stops_nothing(scoring):
    score = EpochScoring(scoring, lower_is_better=False, on_train=True, name="score")
    stopper = EarlyStopping("score", patience=1, lower_is_better=False)
    trainer = trainer_of(start(make_net(callbacks=[score, stopper])))
    assert train(trainer, rows=np.flatnonzero(zoo.DATA.y == 0)) == 12
    assert np.isnan(trainer.export()[0].history[:, "score"]).all()


@pytest.mark.parametrize("scoring", [BatchScoring, EpochScoring])
@pytest.mark.parametrize("caching", [True, False])
def test_a_default_net_is_scored_on_a_table_that_is_read_once(scoring, caching):
    def table(X):
        return [[*row, "far" if row[0] > 2 else "near"] for row in X.tolist()]

    score = scoring("neg_log_loss", name="score", use_caching=caching)
    model = plain(DefaultNetClassifier(callbacks=[score], max_epochs=2))
    model.fit(table(X), y, X_val=table(X_val), y_val=y_val)
    member = model.estimators_[0]
    expected = -loss_of(member, table(X_val), y_val)
    assert member.history[-1, "score"] == pytest.approx(expected, rel=1e-4)


def test_scores_are_computed_under_autocast():
    with torch.autocast("cpu"):
        model = plain(make_net(callbacks=[EarlyStopping()], lr=0.2)).fit(X, y)
    assert model.estimators_[0].history[-1, "valid_acc"] > 0.7


def test_a_score_that_is_wrong_for_the_task_is_an_error():
    with pytest.raises(MemberError, match="multiclass"):
        fitted(make_net(callbacks=[EpochScoring("f1")]))


def test_each_member_has_its_own_files_and_resumes_from_them(tmp_path):
    def fit(**params):
        last = TrainEndCheckpoint(dirname=str(tmp_path))
        net = make_net(callbacks=[last, LoadInitState(last)], **params)
        return diverse(net).set_params(init="bootstrap").fit(X, y)

    first = fit()
    for index, member in enumerate(first.estimators_):
        saved = torch.load(tmp_path / f"member_{index}" / "train_end_params.pt")
        assert torch.equal(saved["out.weight"], member.module_.out.weight)
    # Without gradients, nothing moves from where it was loaded.
    second = fit(criterion=Flat)
    for old, new in zip(first.estimators_, second.estimators_, strict=True):
        assert_array_equal(weights(new), weights(old))


class Flat(torch.nn.CrossEntropyLoss):
    def forward(self, outputs, y):
        return 0 * super().forward(outputs, y)


def test_members_start_from_the_checkpoint_of_a_net_fitted_alone(tmp_path):
    saved = Checkpoint(None, dirname=str(tmp_path))
    alone = make_net(callbacks=[saved], verbose=0).fit(X, y)
    other = Checkpoint(dirname=str(tmp_path), fn_prefix="other_")
    (tmp_path / "member_0").mkdir()
    (tmp_path / "member_0" / "other_params.pt").touch()
    net = make_net(callbacks=[LoadInitState(saved), other], criterion=Flat)
    for member in plain(net).fit(X, y).estimators_:
        assert_array_equal(weights(member), weights(alone))


def test_nets_that_are_fitted_in_turn_never_load_each_others_files(tmp_path):
    saved = Checkpoint(None, dirname=str(tmp_path))
    net = make_net(callbacks=[saved, LoadInitState(saved)])
    model = DynamicSelectionClassifier([net, net], random_state=0).fit(X, y)
    assert [len(member.history) for member in model.estimators_] == [4, 4]


def test_partial_fit_goes_on_when_no_epoch_beats_the_earlier_best(tmp_path):
    net = make_net(callbacks=[Checkpoint(dirname=str(tmp_path), load_best=True)])
    model = diverse(net).partial_fit(X, y, classes=[0, 1, 2])
    noise = np.random.default_rng(0).permutation(y)
    assert_allclose(model.partial_fit(X + 1, noise).predict_proba(X).sum(axis=1), 1)
