"""Ask fitted members of any kind for their answers, in one aligned array."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit, softmax

from sk_dive._data.checks import encode
from sk_dive._data.memory import check_memory
from sk_dive._data.rows import n_rows, take_columns, take_rows
from sk_dive._data.task import Classification, Task
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive._members.kinds import is_net, params_named, unfrozen
from sk_dive._members.trainer import blame


def member_outputs(
    members: Sequence[Estimator],
    X: Samples,
    task: Task,
    asked: Array | None = None,
    features: Sequence[Array] | None = None,
) -> Array:
    """Give the members' answers as (n_samples, n_members, n_outputs).

    Only the pairs in the (n_samples, n_members) mask ``asked`` are run, and the rest
    are 0. ``features`` holds each member's columns of X, if they differ.
    """
    n = n_rows(X)
    check_memory(
        8 * n * len(members) * task.n_outputs,
        f"The {task.n_outputs:,} outputs of {len(members):,} members on {n:,} samples",
        "pass fewer samples at a time",
    )
    asked = np.ones((n, len(members)), dtype=bool) if asked is None else asked
    # Each member's answers lie together, which halves the time to write them.
    outputs = np.zeros((len(members), n, task.n_outputs)).transpose(1, 0, 2)
    columns: Sequence[Array | None] = features or [None] * len(members)
    nets = [index for index, member in enumerate(members) if is_net(member)]
    if nets:
        from sk_dive._members.skorch import net_outputs

        for group in [[index] for index in nets] if features else [nets]:
            own = take_columns(X, columns[group[0]])
            chosen = [members[index] for index in group]
            outputs[:, group] = net_outputs(chosen, group, own, task, asked[:, group])
    for index, member in enumerate(members):
        rows = np.flatnonzero(asked[:, index])
        if not len(rows) or index in nets:
            continue
        where = slice(None) if len(rows) == n else rows
        own = X if len(rows) == n else take_rows(X, rows)
        own = take_columns(own, columns[index])
        with blame(index, member):
            outputs[where, index] = answer(member, own, task)
    return outputs


def answer(member: Estimator, X: Samples, task: Task) -> Array:
    """Give one member's checked answer as (n_samples, n_outputs).

    Nets that the ensemble trained are asked through ``net_outputs`` instead.
    """
    if is_net(unfrozen(member)):
        from sk_dive._members.skorch.loading import in_order

        member = in_order(unfrozen(member))
    if isinstance(task, Classification):
        outputs = _probabilities(member, X, task)
    else:
        outputs = np.asarray(member.predict(X), dtype=np.float64)
        outputs = outputs.reshape(n_rows(X), task.n_outputs)
    if not np.isfinite(outputs).all():
        raise ValueError(
            "its answers contain NaN or infinity; if it diverged, scale X or lower its "
            "learning rate"
        )
    return outputs


def _probabilities(member: Estimator, X: Samples, task: Classification) -> Array:
    """Give a column to every class of the task, whichever ones the member knows."""
    if getattr(member, "predicts_indices_", False):
        task = Classification(np.arange(task.n_outputs))
    if hasattr(member, "predict_proba"):
        proba = np.asarray(member.predict_proba(X), dtype=np.float64)
        total = np.einsum("nc->n", proba)[:, None]  # quicker than sum on short rows
        if (proba < 0).any() or (total <= 0).any():
            raise ValueError(
                "its predict_proba gave negative or all-zero probabilities; if it is a "
                "net that outputs logits, pass criterion=torch.nn.CrossEntropyLoss"
            )
        proba = proba / total
    elif _has_class_scores(member):
        proba = _proba_of_scores(member.decision_function(X))
    else:
        aligned = np.zeros((n_rows(X), task.n_outputs))
        aligned[np.arange(len(aligned)), encode(np.ravel(member.predict(X)), task)] = 1
        return aligned
    return _aligned(proba, member, task)


def _proba_of_scores(scores: Array) -> Array:
    """Read (n, n_classes) scores as logits. Of two classes, only the second has one."""
    scores = np.asarray(scores, dtype=np.float64)
    if scores.ndim == 1:
        return expit(np.column_stack([-scores, scores]))
    return softmax(scores, axis=1)


def _aligned(proba: Array, member: Estimator, task: Classification) -> Array:
    known = np.asarray(member.classes_)
    if proba.shape[1] == len(known) and known.tolist() == task.classes.tolist():
        return proba
    aligned = np.zeros((len(proba), task.n_outputs))
    aligned[:, encode(known, task)] = proba
    return aligned


def _has_class_scores(member: Estimator) -> bool:
    """Tell whether ``decision_function`` has a column a class, and not one a pair."""
    model = unfrozen(member)
    return hasattr(member, "decision_function") and (
        "ovo" not in params_named(model, "decision_function_shape").values()
    )
