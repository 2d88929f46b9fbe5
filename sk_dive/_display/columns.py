"""What the members took each column of a table for."""

from collections import defaultdict

from sklearn.pipeline import Pipeline

from sk_dive._data.types import Estimator
from sk_dive._members.kinds import unfrozen
from sk_dive.preprocessing import TableEncoder


def column_uses(ensemble: Estimator) -> dict[str, list[str]]:
    """Return the columns' names by what they were taken for, the dropped ones last.

    Members may disagree, since each reads its own samples. A column then has all their
    readings. The result is empty if no member reads X through a ``TableEncoder``.
    """
    features = getattr(ensemble, "estimators_features_", None)
    uses, names = defaultdict(set), {}
    for index in ensemble._active:
        if (encoder := _encoder_of(ensemble.estimators_[index])) is None:
            continue
        for own, (name, use) in enumerate(encoder._uses().items()):
            column = own if features is None else int(features[index][own])
            uses[column].add(use)
            names[column] = f"x{column}" if name == own else str(name)
    columns = defaultdict(list)
    for column in sorted(uses):
        columns[", or ".join(sorted(uses[column], key=_order))].append(names[column])
    return {use: columns[use] for use in sorted(columns, key=_order)}


def _order(use: str) -> tuple[bool, str]:
    return use.startswith("dropped"), use


def _encoder_of(member: Estimator) -> TableEncoder | None:
    """Return the fitted encoder that gets X as the member gets it, if there is one."""
    member = unfrozen(member)
    if isinstance(member, Pipeline):
        return _encoder_of(member[0])
    encoder = getattr(member, "encoder_", member)
    return encoder if isinstance(encoder, TableEncoder) else None
