"""What cannot be served rightly is refused, by an error that names the part."""

import importlib
import sys
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.ensemble import BaggingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sk_dive import DiverseEnsembleClassifier, Embedding
from sk_dive.aggregation import Average, LocalLoss
from sk_dive.classic import BoostingClassifier
from sk_dive.nets import DefaultModule
from sk_dive.preprocessing import TableEncoder
from tests.export.cases import fitted, numbers, serve, to_onnx
from tests.members.skorch.zoo import MLP, make_net
from tests.members.zoo import Unweighted, small_net

X, Y, NEW = numbers()


class Sharper(Average):
    def combine(self, outputs, weights):
        return super().combine(outputs**2, weights)


class Unexportable(MLP):
    def forward(self, X):
        return super().forward(torch.special.bessel_j0(X))


def shifted(owner, method):
    """Make a method answer a little otherwise than its export does."""
    true = getattr(owner, method)
    return mock.patch.object(owner, method, lambda *args: true(*args) * 1.01 + 0.01)


def test_free_text_is_refused_by_its_column():
    notes = [f"the patient in bed {i} slept {i % 9} hours" for i in range(len(X))]
    frame = pd.DataFrame({"age": X[:, 0], "notes": notes})
    model = fitted(small_net(), frame, Y, aggregator="average")
    with pytest.raises(ValueError, match=r"member 0 .*column 'notes' holds free text"):
        to_onnx(model, frame[:5])
    with pytest.raises(ValueError, match=r"embedding: column 'notes' holds free text"):
        to_onnx(model.with_aggregator("local_loss", frame, Y), frame[:5])


def test_a_members_own_vectorizer_is_refused_as_free_text():
    texts = [f"bed{i % 9} ward{i % 5}" for i in range(len(Y))]
    member = make_pipeline(TfidfVectorizer(), LogisticRegression())
    with pytest.raises(ValueError, match=r"\(TfidfVectorizer\): it reads free text"):
        to_onnx(fitted(member, texts, Y, aggregator="average"), texts[:5])


@pytest.mark.parametrize(
    ("member", "params", "part"),
    [
        (GaussianNB(), {"aggregator": "knora_u"}, r"the aggregator \(KNORAU\)"),
        (GaussianNB(), {"aggregator": Sharper()}, r"the aggregator \(Sharper\)"),
        (GaussianNB(), {"embedding": FunctionTransformer(np.cbrt)}, "the embedding"),
        ([GaussianNB(), Unweighted()], {}, r"member 1 \(Unweighted\)"),
        (
            make_pipeline(FunctionTransformer(np.cbrt), GaussianNB()),
            {},
            r"member 0 \(Pipeline\), step 'functiontransformer'",
        ),
        (make_net(Unexportable), {}, r"member 0 \(NeuralNetClassifier\): torch cannot"),
    ],
    ids=["aggregator", "subclass", "embedding", "member", "step", "net"],
)
def test_a_part_with_no_onnx_form_is_named(member, params, part):
    with pytest.raises(ValueError, match=f"Cannot export {part}"):
        to_onnx(fitted(member, X, Y, **params), X[:5])


def test_categorical_splits_of_histogram_boosting_are_refused():
    member = HistGradientBoostingRegressor(max_iter=2, categorical_features=[0])
    cells = np.c_[Y, X]
    with pytest.raises(ValueError, match=r"member 0 .*categorical splits"):
        to_onnx(fitted(member, cells, X[:, 0]), cells[:5])


@pytest.mark.parametrize(
    ("owner", "method", "part"),
    [
        (Embedding, "transform", "the embedding"),
        (DefaultModule, "standardise", r"member 1 \(DefaultNetClassifier\)"),
        (LogisticRegression, "predict_proba", r"member 0 \(LogisticRegression\)"),
        (LocalLoss, "select", r"the aggregator \(LocalLoss\)"),
    ],
)
def test_a_part_whose_export_answers_otherwise_is_named(owner, method, part):
    model = fitted([LogisticRegression(), small_net()], X, Y)
    with shifted(owner, method), pytest.raises(ValueError, match=f"{part}: .*answers"):
        to_onnx(model, NEW[:5])


def test_a_difference_among_equally_near_neighbours_is_a_warning():
    grid = np.arange(40.0)[:, None]
    router = LocalLoss(1, n_neighbors=1)
    model = fitted(Ridge(), grid, np.sin(grid[:, 0]), aggregator=router)
    with shifted(LocalLoss, "select"):
        with pytest.warns(UserWarning, match="equally near neighbours"):
            to_onnx(model, grid[:-1] + 0.5)
        with pytest.raises(ValueError, match="answers otherwise"):
            to_onnx(model, np.r_[grid[:-1] + 0.5, grid + 0.25])


def test_trees_on_which_skl2onnx_would_never_end_are_refused():
    gapped = np.where((Y == 0)[:, None], np.nan, X)
    model = fitted(BaggingClassifier(n_estimators=2), gapped, Y, aggregator="average")
    with (
        mock.patch("sk_dive.export._foreign.convert_sklearn", side_effect=ValueError),
        pytest.raises(ValueError, match=r"\(BaggingClassifier\): .*fitted on gaps"),
    ):
        to_onnx(model, X[:5])


@pytest.mark.parametrize("member", [LogisticRegression(), make_net()], ids=type)
def test_a_gap_that_the_export_cannot_read_fails_the_run(member):
    exported = to_onnx(fitted(member, X, Y, n_estimators=2), X[:5])
    with pytest.raises(Exception, match=r"member \d .*takes no gaps"):
        serve(exported, np.array([[0, np.nan, 0, 0]]))


def test_an_infinity_that_leaves_no_answer_fails_the_run():
    exported = to_onnx(fitted(LogisticRegression(), X, Y), X[:5])
    with pytest.raises(Exception, match="has no answer"):
        serve(exported, np.array([[np.inf, -np.inf, 0, 0]]))


def test_only_fitted_ensembles_are_taken():
    with pytest.raises(NotFittedError):
        to_onnx(DiverseEnsembleClassifier(), X)
    for model in GaussianNB(), BoostingClassifier(), make_pipeline(TableEncoder()):
        with pytest.raises(TypeError, match=r"Cannot export \w+; pass a fitted"):
            to_onnx(model, X)


def test_samples_unlike_those_of_the_fit_get_the_models_own_error():
    model = fitted(GaussianNB(), X, Y)
    with pytest.raises(ValueError, match="X has 3 features"):
        to_onnx(model, X[:5, :3])
    with pytest.raises(ValueError, match="X has 0 samples"):
        to_onnx(model, X[:0])


def test_columns_of_one_name_are_refused():
    frame = pd.DataFrame(X, columns=list("abca"))
    with pytest.raises(ValueError, match="give them distinct names"):
        to_onnx(fitted(small_net(), frame, Y), frame[:5])


def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "skl2onnx", None)
    monkeypatch.delitem(sys.modules, "sk_dive.export")
    with pytest.raises(ImportError, match="'onnx' extra, and skl2onnx is missing"):
        importlib.import_module("sk_dive.export")
