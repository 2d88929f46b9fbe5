"""Members share a callback's writer, and say who they are."""

import pickle
from collections import defaultdict

import pytest
from skorch.callbacks import Callback, TensorBoard
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.utils.tensorboard import SummaryWriter

from sk_dive import DiverseEnsembleClassifier, RandInitEnsembleClassifier, classic
from sk_dive._members.skorch import separate
from tests.members.skorch import zoo
from tests.members.skorch.zoo import make_net

X, y = zoo.blobs(90)


def curves(folder):
    """Return the points of each tag, as TensorBoard reads them."""
    events = EventAccumulator(str(folder)).Reload()
    tags = events.Tags()["scalars"]
    return {tag: [(e.step, e.value) for e in events.Scalars(tag)] for tag in tags}


def test_tensorboard_gets_a_curve_for_each_member(tmp_path, monkeypatch):
    monkeypatch.setattr(separate, "MIN_SECONDS_FOR_WORKERS", 0)
    net = make_net(callbacks=[TensorBoard(SummaryWriter(tmp_path))])
    model = RandInitEnsembleClassifier(net, 2, embedding="last_layer", n_jobs=2)
    model.fit(X, y)
    logged = curves(tmp_path)
    assert {tag.split("/generalists")[0] for tag in logged} == {
        "Loss/train_loss",
        "dur",
    }
    for index, member in enumerate(model.estimators_):
        steps, losses = zip(
            *logged[f"Loss/train_loss/generalists/member_{index}"], strict=True
        )
        assert steps == (1, 2, 3, 4)
        assert losses == pytest.approx(member.history[:, "train_loss"])
    assert pickle.loads(pickle.dumps(model)).score(X, y) == model.score(X, y)


@pytest.mark.parametrize(
    "kind", [DiverseEnsembleClassifier, classic.WeightAveragingClassifier]
)
def test_no_two_runs_share_a_curve(kind, tmp_path):
    with SummaryWriter(tmp_path) as writer:
        kind(make_net(callbacks=[("log", TensorBoard(writer))]), n_estimators=3).fit(
            X, y
        )
    logged = curves(tmp_path)
    assert len(logged) >= 6
    assert all(len(dict(points)) == len(points) for points in logged.values())


class Rows:
    def __init__(self):
        self.rows = defaultdict(list)

    def add_scalar(self, tag, row):
        self.rows[tag].append(row)


class Reporter(Callback):
    def __init__(self, board):
        self.board = board

    def on_epoch_end(self, net, **kwargs):
        self.board.add_scalar("row", net.history[-1, ["member", "fold", "stage"]])


def test_history_rows_name_the_member_the_fold_and_the_stage():
    board, net = Rows(), make_net()
    net.set_params(callbacks=[Reporter(board)])
    params = {"init": "kmeans", "n_stages": 2, "cv": 2, "random_state": 0}
    DiverseEnsembleClassifier(net, 2, **params).fit(X, y)
    assert {tag: list(map(tuple, rows)) for tag, rows in board.rows.items()} == {
        f"row/specialists/{folder}member_{i}": [(i, fold, s) for s in (0, 0, 1, 1)]
        for i in (0, 1)
        for fold, folder in [(0, "fold_0/"), (1, "fold_1/"), (None, "")]
    }
