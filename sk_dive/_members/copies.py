"""Unfitted copies of a member, each with seeds of its own."""

import copy
import re
from contextlib import suppress
from inspect import signature
from typing import Any

from sklearn.base import clone

from sk_dive._data.params import derive_seed
from sk_dive._data.shared_parts import net_writers
from sk_dive._data.types import Estimator
from sk_dive._members.kinds import is_frozen, is_net

_SEED = re.compile(r"random_state|(.+_)?seed|rng")


def fresh_copy(value: Any) -> Any:
    """Do what ``clone`` does, also for a model that copies its parameters.

    A net keeps the very writers that its callbacks log to.
    """
    if type(value) is dict:
        return {key: fresh_copy(part) for key, part in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(fresh_copy, value))
    if is_net(value) and (writers := net_writers(value)):
        return type(value)(**copy.deepcopy(value.get_params(deep=False), writers))
    with suppress(RuntimeError):
        return clone(value, safe=False)
    params = value.get_params(deep=False)
    rebuilt = type(value)(**fresh_copy(params))
    # A constructor that alters a value would have done so twice.
    same = repr(rebuilt.get_params(deep=False)) == repr(params)
    return rebuilt if same else copy.deepcopy(value)


def seeded(template: Estimator, seed: int, *, keep_given: bool = False) -> Estimator:
    """Copy an estimator, and give each seed in it, at any depth, a value of its own."""
    member = fresh_copy(template)
    seeds = {
        name: derive_seed(seed, place)
        for place, (name, given) in enumerate(sorted(_seeds(member).items()))
        if given is None or not keep_given
    }
    if seeds:
        member.set_params(**seeds)
    return member


def _seeds(member: Estimator) -> dict[str, Any]:
    """Find the seeds, as ``set_params`` would spell them.

    Some libraries list only the parameters that were set. If such a model lists no
    seed, its seed is the first that its constructor names.
    """
    params = member.get_params(deep=True)
    models = {"": member} | {
        f"{key}__": part
        for key, part in params.items()
        if hasattr(part, "get_params") and not isinstance(part, type)
    }
    frozen = tuple(prefix for prefix, model in models.items() if is_frozen(model))
    seeds = {
        key: value
        for key, value in params.items()
        if _SEED.fullmatch(key.rpartition("__")[2]) and not isinstance(value, bool)
    }
    for prefix, model in models.items():
        names = filter(_SEED.fullmatch, signature(type(model).__init__).parameters)
        name = next(names, None)
        if name and not any(map(_SEED.fullmatch, model.get_params(deep=False))):
            seeds[prefix + name] = None
    return {key: value for key, value in seeds.items() if not key.startswith(frozen)}
