"""Find the parts of a fitted model that hold training samples."""

from typing import Any

from sklearn.impute import KNNImputer

#: The fitted attributes by which scikit-learn's models and our neighbour routers show
#: that they keep samples.
_KEPT = (
    "X_",
    "X_fit_",
    "X_train_",
    "component_indices_",
    "n_samples_fit_",
    "sample_indices_",
    "support_vectors_",
)


def sample_holders(model: Any) -> list[Any]:
    """Return the model, or else the models inside it, that are known to keep samples.

    Lists, tuples and dicts of models are searched too.
    """
    holders, seen, parts = [], set(), [model]
    for part in parts:  # The list grows as the search goes deeper.
        if id(part) in seen:
            continue
        if isinstance(part, dict | list | tuple):
            parts += part.values() if isinstance(part, dict) else part
        elif _is_model(part):
            state = getattr(part, "__dict__", {})
            if isinstance(part, KNNImputer) or state.keys() & _KEPT:
                holders.append(part)
            else:
                parts += state.values()
        seen.add(id(part))
    return holders


def _is_model(part: Any) -> bool:
    methods = "fit", "predict_proba"
    return not isinstance(part, type) and any(hasattr(part, m) for m in methods)
