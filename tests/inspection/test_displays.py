import importlib
import sys
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import sk_dive
from sk_dive import (
    BaggingEnsembleClassifier,
    DiverseEnsembleClassifier,
    DiverseEnsembleRegressor,
    DynamicSelectionClassifier,
)
from sk_dive.aggregation import LocalLoss
from sk_dive.inspection import (
    CurriculumDisplay,
    DendrogramDisplay,
    ExpertiseDisplay,
    TerritoryDisplay,
    prune,
)
from tests.inspection.cases import (
    Table,
    ensembles,
    kind,
    labels,
    line,
    moons,
    pool,
    slopes,
)

TABLES, TRUTH = [[0.1, 0.2, 0.9, 0.3], [0.4, 0.8, 0.3, 0.8]], labels("ccdd")


@pytest.fixture
def ax():
    return Figure().subplots()


def texts(artists):
    return [artist.get_text() for artist in artists]


def test_expertise_shows_accuracy_by_member_and_class(ax):
    display = ExpertiseDisplay.from_estimator(
        pool(TABLES, TRUTH), line(4), TRUTH, ax=ax
    )
    np.testing.assert_equal(display.im_.get_array().data, [[1, 0.5], [0.5, 0.5]])
    assert texts(ax.get_xticklabels()) == ["cat", "dog"]
    assert texts(ax.texts) == ["1.00", "0.50", "0.50", "0.50"]


def test_the_dendrogram_joins_members_at_their_mean_distance(ax):
    answers = {"a": [0, 0, 0, 0], "b": [1, 1, 1, 1], "c": [0, 0, 0, 1]}
    models = [(name, Table(dog).fit()) for name, dog in answers.items()]
    display = DendrogramDisplay.from_estimator(models, line(4), ax=ax)
    assert display.linkage_[:, :3].tolist() == [[0, 2, 0.25], [1, 3, (1 + 0.75) / 2]]
    assert texts(ax.get_yticklabels()) == ["1 b", "0 a", "2 c"]
    with pytest.raises(ValueError, match="there is 1"):
        DendrogramDisplay.from_estimator(models[:1], line(4), ax=ax)


def test_the_dendrogram_gives_no_model_the_name_of_a_dropped_one(ax):
    a, b = Table([0, 0, 0, 0]).fit(), Table([1, 1, 1, 1]).fit()
    models = [("gone", "drop"), ("a", a), ("b", b)]
    display = DendrogramDisplay.from_estimator(models, line(4), ax=ax)
    assert display.members == ["0 a", "1 b"]


def test_the_curriculum_shows_the_limits_that_were_asked_for(ax):
    model = DiverseEnsembleClassifier(
        GaussianNB(),
        4,
        n_stages=3,
        cycles_per_stage=1,
        estimators_per_sample=(3, 1),
        capacity=(1, 2),
        random_state=0,
    )
    display = CurriculumDisplay.from_estimator(model.fit(*moons()), ax=ax)
    k, p = (panel.lines[0].get_xydata().T.tolist() for panel in display.axes_[:2])
    assert k == [[0, 1, 2], [3, 2, 1]]
    assert p == [[0, 1, 2], [30, 45, 60]]


def test_cycles_share_their_stage_and_a_rejected_proposal_is_marked(ax):
    history = dict.fromkeys(["k", "p", "intra", "inter", "assigned_loss"], (4, 3, 2))
    history |= {"stage": [0, 0, 1], "accepted": [True, False, True]}
    losses, crosses = CurriculumDisplay(history).plot(ax).axes_[3].lines
    assert losses.get_xdata().tolist() == [0, 0.5, 1]
    assert crosses.get_xydata().tolist() == [[0.5, 3]]


@pytest.mark.parametrize("frame", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_territories_in_a_plane_are_shaded_where_members_are_asked(ax, frame):
    # Each member is always right on one side, and always wrong on the other.
    X = np.column_stack([np.arange(4.0), [0, 0.1, 0, 0.1]])
    model = pool([[0, 0, 0, 0], [1, 1, 1, 1]], TRUTH, LocalLoss(1, n_neighbors=1))
    model.fit(frame(X), TRUTH)
    display = TerritoryDisplay.from_estimator(
        model, frame(X), members=[1], grid_resolution=4, ax=ax
    )
    [panel] = display.axes_
    assert panel.get_title() == "Member 1\nTable"
    assert panel.collections[0].get_array().tolist() == [[0, 0, 1, 1]] * 4


@pytest.mark.parametrize("aggregator", ["local_loss", "confidence"])
def test_other_samples_are_projected_and_shaded_by_their_share(ax, aggregator):
    X, y = moons(60)
    X = sparse.csr_array(np.hstack([X, X**2]))
    tree = DecisionTreeClassifier(max_depth=2)
    model = BaggingEnsembleClassifier(tree, 4, aggregator=aggregator, random_state=0)
    display = TerritoryDisplay.from_estimator(model.fit(X, y), X, ax=ax)
    assert display.points.shape == (60, 2)
    assert len(np.unique(display.points, axis=0)) == 60
    for panel, shares in zip(display.axes_, model.member_weights(X).T, strict=True):
        assert panel.collections[1].get_array().tolist() == sorted(shares[shares > 0])


@pytest.mark.parametrize("model", ensembles(), ids=kind)
def test_every_ensemble_can_be_drawn(model):
    X, y = moons(60)
    model.fit(X, y)
    axes = Figure().subplots(2, 3).ravel()
    ExpertiseDisplay.from_estimator(model, X, y, ax=axes[0], cmap="gray")
    DendrogramDisplay.from_estimator(model, X, ax=axes[1])
    TerritoryDisplay.from_estimator(model, X, grid_resolution=5, ax=axes[2:])
    assert all(ax.has_data() for ax in axes)


def test_a_display_makes_its_own_figure_and_renders(tmp_path):
    pyplot.switch_backend("agg")
    display = TerritoryDisplay.from_estimator(pool(TABLES, TRUTH), line(4))
    display.figure_.savefig(tmp_path / "map.png", dpi=30)
    pyplot.close(display.figure_)
    assert pyplot.imread(tmp_path / "map.png").std() > 0


def test_what_cannot_be_drawn_is_named(ax):
    model, X = pool(TABLES, TRUTH), line(4)
    with pytest.raises(TypeError, match="follows no curriculum"):
        CurriculumDisplay.from_estimator(model, ax=ax)
    with pytest.raises(ValueError, match="Stacking gives members no shares"):
        TerritoryDisplay.from_estimator(pool(TABLES, TRUTH, "stacking"), X, ax=ax)
    with pytest.raises(ValueError, match="members=2"):
        TerritoryDisplay.from_estimator(model, X, members=[2], ax=ax)
    with pytest.raises(ValueError, match="1 axes, but the plot has 2 panels"):
        TerritoryDisplay.from_estimator(model, X, ax=[ax])


def test_only_drawing_needs_matplotlib(monkeypatch):
    monkeypatch.setattr(sk_dive, "inspection", None)
    for name in list(sys.modules):
        if name.startswith("sk_dive.inspection"):
            monkeypatch.delitem(sys.modules, name)
        elif name.partition(".")[0] == "matplotlib":
            monkeypatch.setitem(sys.modules, name, None)
    fresh = importlib.import_module("sk_dive.inspection")
    display = fresh.ExpertiseDisplay([[1.0]], members=["0"], classes=["cat"])
    with pytest.raises(ImportError, match=r"'plot' extra.*pip install matplotlib"):
        display.plot()


@pytest.mark.filterwarnings("error")
def test_identical_members_make_a_flat_dendrogram_without_a_warning(ax):
    DendrogramDisplay(np.zeros((2, 2)), members=["0", "1"]).plot(ax)
    assert ax.has_data()


def scores_of(model):
    """Return the display, the scores by their label, and the label of the star."""
    display = CurriculumDisplay.from_estimator(model, ax=Figure().subplots())
    display.figure_.draw_without_rendering()
    points, star = display.score_ax_.lines
    names = texts(display.score_ax_.get_yticklabels())
    scores = dict(zip(names, points.get_xdata(), strict=True))
    return display, scores, names[star.get_ydata()[0]]


@pytest.mark.parametrize(
    ("scoring", "label"), [(None, "Minus the loss"), ("roc_auc", "roc_auc")]
)
def test_the_curriculum_shows_the_score_that_chose(scoring, label):
    model = DiverseEnsembleClassifier(GaussianNB(), 4, scoring=scoring, random_state=0)
    display, scores, kept = scores_of(model.fit(*moons()))
    table = pd.DataFrame(model.selection_).set_index("candidate")
    assert scores == table.score.to_dict()
    assert table.chosen[kept]
    assert display.score_ax_.get_xlabel().startswith(label)


def test_entries_are_shown_with_their_weight_or_why_they_have_no_score():
    tree = DecisionTreeClassifier(max_depth=3)
    members = [
        ("a, $b$", GaussianNB()),
        ("tree", tree),
        ("bad", GaussianNB(priors=[1])),
    ]
    with pytest.warns(UserWarning, match="left out"):
        model = DiverseEnsembleClassifier(members, random_state=0).fit(*moons())
    model.selection_["weight"][:2] = 0.25, 0.75
    display, scores, _ = scores_of(model)
    names = ["a, $b$ (25% of the blend)", "tree (75% of the blend)", "bad", "blend"]
    assert list(scores)[:4] == names
    [note] = display.score_ax_.texts
    assert (note.get_position()[1], "failed" in note.get_text()) == (2, True)


def test_the_curriculum_shows_where_early_stopping_ended_and_what_it_restored():
    model = DiverseEnsembleClassifier(GaussianNB(), 4, n_stages=9, init="kmeans")
    model.set_params(early_stopping=True, n_iter_no_change=2, random_state=0)
    model.fit(*moons())
    for shown in model, prune(model, *moons()):
        _, scores, kept = scores_of(shown)
        assert f"stage {model.best_stage_}" in kept
        assert scores[kept] == max(scores.values())
        assert len(scores) == model.best_stage_ + 3


def test_stages_that_were_scored_are_shown_though_the_fit_had_to_run_to_its_end():
    model = DiverseEnsembleClassifier(
        GaussianNB(), 4, init="kmeans", validation_fraction=0.3, random_state=0
    ).fit(*moons())
    _, scores, kept = scores_of(model)
    assert list(scores.values()) == model.history_["validation_score"]
    assert kept == "stage 3"


def test_generalists_have_no_curriculum_panels_and_no_territories(ax):
    X, _ = moons()
    y = X[:, 0] + np.random.default_rng(0).normal(size=len(X))
    model = DiverseEnsembleRegressor(LinearRegression(), 4, random_state=0).fit(X, y)
    display, _, kept = scores_of(model)
    assert kept.startswith("generalists")
    assert display.figure_.axes == [display.score_ax_]

    [bars] = TerritoryDisplay.from_estimator(model, X, grid_resolution=3, ax=ax).axes_
    assert bars.get_title().startswith("No territory")
    assert texts(bars.texts) == ["LinearRegression: 100%"]
    axes = Figure().subplots(4)
    TerritoryDisplay.from_estimator(model, X, grid_resolution=3, ax=axes)
    assert texts(axes[3].texts) == ["No territory:\n25% of every answer"]


def test_diversity_weights_of_zero_get_no_panel(ax):
    history = dict.fromkeys(["k", "p", "assigned_loss", "accepted"], (True, True))
    history |= {"stage": [0, 1], "intra": [0, 0], "inter": [0, 0]}
    assert len(CurriculumDisplay(history).plot(ax).figure_.axes) == 3
    axes = Figure().subplots(4)
    CurriculumDisplay(history).plot(axes)
    assert [own.axison for own in axes] == [True, True, False, True]


def test_routed_members_get_maps_by_family_whose_titles_do_not_overlap():
    pyplot.switch_backend("agg")
    boosting = HistGradientBoostingClassifier(max_iter=2)
    linear = make_pipeline(StandardScaler(), LogisticRegression())
    members = [boosting, ("a rather long name of some trees", boosting), linear]
    router = LocalLoss(fixed_shares=(0, 0, 0, 0.4))
    model = DynamicSelectionClassifier(
        [*members, GaussianNB()], aggregator=router, cv=2, random_state=0
    ).fit(*moons())
    display = TerritoryDisplay.from_estimator(model, moons()[0], grid_resolution=5)
    display.figure_.draw_without_rendering()
    boxes = [panel.title.get_window_extent() for panel in display.axes_]
    pyplot.close(display.figure_)
    assert display.axes_[2].get_title() == "Member 2\nLogisticRegression"
    assert texts(display.axes_[3].texts) == ["GaussianNB: 40%"]
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))


def test_a_fit_without_validation_has_no_panel_for_it(ax):
    model = ensembles()[0].fit(*moons(30))
    CurriculumDisplay.from_estimator(model, ax=ax)
    assert (ax.axison, texts(ax.texts)) == (False, ["No validation scores"])
    model.set_params(init="kmeans").fit(*moons(30))
    assert CurriculumDisplay.from_estimator(model, ax=ax).score_ax_ is None


def test_a_regressors_expertise_is_shown_by_ranges_of_the_target(ax):
    X, y = line(10), np.arange(10.0)
    display = ExpertiseDisplay.from_estimator(slopes([1, 2], y), X, y, ax=ax)
    errors = (y**2).reshape(5, 2).mean(axis=1)
    expected = [np.ones(5), 1 - errors / y.var()]
    np.testing.assert_allclose(display.accuracy, expected, rtol=1e-5)
    assert texts(ax.get_xticklabels())[-1] == "8\nto 9"


def test_ranges_of_a_target_far_from_zero_can_be_told_apart(ax):
    y = 1_000_000 + np.arange(10.0)
    ExpertiseDisplay.from_estimator(slopes([1, 2], y), line(10), y, ax=ax)
    assert texts(ax.get_xticklabels())[1] == "1000002\nto 1000003"


def draw_all(model, X, y):
    """Render the four plots, and return their figure and the territories."""
    figure = Figure()
    axes = figure.subplots(1, 4)
    ExpertiseDisplay.from_estimator(model, X, y, ax=axes[0])
    DendrogramDisplay.from_estimator(model, X, ax=axes[1])
    CurriculumDisplay.from_estimator(model, ax=axes[2])
    maps = TerritoryDisplay.from_estimator(model, X, grid_resolution=3, ax=axes[3])
    figure.draw_without_rendering()
    return figure, maps


def test_names_and_labels_with_dollar_signs_are_drawn_as_they_are():
    X, y = moons(40)
    X = pd.DataFrame(X, columns=["$_$ a", "$^$ b"])
    y = np.where(y == "cat", "$$", "$5_$9")
    members = [("$$ tree", DecisionTreeClassifier()), ("$x$", GaussianNB())]
    model = DiverseEnsembleClassifier(
        members, 2, n_stages=1, init="kmeans", random_state=0
    )
    figure, _ = draw_all(model.fit(X, y), X, y)
    own = [text for text in figure.findobj(Text) if "$" in text.get_text()]
    assert {"$$", "$_$ a", "$^$ b", "1 $x$", "Member 1\n$x$"} <= set(texts(own))
    assert not any(text.get_parse_math() for text in own)


def test_a_pipeline_of_a_regressor_is_drawn_in_the_users_own_units():
    X, _ = moons(60)
    X, y = X * 1000, np.abs(X[:, 0])
    ensemble = DiverseEnsembleRegressor(
        LinearRegression(), 2, n_stages=1, init="kmeans", random_state=0
    ).set_params(estimators_per_sample=1, aggregator=LocalLoss(1))
    model = make_pipeline(StandardScaler(), ensemble).fit(X, y)
    _, maps = draw_all(model, X, y)
    corners = np.array([X.min(axis=0), X.max(axis=0)])
    np.testing.assert_allclose(np.transpose(maps.grid)[[0, -1]], corners)
    expected = ensemble.member_weights(model[0].transform(corners))
    np.testing.assert_allclose(maps.weights[[0, -1], [0, -1]], expected)
