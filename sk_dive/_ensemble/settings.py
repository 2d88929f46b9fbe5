"""Checks of the parameters that every ensemble with stages has."""

from collections.abc import Mapping
from os import PathLike
from os.path import isfile
from typing import Any

import numpy as np

from sk_dive._data.params import check_choice, check_number
from sk_dive._ensemble.validation import check_cv


def check_settings(params: Mapping[str, Any]) -> None:
    """Raise on the first parameter that is not valid."""
    check_number("n_estimators", params["n_estimators"], 1, integer=True, also=["auto"])
    check_number("n_stages", params["n_stages"], 1, integer=True)
    check_number(
        "steps_per_cycle", params["steps_per_cycle"], 1, integer=True, also=["auto"]
    )
    check_choice("engine", params["engine"], ["auto", "stacked", "separate"])
    check_choice("reset_weights", params["reset_weights"], [None, True, False])
    check_choice("warm_start", params["warm_start"], [True, False])
    if not isinstance(params["verbose"], bool | np.bool_):
        check_number("verbose", params["verbose"], 0, integer=True)
    n_jobs = params["n_jobs"]
    if n_jobs is not None and not (isinstance(n_jobs, int | np.integer) and n_jobs):
        raise ValueError(
            f"n_jobs={n_jobs!r} is not valid; pass None, a number of workers, or "
            "-1 for all cores."
        )
    devices = params["devices"]
    if devices is not None and not (isinstance(devices, list | tuple) and devices):
        raise ValueError(
            f"devices={devices!r} is not valid; pass None, or a list such as "
            "['cuda:0', 'cuda:1']."
        )
    check_number("max_time", params["max_time"], above=True, also=[None])
    check_cv(params["cv"], also=["auto"])
    fraction, folder = params["validation_fraction"], params["checkpoint_dir"]
    check_number(
        "validation_fraction", fraction, 0, 1, above=True, below=True, also=[None]
    )
    check_choice("early_stopping", params["early_stopping"], [True, False])
    check_number("n_iter_no_change", params["n_iter_no_change"], 1, integer=True)
    check_number("replay_size", params["replay_size"], 0, integer=True)
    if not isinstance(folder, str | PathLike | None) or (folder and isfile(folder)):
        raise ValueError(
            f"checkpoint_dir={folder!r} is not valid; pass None, or a folder's path."
        )
