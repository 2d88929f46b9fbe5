"""The ``estimator`` parameter: one estimator, a list, or named pairs."""

from collections.abc import Sequence
from typing import Any

from sklearn.base import is_classifier, is_regressor
from sklearn.utils import get_tags

from sk_dive._data.types import Estimator
from sk_dive._members.aims import has_threshold
from sk_dive._members.kinds import has_tags, is_net, last_step, unfrozen


def default_net(*, labels: bool) -> Estimator:
    """Return the member that ``estimator=None`` stands for. This imports torch."""
    from sk_dive.nets import DefaultNetClassifier, DefaultNetRegressor

    return DefaultNetClassifier() if labels else DefaultNetRegressor()


def kept_entries(spec: Any) -> list[Any]:
    """Return a list's entries, less the pairs that say "drop". Others have none."""
    entries = spec if isinstance(spec, list | tuple) else []
    return [entry for entry in entries if not _is_dropped(entry)]


def estimator_of(entry: Any) -> Estimator:
    """Return an entry's estimator, without any name."""
    return entry[1] if _is_pair(entry) else entry


def named_estimators(spec: Any) -> dict[str, Estimator]:
    """Return the ``(name, estimator)`` pairs of a list; anything else has none."""
    return dict(filter(_is_pair, spec)) if isinstance(spec, list | tuple) else {}


def listed_estimators(spec: Any) -> list[Estimator]:
    """Return the estimators that the user wrote down, without their names."""
    if not isinstance(spec, list | tuple):
        return [] if spec is None else [spec]
    return list(map(estimator_of, kept_entries(spec)))


def entry_name(entry: Any) -> str:
    """Return the name in a (name, model) entry, or else the class of its last step."""
    return entry[0] if _is_pair(entry) else type(last_step(unfrozen(entry))).__name__


def entry_names(entries: Sequence[Any]) -> list[str]:
    """Return each entry's name, numbered if it is shared."""
    names = list(map(entry_name, entries))
    return [
        f"{name}-{names[:place].count(name) + 1}" if names.count(name) > 1 else name
        for place, name in enumerate(names)
    ]


def templates(
    spec: Any, n_members: int, *, labels: bool, name: str = "estimator"
) -> list[Estimator]:
    """Check the parameter, and cycle it up to one unfitted template a member."""
    if spec is None:
        spec = default_net(labels=labels)
    listed = listed_estimators(spec)
    kind = "classifier" if labels else "regressor"
    if not listed:
        raise ValueError(f"{name}={spec!r} is empty; pass at least one {kind}.")
    if len(listed) > n_members:
        raise ValueError(
            f"{name} lists {len(listed)} models but n_estimators={n_members}; raise "
            f"n_estimators to {len(listed)}, or shorten the list."
        )
    for model in listed:
        if not _suits(model, labels):
            given = f"{name}={model!r}" if model is spec else f"{model!r} in {name}"
            preset = "'tabular', " if isinstance(spec, str) else ""
            raise ValueError(
                f"{given} is not valid; pass {preset}an instance of a scikit-learn "
                f"compatible {kind}, or a list of them."
            )
        if has_threshold(model):
            raise ValueError(
                f"{name}={model!r} has a decision threshold, which would be lost, "
                "since an ensemble reads only probabilities; put the threshold around "
                "the ensemble instead."
            )
        if has_tags(model) and get_tags(model).input_tags.pairwise:
            raise ValueError(
                f"{name}={model!r} takes X as a square matrix of pairs, of which a "
                "member cannot get some rows; pass features, and a kernel or metric "
                "that is not 'precomputed'."
            )
    if any(map(is_net, listed)):
        from sk_dive._members.skorch import check_net

        for net in filter(is_net, listed):
            check_net(net)
    return [listed[index % len(listed)] for index in range(n_members)]


def _is_pair(entry: Any) -> bool:
    return (
        isinstance(entry, tuple | list)
        and len(entry) == 2
        and isinstance(entry[0], str)
    )


def _is_dropped(entry: Any) -> bool:
    return _is_pair(entry) and isinstance(entry[1], str) and entry[1] == "drop"


def _suits(model: Any, labels: bool) -> bool:
    can_fit = hasattr(model, "fit") and hasattr(model, "get_params")
    if isinstance(model, type) or not can_fit:
        return False
    if has_tags(model) and (is_classifier(model) or is_regressor(model)):
        # It may have no predict until it is fitted.
        return is_classifier(model) == labels
    return hasattr(model, "predict")
