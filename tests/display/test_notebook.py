import pickle
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.datasets import make_moons
from sklearn.decomposition import KernelPCA
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, SGDClassifier
from sklearn.metrics import make_scorer
from sklearn.model_selection import TimeSeriesSplit, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from sk_dive import (
    BaggingEnsembleClassifier,
    DiverseEnsembleClassifier,
    DiverseEnsembleRegressor,
    DynamicSelectionClassifier,
    DynamicSelectionRegressor,
    RandInitEnsembleClassifier,
)
from sk_dive._data.holders import sample_holders
from sk_dive.inspection import prune
from sk_dive.preprocessing import TableEncoder
from tests.saved.test_fixtures import load, pickles

X, y = make_moons((150, 50), noise=0.3, random_state=0)
TREE = DecisionTreeClassifier(max_depth=3, max_features=1)
LISTED = [("bayes", GaussianNB()), ("tree", TREE)]


class Page(HTMLParser):
    """A model's HTML: the ``tags`` of all of it, and the summary's ``rows``."""

    def __init__(self, model):
        super().__init__()
        self.tags, self.rows, self._inside, self._cell = set(), [], False, False
        self.feed(model._repr_mimebundle_()["text/html"])

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "div":
            self._inside = attrs == [("class", "sk-dive")]
        if self._inside and tag == "tr":
            self.rows.append([])
        if self._inside and tag in ("td", "th"):
            self.rows[-1].append("")
            self._cell = True

    def handle_endtag(self, tag):
        self._cell &= tag not in ("td", "th")

    def handle_data(self, data):
        if self._cell:
            self.rows[-1][-1] += data


def shown(model):
    """Return the summary's rows, by their first cell."""
    return {row[0]: " | ".join(row[1:]) for row in Page(model).rows}


@pytest.mark.parametrize(
    "model",
    [
        DiverseEnsembleClassifier(LISTED),
        BaggingEnsembleClassifier(LISTED, aggregator="auto"),
        RandInitEnsembleClassifier(TREE, 2, aggregator="auto"),
        DynamicSelectionClassifier(LISTED),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_classifier_shows_each_candidate_and_the_commonest_class(model):
    rows = shown(model.set_params(random_state=0).fit(X, y))
    table = pd.DataFrame(model.selection_)
    assert f"“{table.candidate[table.chosen].item()}”." in rows["Chosen"]
    expected = f"{model.validation_score_:.4f} (accuracy), against 0.7500"
    assert rows["Validation"].startswith(expected)
    for row in table.itertuples():
        loss, accuracy, weight, *_ = rows[row.candidate].split(" | ")
        assert float(loss) == pytest.approx(-row.score, abs=1e-3)
        assert float(accuracy) == pytest.approx(row.validation_score, abs=1e-3)
        assert float(weight[:-1] or 0) == pytest.approx(100 * row.weight, abs=0.5)


@pytest.mark.parametrize(
    ("loss", "strategy"), [("squared_error", "mean"), ("absolute_error", "median")]
)
def test_the_constant_guess_knows_only_each_folds_training_samples(loss, strategy):
    rising, cv = np.arange(200.0) ** 2 / 100, TimeSeriesSplit(2, test_size=40, gap=1)
    scoring = "neg_mean_absolute_error"
    model = DiverseEnsembleRegressor(LinearRegression(), 2, cv=cv, scoring=scoring)
    dummy = DummyRegressor(strategy=strategy)
    guess = cross_val_score(dummy, X, rising, cv=cv, scoring=scoring).mean()
    text = shown(model.set_params(loss=loss, random_state=0).fit(X, rising))[
        "Validation"
    ]
    assert f"({scoring}), against {guess:.1f}" in text


def test_a_model_that_learned_nothing_says_so():
    model = DynamicSelectionClassifier([DummyClassifier()], random_state=0).fit(X, y)
    assert "no better than the guess" in shown(model)["Validation"]


def test_a_scorer_that_fails_on_a_constant_leaves_the_guess_out():
    scoring = make_scorer(lambda _, answer: 1 / float(np.ptp(answer[:9])))
    model = DynamicSelectionRegressor([LinearRegression()], scoring=scoring)
    assert "constant" not in shown(model.fit(X, X[:, 0]))["Validation"]


@pytest.mark.parametrize(
    ("scores", "why"),
    [
        ([-0.2, -0.3], "It has the lowest loss of 2 candidates"),
        ([-0.3, -0.2], "“b” has the lowest loss, but its lead was too small"),
        ([-0.3, np.nan], "No other candidate was scored"),
    ],
)
def test_the_reason_follows_the_scores(scores, why):
    model = DynamicSelectionClassifier([GaussianNB()], random_state=0).fit(X, y)
    model.selection_ |= {"candidate": ["a", "b"], "chosen": [True, False]}
    model.selection_["score"] = scores
    assert why in shown(model)["Chosen"]


def test_an_entry_that_failed_shows_its_error():
    members = [*LISTED, ("broken", GaussianNB(priors=[1]))]
    with pytest.warns(UserWarning, match="left out"):
        model = DiverseEnsembleClassifier(members, random_state=0).fit(X, y)
    cells = list(shown(model))
    assert "Number of priors" in cells[cells.index("broken") + 1]


def test_a_pruned_model_shows_no_stale_score():
    model = DynamicSelectionClassifier(LISTED, random_state=0).fit(X, y)
    rows = shown(prune(model, X + 0.1, y, n_estimators=1))
    assert list(rows) == ["Model", "Validation", "Samples"]
    assert rows["Model"].startswith("1 member,")
    assert "no validation score" in rows["Validation"]


def test_columns_are_listed_by_type_or_by_why_they_were_dropped():
    table = pd.DataFrame(
        {
            "fee": [f"${abs(value):.2f}" for value in X[:, 0]],
            "size": X[:, 1],
            "ward": np.where(y, "north", "south"),
            "seen": pd.date_range("2024", periods=200),
            "key": [f"k{i}x" for i in range(200)],
            "blank": None,
            "gaps": np.nan,
            "one": 1,
            "word": "same",
            "secret": y,
        }
    )
    member = make_pipeline(TableEncoder(column_types={"secret": "drop"}), TREE)
    model = BaggingEnsembleClassifier(member, 2, random_state=0).fit(table, y)
    rows = shown(pickle.loads(pickle.dumps(model)))
    assert list(rows.items())[-7:] == [
        ("category", "ward"),
        ("number", "fee, size"),
        ("time", "seen"),
        ("dropped, as column_types says", "secret"),
        ("dropped, since it is constant", "one, word"),
        ("dropped, since it is empty", "blank, gaps"),
        ("dropped, since too few values repeat", "key"),
    ]


def test_the_tabular_preset_shows_its_families_and_columns():
    table = pd.DataFrame({"size": X[:, 0], "key": [f"k{i}x" for i in range(200)]})
    model = DiverseEnsembleClassifier("tabular", 4, aggregator="average", n_stages=1)
    rows = shown(model.set_params(steps_per_cycle=1, random_state=0).fit(table, y))
    assert "nets (1)" in rows["Model"]
    assert "linear (1)" in rows["Model"]
    assert (rows["number"], rows["dropped, since too few values repeat"]) == (
        "size",
        "key",
    )


def test_members_that_see_some_columns_name_them_by_their_place_in_x():
    wide = np.column_stack([X, X, X, np.ones(200)])
    member = make_pipeline(TableEncoder(), TREE)
    model = BaggingEnsembleClassifier(member, 6, max_features=4, random_state=0)
    assert shown(model.fit(wide, y))["dropped, since it is constant"] == "x6"


def test_members_that_disagree_about_a_column_are_both_shown():
    encoders = TableEncoder(), TableEncoder(column_types={1: "drop"})
    members = [
        FrozenEstimator(make_pipeline(e, GaussianNB()).fit(X, y)) for e in encoders
    ]
    rows = shown(DynamicSelectionClassifier(members, aggregator="vote").fit(X, y))
    assert rows["number, or dropped, as column_types says"] == "x1"


def test_the_columns_of_a_wide_table_are_counted():
    member = make_pipeline(TableEncoder(), TREE)
    model = BaggingEnsembleClassifier(member, 1).fit(np.tile(X, 25), y)
    assert shown(model)["number"].endswith("x39 and 10 more")


def test_the_users_names_stay_text():
    name, column = "<blink>$a$ & b", "</td><marquee>"
    members = [(name, make_pipeline(TableEncoder(), TREE)), ("other", GaussianNB())]
    model = DynamicSelectionClassifier(members, random_state=0)
    model.fit(pd.DataFrame(X, columns=[column, "z"]), np.where(y, "<blink>", "no"))
    assert name in shown(model)
    assert shown(model)["number"] == f"{column}, z"
    assert not Page(model).tags & {"blink", "marquee"}
    assert "$a$" not in model._repr_html_().partition("</div>")[0]


@pytest.mark.parametrize(
    ("params", "place"),
    [
        ({}, "No part"),
        ({"aggregator": "gate"}, "No part"),
        ({"aggregator": "knora_u"}, "in the aggregator (KNORAU)."),
        ({"aggregator": "gate", "embedding": KernelPCA(2)}, "embedding (KernelPCA)."),
        (
            {"estimator": make_pipeline(KNeighborsClassifier())},
            "in the members (KNeighborsClassifier).",
        ),
    ],
)
def test_the_parts_that_hold_samples_are_named(params, place):
    model = BaggingEnsembleClassifier(TREE, 2, random_state=0).set_params(**params)
    assert place in shown(model.fit(X, y))["Samples"]


def test_the_samples_that_partial_fit_remembers_are_counted():
    model = BaggingEnsembleClassifier(SGDClassifier(), 2, replay_size=70)
    assert "(70 samples)" in shown(model.partial_fit(X, y, classes=[0, 1]))["Samples"]


def test_a_model_that_refers_to_itself_is_searched_once():
    model = GaussianNB()
    model.parts = [model, neighbors := KNeighborsClassifier().fit(X, y)]
    assert sample_holders(model) == [neighbors]


def test_the_summary_needs_a_fit_and_follows_scikit_learns_setting():
    model = BaggingEnsembleClassifier(TREE, 2)
    assert not Page(model).rows
    assert Page(model.fit(X, y)).rows
    with config_context(display="text"):
        assert model._repr_mimebundle_() == {"text/plain": repr(model)}
        assert not hasattr(model, "_repr_html_")


@pytest.mark.parametrize("number", [1, 2])
def test_models_of_earlier_formats_show_themselves(number):
    models = {n: load(number, "fitted", n)[0] for n in pickles(number)["fitted"]}
    for name, model in models.items():
        if hasattr(model, "selection_"):
            rows = shown(model)
            assert type(model.aggregator_).__name__ in rows["Model"], name
            assert set(model.selection_["candidate"]) <= set(rows), name
            assert "nan" not in " ".join(rows.values()).split(), name


def test_the_diagram_lists_no_parameter_of_a_member_as_one_of_the_ensemble():
    model = DiverseEnsembleClassifier(LISTED)
    assert "tree__max_leaf_nodes" not in model._repr_html_()
    assert "max_features=1" in model._repr_html_()
    assert "tree__max_leaf_nodes" in model.get_params()
