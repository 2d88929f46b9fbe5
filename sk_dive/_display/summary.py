"""What a fit chose and why, in plain text."""

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np
from sklearn.base import is_regressor

from sk_dive._data.holders import sample_holders
from sk_dive._data.types import Estimator
from sk_dive._members.spec import entry_name


def family_names(ensemble: Estimator) -> list[str]:
    """Return the name of each member's entry, or of its class if it is the default."""
    pairs = zip(ensemble.estimators_, ensemble._member_entries(), strict=False)
    return [entry_name(member if entry is None else entry) for member, entry in pairs]


def score_name(ensemble: Estimator) -> str:
    """Return the name of the metric in ``validation_score_``."""
    if ensemble.scoring is None:
        return "R²" if is_regressor(ensemble) else "accuracy"
    return ensemble.scoring if isinstance(ensemble.scoring, str) else "score"


def findings(ensemble: Estimator) -> dict[str, str]:
    """Return a sentence or two under each heading."""
    found = {"Model": _model(ensemble)}
    if any(ensemble.selection_["chosen"]):
        found["Chosen"] = _choice(ensemble)
    return found | {"Validation": _score(ensemble), "Samples": _samples(ensemble)}


def leaderboard(ensemble: Estimator) -> dict[str, list[str]]:
    """Return the columns of ``selection_`` as text, less those that say nothing."""
    table, name = ensemble.selection_, score_name(ensemble)
    columns = {"Candidate": table["candidate"]}
    if ensemble.scoring is None:
        columns["Loss"] = _numbers(-score for score in table["score"])
        columns[name[0].upper() + name[1:]] = _numbers(table["validation_score"])
    else:
        columns[name] = _numbers(table["score"])
    columns |= {
        "Weight": [f"{weight:.0%}" if weight else "" for weight in table["weight"]],
        "Seconds": [f"{time:,.1f}" if time > 0 else "" for time in table["fit_time"]],
    }
    return {heading: cells for heading, cells in columns.items() if any(cells)}


def _model(ensemble: Estimator) -> str:
    names = family_names(ensemble)
    counts = Counter(names[index] for index in ensemble._active)
    families = ", ".join(f"{name} ({count})" for name, count in counts.items())
    n, aggregator = counts.total(), _class_of(ensemble.aggregator_)
    text = f"{n} member{'s' * (n > 1)}, combined by {aggregator}: {families}."
    return text + (f" Never asked: {idle} more." if (idle := len(names) - n) else "")


def _choice(ensemble: Estimator) -> str:
    table = ensemble.selection_
    names, chosen = table["candidate"], table["chosen"].index(True)
    scores = np.nan_to_num(np.round(table["score"], 9), nan=-np.inf)
    top, n_scored = int(scores.argmax()), np.isfinite(scores).sum()
    metric = score_name(ensemble)
    best = "lowest loss" if ensemble.scoring is None else f"best {metric}"
    if n_scored < 2:
        why = "No other candidate was scored."
    elif scores[chosen] == scores[top]:
        why = f"It has the {best} of {n_scored} candidates."
    elif (
        hasattr(ensemble, "best_stage_")
        and table["stage"][top] != table["stage"][chosen]
    ):
        why = f"Early stopping went back to the stage with the best {metric}."
    else:
        why = (
            f"“{names[top]}” has the {best}, but its lead was too small to be told "
            "from chance."
        )
    return f"“{names[chosen]}”. {why}"


def _score(ensemble: Estimator) -> str:
    if math.isnan(ensemble.validation_score_):
        return "This model has no validation score."
    own, constant = _numbers([ensemble.validation_score_, ensemble._constant_score])
    beside = f", against {constant} for a constant guess" if constant else ""
    text = f"{own} ({score_name(ensemble)}){beside}."
    if ensemble.validation_score_ <= ensemble._constant_score:
        return f"{text} By this score the model is no better than the guess."
    return f"{text} The same samples chose the model, so it is slightly optimistic."


def _samples(ensemble: Estimator) -> str:
    parts = {
        "aggregator": ensemble.aggregator_,
        "embedding": ensemble.embedding_,
        "members": ensemble.estimators_,
    }
    places = [
        f"the {name} ({', '.join(sorted(set(map(_class_of, holders))))})"
        for name, part in parts.items()
        if (holders := sample_holders(part))
    ]
    if (replay := getattr(ensemble, "_replay", None)) and len(replay.data):
        places.append(f"the memory of partial_fit ({len(replay.data):,} samples)")
    if not places:
        return "No part is of a kind known to hold training samples."
    return (
        f"It holds training samples, in {' and '.join(places)}. So does a saved copy."
    )


def _numbers(values: Iterable[float]) -> list[str]:
    """Format scores with the same decimals, enough for the largest, and NaN as ""."""
    values = list(values)
    largest = max((abs(v) for v in values if math.isfinite(v)), default=0) or 1
    decimals = max(0, 3 - math.floor(math.log10(largest)))
    return ["" if math.isnan(v) else f"{v:z,.{decimals}f}" for v in values]


def _class_of(model: Estimator) -> str:
    return type(model).__name__
