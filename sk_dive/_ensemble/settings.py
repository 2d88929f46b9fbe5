"""Checks of the parameters that every ensemble with stages has."""

from collections.abc import Mapping
from os import PathLike
from os.path import isfile
from typing import Any

import numpy as np

from sk_dive._data.params import check_choice, check_number
from sk_dive._data.types import Estimator
from sk_dive._members.kinds import is_incremental
from sk_dive._members.spec import listed_estimators


def check_settings(ensemble: Any) -> None:
    """Raise on the first parameter that is not valid."""
    check_number("n_estimators", ensemble.n_estimators, 1, integer=True)
    check_number("n_stages", ensemble.n_stages, 1, integer=True)
    check_number(
        "steps_per_cycle", ensemble.steps_per_cycle, 1, integer=True, also=["auto"]
    )
    check_choice("engine", ensemble.engine, ["auto", "stacked", "separate"])
    check_choice("reset_weights", ensemble.reset_weights, [None, True, False])
    check_choice("warm_start", ensemble.warm_start, [True, False])
    if not isinstance(ensemble.verbose, bool | np.bool_):
        check_number("verbose", ensemble.verbose, 0, integer=True)
    n_jobs = ensemble.n_jobs
    if n_jobs is not None and not (isinstance(n_jobs, int | np.integer) and n_jobs):
        raise ValueError(
            f"n_jobs={n_jobs!r} is not valid; pass None, a number of workers, or "
            "-1 for all cores."
        )
    devices = ensemble.devices
    if devices is not None and not (isinstance(devices, list | tuple) and devices):
        raise ValueError(
            f"devices={devices!r} is not valid; pass None, or a list such as "
            "['cuda:0', 'cuda:1']."
        )
    fraction, folder = ensemble.validation_fraction, ensemble.checkpoint_dir
    check_number(
        "validation_fraction", fraction, 0, 1, above=True, below=True, also=[None]
    )
    check_choice("early_stopping", ensemble.early_stopping, [True, False])
    check_number("n_iter_no_change", ensemble.n_iter_no_change, 1, integer=True)
    check_number("replay_size", ensemble.replay_size, 0, integer=True)
    if not isinstance(folder, str | PathLike | None) or (folder and isfile(folder)):
        raise ValueError(
            f"checkpoint_dir={folder!r} is not valid; pass None, or a folder's path."
        )


def warm_members(
    before: Mapping[str, Any], ensemble: Any, call: str
) -> list[Estimator | None]:
    """Give the members in the state ``before``, if they suit the ensemble's new fit."""
    members = before["estimators_"]
    old = {"n_estimators": len(members), "n_outputs": before["_task"].n_outputs}
    new = {"n_estimators": ensemble.n_estimators, "n_outputs": ensemble._task.n_outputs}
    for name in "classes_", "n_features_in_", "feature_names_in_":
        old[name] = np.asarray(before.get(name)).tolist()
        new[name] = np.asarray(getattr(ensemble, name, None)).tolist()
    for name in sorted(old):
        if old[name] != new[name]:
            raise ValueError(
                f"{call} goes on from the fitted members, but {name} "
                f"changed from {old[name]} to {new[name]}; call fit with "
                "warm_start=False to start again."
            )
    if before["_recipes"] != recipes_of(ensemble):
        raise ValueError(
            f"{call} goes on from the fitted members, which keep the class and the "
            f"parameters that they began with, but now estimator={ensemble.estimator!r}"
            "; undo that change, or call fit with warm_start=False to start again."
        )
    return [m if i in before["_active"] else None for i, m in enumerate(members)]


def recipes_of(ensemble: Any) -> list[Any]:
    """Describe the members that would go on from their state, by plain parameters."""
    plain = bool, int, float, str, tuple, type(None)
    return [
        is_incremental(member)
        and (
            type(member).__name__,
            {
                name: value
                for name, value in member.get_params().items()
                if isinstance(value, plain) and not name.startswith(("_", "callbacks"))
            },
        )
        for member in listed_estimators(ensemble.estimator)
    ]
