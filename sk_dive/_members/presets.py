"""The members that ``estimator=None`` and ``estimator="tabular"`` stand for."""

from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.pipeline import make_pipeline

from sk_dive._data.types import Estimator
from sk_dive.preprocessing import TableEncoder

#: Small trees suit a noisy table, and large ones a table with fine structure.
_LEAVES = 6, 8, 12, 20, 31


def default_net(*, labels: bool) -> Estimator:
    """Return the default member. This imports torch."""
    from sk_dive.nets import DefaultNetClassifier, DefaultNetRegressor

    return DefaultNetClassifier() if labels else DefaultNetRegressor()


def tabular(n_members: int, *, labels: bool) -> list[Estimator]:
    """Return default nets and histogram boosting in turn, for up to ten members."""
    net = default_net(labels=labels)
    pairs = [(net, _boosting(leaves, labels=labels)) for leaves in _LEAVES]
    return [member for pair in pairs for member in pair][:n_members]


def _boosting(leaves: int, *, labels: bool) -> Estimator:
    kind = HistGradientBoostingClassifier if labels else HistGradientBoostingRegressor
    trees = kind(
        learning_rate=0.07,
        max_iter=1000,
        max_leaf_nodes=leaves,
        max_features=0.35,
        early_stopping=True,
        n_iter_no_change=30,
    )
    encoder = TableEncoder(target_type="multiclass" if labels else "continuous")
    return make_pipeline(encoder, trees)
