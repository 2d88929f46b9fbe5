"""Where each member answers, in words."""

import warnings
from itertools import islice
from typing import Any

import numpy as np

from sk_dive._data.params import check_number
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive.inspection._rules.columns import read_features
from sk_dive.inspection._rules.search import RuleSearch
from sk_dive.inspection._unwrap import indexable, unwrap

#: A rule must be right more often than not, and "always" nearly always.
_LEAST_PRECISION, _NEARLY_ALWAYS = 0.5, 0.95
#: Shares that differ by less than this are equal.
_ROUNDING = 1e-9


def territory_rules(
    ensemble: Estimator, X: Samples, *, max_rules: int = 3, max_conditions: int = 3
) -> dict[str, list[Any]]:
    """Describe where each member answers, by short rules in the columns of X.

    A member's *territory* is the samples in whose answer it has more than an even
    share: over a tenth, if there are ten members. A member that has the same share in
    every answer has no territory, and the shares of the others are taken without it.

    The rules describe the router, which does not use them. A member gets none if no
    short rule is right more often than not, and better than luck.

    Parameters
    ----------
    ensemble : fitted ensemble, or a Pipeline that ends in one
        The ensemble to describe.
    X : array-like, sparse matrix or frame of shape (n_samples, n_features)
        The samples, as ``predict`` takes them, or a list of texts. A small territory
        needs some dozens of them to show.
    max_rules : int, default=3
        The most rules for one member.
    max_conditions : int, default=3
        The most conditions in one rule. A range such as ``30 < age <= 61`` is one.

    Returns
    -------
    table : dict of lists
        One entry a rule, ready for ``pandas.DataFrame``. A member's main rule comes
        first, and its rules may overlap.

        member
            The position in ``estimators_``.
        rule
            A text such as ``"age > 61 and ward is ICU"``, in the names and units of X.
            It is ``"always"`` if the territory holds at least 95% of the samples.
        coverage
            The share of the samples of X for which the rule holds.
        precision
            The share of those that lie in the member's territory.

    Warns
    -----
    UserWarning
        If the table is empty. It says why: the members have no territories, as under
        an average, or no short rule describes them.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.linear_model import LinearRegression
    >>> from sk_dive import DiverseEnsembleRegressor
    >>> from sk_dive.inspection import territory_rules
    >>> X = np.linspace(-3, 3, 300)[:, None]
    >>> model = DiverseEnsembleRegressor(
    ...     LinearRegression(), 2, estimators_per_sample=1, random_state=0
    ... ).fit(X, np.abs(X[:, 0]))
    >>> sorted(territory_rules(model, X)["rule"])
    ['x0 <= 0', 'x0 > 0']
    """
    check_number("max_rules", max_rules, 1, integer=True)
    check_number("max_conditions", max_conditions, 1, integer=True)
    ensemble, inputs = unwrap(ensemble, X)
    territories = _territories(ensemble, inputs)
    features = read_features(indexable(ensemble, X)) if territories else []
    rows = []
    if features:
        search = RuleSearch(features, max_conditions)
        rows = [
            (member, *rule)
            for member, territory in territories.items()
            for rule in _rules(search, territory, max_rules)
        ]
    if not rows:
        reason = _why_none(ensemble, bool(territories))
        warnings.warn(reason, UserWarning, stacklevel=2)
    keys = "member", "rule", "coverage", "precision"
    return {key: [row[place] for row in rows] for place, key in enumerate(keys)}


def _territories(ensemble: Estimator, X: Samples) -> dict[int, Array]:
    """Return the mask of the samples in each territory that has any."""
    if not hasattr(ensemble, "member_weights"):
        return {}
    members = ensemble._active
    shares = ensemble.member_weights(X)[:, members]
    routed = (np.ptp(shares, axis=0) > _ROUNDING) | ~shares.any(axis=0)
    if not routed.any():
        return {}
    members, shares = members[routed], shares[:, routed]
    above = shares > shares.mean(axis=1, keepdims=True) + _ROUNDING
    pairs = zip(members.tolist(), above.T, strict=True)
    return {member: territory for member, territory in pairs if territory.any()}


def _rules(
    search: RuleSearch, territory: Array, most: int
) -> list[tuple[str, float, float]]:
    """Return the text, the coverage and the precision of one territory's rules."""
    if territory.mean() >= _NEARLY_ALWAYS:
        return [("always", 1.0, float(territory.mean()))]
    found, left = [], np.ones(len(territory), dtype=bool)
    for rule in islice(search.rules(territory), most):
        holds = search.holds(rule)
        precision = float(territory[holds].mean())
        # A wider rule must not pass on the strength of the earlier ones inside it.
        own = min(precision, territory[holds & left].mean())
        if own > _LEAST_PRECISION and precision > territory.mean():
            found.append((search.describe(rule), float(holds.mean()), precision))
            left &= ~holds
    return found


def _why_none(ensemble: Estimator, has_territories: bool) -> str:
    name = type(ensemble.aggregator_).__name__
    if has_territories:
        return (
            f"No short rule in the columns of X tells where {name} asks each member. "
            "Pass more samples, raise max_conditions, or look at TerritoryDisplay."
        )
    if not hasattr(ensemble, "member_weights"):
        cause = f"{name} gives them no shares"
    else:
        cause = f"under {name} no share changes from one sample of X to another"
    return (
        f"The members have no territories, since {cause}. They get some from a router "
        "that chooses among them; 'auto' takes one only if it validates better, and "
        "aggregator='local_loss' always does."
    )
