"""What kind of member an estimator is, and what that kind can take."""

from collections.abc import Collection, Sequence
from inspect import signature
from typing import Any

from sklearn import get_config
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object

from sk_dive._data.checks import Needs
from sk_dive._data.devices import is_net
from sk_dive._data.params import check_number
from sk_dive._data.types import Estimator
from sk_dive.preprocessing import TableEncoder

THRESHOLDED = FixedThresholdClassifier, TunedThresholdClassifierCV
#: How CatBoost, LightGBM and XGBoost spell the patience. All three take the first.
PATIENCE_NAMES = (
    "early_stopping_rounds",
    "early_stopping_round",
    "early_stopping",
    "n_iter_no_change",
    "od_wait",
    "od_type",
)


def has_tags(member: Estimator) -> bool:
    """Tell whether scikit-learn can read the tags of what the user passed."""
    return hasattr(member, "__sklearn_tags__") and not isinstance(member, type)


def is_frozen(member: Estimator) -> bool:
    """Tell whether a member must never be trained or seeded."""
    return isinstance(member, FrozenEstimator)


def unfrozen(member: Estimator) -> Estimator:
    """Return the model inside a frozen member, and any other member as it is."""
    return member.estimator if is_frozen(member) else member


def unthresholded(model: Estimator) -> Estimator:
    """Return the classifier inside a decision threshold, and any other as it is."""
    if isinstance(model, THRESHOLDED):
        return getattr(model, "estimator_", model.estimator)
    return model


def holds_net(member: Estimator) -> bool:
    """Tell whether a member has a skorch net inside it, at any depth."""
    return any(map(is_net, parts_of(member)))


def is_default_net(member: Estimator) -> bool:
    """Tell whether a member is one of ``sk_dive.nets``, without importing torch."""
    return any(kind.__module__ == "sk_dive.nets" for kind in type(member).__mro__)


def takes_encoded(member: Estimator) -> bool:
    """Tell whether a member is one of ``sk_dive.presets``, which share an encoder."""
    return getattr(type(member), "_takes_encoded", False)


def has_too_many_classes(member: Estimator, n_classes: int) -> bool:
    """Tell whether one of ``sk_dive.presets`` is too slow for so many classes."""
    most = getattr(member, "max_classes", None) if takes_encoded(member) else None
    check_number("max_classes", most, 2, integer=True, also=[None])
    return most is not None and n_classes > most


def is_incremental(member: Estimator) -> bool:
    """Tell whether ``partial_fit``, again and again on subsets, trains it well."""
    if is_net(member):
        return True
    if is_frozen(member) or not hasattr(member, "partial_fit"):
        return False
    parts = parts_of(member)
    # Each call to an ensemble's partial_fit is a whole curriculum, and not a step.
    if any(hasattr(part, "replay_size") for part in parts):
        return False
    # Naive Bayes only counts: it would count a row at each visit, and forget none.
    if any(hasattr(part, "predict_joint_log_proba") for part in parts):
        return False
    return not (
        any(params_named(member, "early_stopping").values())
        or any(params_named(member, "warm_start").values())
        or "balanced" in params_named(member, "class_weight").values()
    )


def last_step(member: Estimator) -> Estimator:
    """Return the model at the end of a pipeline, and any other member as it is."""
    return last_step(member[-1]) if isinstance(member, Pipeline) else member


def transformers(member: Estimator) -> list[Estimator]:
    """Return the steps before the last, of a pipeline and of any that ends it."""
    if not isinstance(member, Pipeline):
        return []
    *first, last = (step for _, step in member.steps)
    return [s for s in first if s not in (None, "passthrough")] + transformers(last)


def wrapped(model: Estimator) -> list[Estimator]:
    """Return the unfitted models by which a meta-estimator answers."""
    params = model.get_params(deep=False)
    for name in "final_estimator", "estimator", "regressor", "estimators":
        if name in params:
            inner = params[name] if isinstance(params[name], list) else [params[name]]
            inner = [own[-1] if isinstance(own, tuple) else own for own in inner]
            return [own for own in inner if hasattr(own, "get_params")]
    return []


def is_tree(member: Estimator) -> bool:
    """Tell whether a member ends in a single decision tree."""
    return isinstance(last_step(member), DecisionTreeClassifier | DecisionTreeRegressor)


def reads_tables(member: Estimator) -> bool:
    """Tell whether a member starts with our table encoder."""
    first = member[0] if isinstance(member, Pipeline) else None
    return takes_encoded(member) or isinstance(first, TableEncoder)


def takes_gaps(member: Estimator) -> bool:
    """Tell whether X may hold NaN. A pipeline's own tags never say so."""
    return reads_tables(member) or get_tags(member).input_tags.allow_nan


def takes_eval_set(member: Estimator) -> bool:
    """Tell whether a member ends in a booster like CatBoost, LightGBM or XGBoost."""
    return "eval_set" in signature(last_step(member).fit).parameters


def takes_validation(member: Estimator) -> bool:
    """Tell whether a refitted member stops early on samples that it is given."""
    model = last_step(member)
    if takes_eval_set(model):
        stops = any(map(model.get_params().get, PATIENCE_NAMES))
    else:
        # Histogram boosting's "auto" is mostly off, and then it refuses them.
        stops = getattr(model, "early_stopping", True) not in (False, None, "auto")
        stops = stops and "X_val" in signature(model.fit).parameters
    return (
        stops
        # A subclass of Pipeline, such as one that resamples, has a fit of its own.
        and (type(member) is Pipeline or model is member)
        and not is_incremental(member)
    )


def is_fitted_by_steps(member: Estimator, params: Collection[str]) -> bool:
    """Tell whether the ensemble, and not a pipeline's own ``fit``, calls each step.

    A pipeline hands on weights and groups only if they are requested by metadata
    routing, as all other fit ``params`` are.
    """
    unrouted = (
        type(member) is Pipeline
        and (bool(params) or reads_tables(member))
        and set(params) <= {"sample_weight"}
        and not _requests_weights(member)
    )
    return unrouted or takes_validation(member) or takes_encoded(member)


def offers_std(member: Estimator) -> bool:
    """Tell whether a fitted regressor can say how uncertain it is."""
    return "return_std" in signature(last_step(unfrozen(member)).predict).parameters


def counts_rows(member: Estimator) -> bool:
    """Tell whether a row of weight 2 is less to a member than two rows are."""
    harmless = {
        "min_samples_leaf": 1,
        "min_samples_split": 2,
        "min_child_samples": 1,
        "class_weight": None,
    }
    unweighted = (not _names_weights(step) for step in transformers(member))
    return any(unweighted) or any(
        value != harmless[name] and not isinstance(value, dict)
        for key, value in member.get_params(deep=True).items()
        if (name := key.rpartition("__")[2]) in harmless
    )


def parts_of(member: Estimator) -> list[Estimator]:
    """List a member and every estimator nested in it."""
    nested = member.get_params(deep=True).values()
    return [member, *(part for part in nested if hasattr(part, "fit"))]


def params_named(member: Estimator, name: str) -> dict[str, Any]:
    """Find a parameter at any depth, as ``set_params`` would spell it."""
    params = member.get_params(deep=True)
    return {key: params[key] for key in params if key.rpartition("__")[2] == name}


def takes_weights(member: Estimator) -> bool:
    """Tell whether ``fit`` accepts ``sample_weight``."""
    if is_fitted_by_steps(member, ["sample_weight"]):
        member = last_step(member)
    return _names_weights(member) or _requests_weights(member)


def needs_of(members: Sequence[Estimator]) -> Needs:
    """Collect what the members will surely refuse, so that it is refused at once.

    Only the tags of scikit-learn's plain estimators are trusted. A pipeline that
    imputes, or another library's model, often takes more than its tags say.
    """
    numbers, finite, dense = False, False, any(map(reads_tables, members))
    for member in {type(member): member for member in members}.values():
        if is_default_net(member):
            continue
        if is_net(member):
            numbers = finite = True
        elif _is_plain(member):
            tags = get_tags(member).input_tags
            numbers = True
            finite |= not tags.allow_nan
            dense |= not tags.sparse
    return Needs(numbers, finite, dense)


def _names_weights(model: Estimator) -> bool:
    return "sample_weight" in signature(model.fit).parameters


def _requests_weights(member: Estimator) -> bool:
    return get_config()["enable_metadata_routing"] and bool(
        get_routing_for_object(member).consumes("fit", ["sample_weight"])
    )


def _is_plain(member: Estimator) -> bool:
    return (
        type(member).__module__.startswith("sklearn.")
        and not get_tags(member).no_validation
        and not hasattr(member, "categorical_features")
        and len(parts_of(member)) == 1
    )
