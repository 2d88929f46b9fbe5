"""The path of a diverse ensemble, with every "auto" of its curriculum filled in."""

from collections.abc import Mapping
from typing import Any

from sk_dive._data.params import check_choice, check_number, is_auto
from sk_dive._ensemble.curriculum import CurriculumParams
from sk_dive._ensemble.path import (
    Path,
    Step,
    curriculum_steps,
    ending_anywhere,
    plain_steps,
    with_opening,
)
from sk_dive._ensemble.shortlist import FEWEST_CANDIDATES, RANDOM_SUBSETS
from sk_dive._ensemble.warm_start import EarlierFit
from sk_dive._members.trainer import Span

_STARTS = "auto", "cells", "kmeans", None, "bootstrap"
#: How far members specialise, as (estimators_per_sample, loss_smoothing, background),
#: by whether they learn step by step and whether they start as generalists.
_DEFAULTS = {
    (True, True): ((8, 2), 0.8, 0.12),
    (True, False): ((2, 2), 0.8, 0.12),
    (False, True): ((6, 5), 0.8, 0.3),
    (False, False): ((2, 2), 0.5, 0.0),
}
#: The same under a bound on each member's samples, which leaves no room for background.
_BOUNDED = (FEWEST_CANDIDATES, FEWEST_CANDIDATES), 0.5, 0.0


def check_curriculum(params: Mapping[str, Any]) -> None:
    """Check the parameters that a curriculum is made from."""
    check_number("cycles_per_stage", params["cycles_per_stage"], 1, integer=True)
    check_choice("init", params["init"], _STARTS)
    if not is_auto(params["estimators_per_sample"]):
        for k in _ends("estimators_per_sample", params["estimators_per_sample"]):
            check_number("estimators_per_sample", k, 1, integer=True)
    if not is_auto(params["capacity"]):
        for p in _ends("capacity", params["capacity"]):
            check_number("capacity", p, above=True)
    check_number("intra_diversity", params["intra_diversity"])
    check_number("inter_diversity", params["inter_diversity"])
    check_number("diversity_decay", params["diversity_decay"], 0, 1)
    check_number("loss_smoothing", params["loss_smoothing"], 0, 1, also=["auto"])
    check_number("background", params["background"], 0, 1, also=["auto"])
    check_number("n_neighbors", params["n_neighbors"], 1, integer=True, also=[None])


def curriculum_path(
    params: Mapping[str, Any],
    epochs: float | None,
    earlier: EarlierFit | None,
    *,
    whole: bool,
    mixed: bool,
    bound: int | None,
) -> Path:
    """Return the path for checked parameters. ``epochs`` is None for refitted members.

    Validation says where it ends, unless it must be ``whole`` or the user has fixed its
    course. Members of an ``earlier`` fit stay the generalists or specialists they are.
    In a ``mixed`` list the refitted members stay generalists, if the course is free:
    routing between the kinds does no better than one weight, and refits cost time.
    Under a ``bound`` on their samples, all members begin again after the generalists.
    """
    stepwise = epochs is not None
    course = ["init", "estimators_per_sample", "capacity"]
    course += ["steps_per_cycle"] * stepwise
    free = not whole and all(is_auto(params[name]) for name in course)
    from_generalists = free and not (earlier and earlier.specialists)

    init = _init(params, stepwise=stepwise, from_generalists=from_generalists)
    init = "kmeans" if bound and is_auto(params["init"]) else init
    curriculum = _curriculum(
        params,
        stepwise=stepwise,
        general=init == "bootstrap",
        only_stepwise=free and mixed and not bound,
        bound=bound,
    )
    size = (
        1.0
        if init == "bootstrap" and not bound
        else curriculum.estimators_per_sample[0]
    )
    n_stages, n_cycles = params["n_stages"], params["cycles_per_stage"]
    steps = curriculum_steps(init, size, n_stages, n_cycles)

    if earlier:
        steps = plain_steps("bootstrap", 1.0, n_stages) if from_generalists else steps
    elif free and epochs is not None and not bound:
        steps = ending_anywhere(with_opening(steps, epochs))
    elif free:
        generalists = Step(
            0, (Span(),), RANDOM_SUBSETS if bound else "bootstrap", opening=True
        )
        steps = ending_anywhere([generalists, *with_opening(steps)])
    elif init:
        steps = with_opening(steps)
    return Path.of(steps, n_cycles, curriculum)


def _init(
    params: Mapping[str, Any], *, stepwise: bool, from_generalists: bool
) -> str | None:
    """Return the start of the curriculum.

    Members that learn step by step turn from generalists into specialists as they
    train. A refitted one forgets, and a weak one gains most from cells, so it begins
    again on those. Members that are to end with most of the samples start as general.
    """
    if not is_auto(params["init"]):
        return params["init"]
    k = params["estimators_per_sample"]
    if (
        not is_auto(k)
        and _ends("estimators_per_sample", k)[1] > params["n_estimators"] / 2
    ):
        return "bootstrap"
    if stepwise:
        return "bootstrap" if from_generalists else "kmeans"
    return "cells"


def _curriculum(
    params: Mapping[str, Any],
    *,
    stepwise: bool,
    general: bool,
    only_stepwise: bool,
    bound: int | None,
) -> CurriculumParams:
    def setting(name: str, default: Any) -> Any:
        return default if is_auto(params[name]) else params[name]

    per_sample, smoothing, background = (
        _BOUNDED if bound else _DEFAULTS[stepwise, general]
    )
    k = _ends("estimators_per_sample", setting("estimators_per_sample", per_sample))
    return CurriculumParams(
        params["n_stages"],
        k,
        _ends("capacity", setting("capacity", (k[0] + 1, k[1] + 1))),
        params["intra_diversity"],
        params["inter_diversity"],
        params["diversity_decay"],
        setting("loss_smoothing", smoothing),
        setting("background", background),
        is_auto(params["background"]) and not bound,
        params["n_neighbors"],
        only_stepwise,
        bound,
    )


def _ends(name: str, value: Any) -> tuple[Any, Any]:
    """Return a setting's value in the first stage and in the last."""
    if not isinstance(value, tuple | list):
        return value, value
    if len(value) != 2:
        raise ValueError(
            f"{name}={value!r} is not valid; pass 'auto', one number, or a pair (first "
            "stage, last stage)."
        )
    return value[0], value[1]
