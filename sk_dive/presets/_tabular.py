"""The named lists behind ``estimator="tabular"``."""

from sklearn.base import clone

from sk_dive._data.types import Estimator
from sk_dive.preprocessing import TableEncoder
from sk_dive.presets._boosting import TableBoostingClassifier, TableBoostingRegressor
from sk_dive.presets._forest import TableForestClassifier, TableForestRegressor
from sk_dive.presets._linear import TableLinearClassifier, TableLinearRegressor

#: Real tables are noisy, so their nets often stop after a half or an eighth.
_CYCLES = 4


def tabular_classifiers(
    encoder: TableEncoder | None = None,
) -> list[tuple[str, Estimator]]:
    """Return the classifiers that ``"tabular"`` stands for. This imports torch.

    Parameters
    ----------
    encoder : TableEncoder, default=None
        The settings by which they all read the table, such as its ``column_types``.

    Returns
    -------
    members : list of (str, classifier)
        "nets", "boosting", "forest" and "linear", unfitted. Each takes a raw frame.

    Examples
    --------
    >>> from sk_dive.presets import tabular_classifiers
    >>> [name for name, _ in tabular_classifiers()]
    ['nets', 'boosting', 'forest', 'linear']
    """
    from sk_dive.nets import DefaultNetClassifier

    return _named(
        encoder,
        nets=DefaultNetClassifier(lr_cycles=_CYCLES),
        boosting=TableBoostingClassifier(),
        forest=TableForestClassifier(),
        linear=TableLinearClassifier(),
    )


def tabular_regressors(
    encoder: TableEncoder | None = None,
) -> list[tuple[str, Estimator]]:
    """Return the regressors that ``"tabular"`` stands for. This imports torch.

    Parameters
    ----------
    encoder : TableEncoder, default=None
        The settings by which they all read the table, such as its ``column_types``.

    Returns
    -------
    members : list of (str, regressor)
        "nets", "boosting", "forest" and "linear", unfitted. Each takes a raw frame.
    """
    from sk_dive.nets import DefaultNetRegressor

    return _named(
        encoder,
        nets=DefaultNetRegressor(lr_cycles=_CYCLES),
        boosting=TableBoostingRegressor(),
        forest=TableForestRegressor(),
        linear=TableLinearRegressor(),
    )


def tabular(*, labels: bool) -> list[tuple[str, Estimator]]:
    """Return the list for classes or for numbers."""
    return tabular_classifiers() if labels else tabular_regressors()


def _named(
    encoder: TableEncoder | None, **members: Estimator
) -> list[tuple[str, Estimator]]:
    return [
        (name, member.set_params(encoder=clone(encoder, safe=False)))
        for name, member in members.items()
    ]
