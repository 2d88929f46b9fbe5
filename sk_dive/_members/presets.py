"""The members that ``estimator=None`` and ``estimator="tabular"`` stand for."""

from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.pipeline import make_pipeline

from sk_dive._data.types import Estimator
from sk_dive.preprocessing import TableEncoder

#: A boosted member grows a tree for each class in every round, and at most this many.
_MOST_TREES = 3000


def default_net(*, labels: bool) -> Estimator:
    """Return the default member. This imports torch."""
    from sk_dive.nets import DefaultNetClassifier, DefaultNetRegressor

    return DefaultNetClassifier() if labels else DefaultNetRegressor()


def tabular(*, labels: bool, n_classes: int = 1) -> list[tuple[str, Estimator]]:
    """Return the named list of default nets and histogram boosting."""
    kind = HistGradientBoostingClassifier if labels else HistGradientBoostingRegressor
    trees = kind(
        learning_rate=0.07,
        max_iter=min(1000, -(-_MOST_TREES // n_classes)),
        max_leaf_nodes=12,
        max_features=0.35,
        early_stopping=True,
        n_iter_no_change=30,
    )
    encoder = TableEncoder(target_type="multiclass" if labels else "continuous")
    return [
        ("nets", default_net(labels=labels)),
        ("boosting", make_pipeline(encoder, trees)),
    ]
