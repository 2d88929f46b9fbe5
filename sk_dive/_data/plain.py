"""Private objects as dicts, so that no saved model names their classes."""

import dataclasses
from pkgutil import resolve_name
from typing import Any

#: The private classes that fitted state may hold, by the name that they are saved
#: under. A class may move, but that name never changes.
PRIVATE_CLASSES = {
    "array_features": "sk_dive._geometry.encoding.ArrayFeatures",
    "categories": "sk_dive._data.old_encoder.Categories",
    "classification": "sk_dive._data.task.Classification",
    "encoder": "sk_dive._data.old_encoder.Encoder",
    "last_layer": "sk_dive._members.skorch.last_layer.LastLayer",
    "loss": "sk_dive._data.loss.Loss",
    "needs": "sk_dive._data.checks.Needs",
    "neighbor_index": "sk_dive._geometry.neighbors.NeighborIndex",
    "network": "sk_dive.aggregation._network.Network",
    "reducer": "sk_dive._geometry.reducer.Reducer",
    "regression": "sk_dive._data.task.Regression",
    "replay": "sk_dive._ensemble.replay.Replay",
    "spread": "sk_dive._data.spread.Spread",
    "texts": "sk_dive._data.old_encoder.Texts",
    "table_cycles": "sk_dive.preprocessing._parts.Cycles",
    "table_features": "sk_dive._geometry.encoding.TableFeatures",
    "table_indicators": "sk_dive.preprocessing._parts.Indicators",
    "table_means": "sk_dive.preprocessing._means.TargetMeans",
    "table_numbers": "sk_dive.preprocessing._parts.Numbers",
    "table_reading": "sk_dive.preprocessing._reading.Reading",
    "table_targets": "sk_dive.preprocessing._means.Targets",
    "table_topics": "sk_dive.preprocessing._parts.Topics",
    "table_vectors": "sk_dive.preprocessing._parts.Vectors",
    "training_set": "sk_dive._data.training_set.TrainingSet",
}
#: The key under which such a dict holds that name.
CLASS_KEY = "_sk_dive_class"

_SAVED_NAMES = {path: name for name, path in PRIVATE_CLASSES.items()}


def to_plain(state: dict[Any, Any]) -> dict[Any, Any]:
    """Return the state with a dict in place of each private object.

    Such an object is an attribute, or a value of a dict that is one. Other containers
    are left alone, since a user's may be huge, shared or circular.
    """
    plain = dict(state)
    for key, value in state.items():
        if name := _saved_name(value):
            plain[key] = {CLASS_KEY: name, **to_plain(value.__getstate__())}
        elif type(value) is dict and any(map(_saved_name, value.values())):
            plain[key] = to_plain(value)
    return plain


def from_plain(plain: dict[Any, Any]) -> dict[Any, Any]:
    """Return the state with its private objects built again."""
    state = dict(plain)
    for key, value in plain.items():
        if _is_saved_object(value):
            state[key] = _build(from_plain(value))
        elif type(value) is dict and any(map(_is_saved_object, value.values())):
            state[key] = from_plain(value)
    return state


def _saved_name(value: Any) -> str | None:
    return _SAVED_NAMES.get(f"{type(value).__module__}.{type(value).__qualname__}")


def _is_saved_object(value: Any) -> bool:
    return type(value) is dict and CLASS_KEY in value


def _build(fields: dict[str, Any]) -> Any:
    kind: type = resolve_name(PRIVATE_CLASSES[fields.pop(CLASS_KEY)])
    if dataclasses.is_dataclass(kind):  # Fields added since take their defaults.
        return kind(**fields)
    built: Any = object.__new__(kind)
    for name, value in fields.items():
        setattr(built, name, value)
    return built
