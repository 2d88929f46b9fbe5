"""Ask fitted members of any kind for their answers, in one aligned array."""

import copy
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import expit, softmax

from sk_dive._data.checks import encode
from sk_dive._data.memory import check_memory
from sk_dive._data.pairs import Pairs
from sk_dive._data.rows import (
    chunks,
    is_slice_container,
    n_rows,
    own_copy,
    row_chunks,
    take_columns,
    take_rows,
)
from sk_dive._data.task import Classification, Task
from sk_dive._data.types import Array, Estimator, Samples
from sk_dive._members.kinds import (
    is_default_net,
    is_net,
    last_step,
    params_named,
    takes_encoded,
    unfrozen,
)
from sk_dive._members.trainer import blame
from sk_dive.preprocessing._encoded import EncodedTable

NOT_FINITE = (
    "its answers contain NaN or infinity; if it diverged, scale X or lower its "
    "learning rate"
)


def member_outputs(
    members: Sequence[Estimator],
    X: Samples,
    task: Task,
    asked: Array | None = None,
    features: Sequence[Array] | None = None,
    pairs: Pairs | None = None,
    *,
    may_abstain: bool = False,
    may_fail: bool = False,
) -> Array:
    """Return what each sample's shortlist answers, as (n_samples, width, n_outputs).

    By default every member is on the list. Only the ``pairs`` in the mask ``asked`` are
    run, and the rest are 0. ``features`` holds each member's columns of X, if they
    differ. A member that ``may_abstain`` answers NaN where it has no answer, and one
    that ``may_fail`` also where it raises.
    """
    n, pairs = n_rows(X), pairs or Pairs.complete(len(members))
    check_memory(
        8 * n * pairs.width * task.n_outputs,
        f"The {task.n_outputs:,} outputs of {pairs.width:,} members on {n:,} samples",
        "pass fewer samples at a time",
    )
    asked = np.ones((n, pairs.width), dtype=bool) if asked is None else asked
    # Each slot's answers lie together, which halves the time to write them.
    outputs = np.zeros((pairs.width, n, task.n_outputs)).transpose(1, 0, 2)
    places = pairs.by_member(asked)
    readers = [] if features else [members[index] for index in places]
    encoders = {id(m.encoder_): m.encoder_ for m in readers if takes_encoded(m)}
    tables = {key: EncodedTable.of(encoder, X) for key, encoder in encoders.items()}

    def samples_for(*some: Estimator) -> Samples:
        """Return X, encoded already if these members share an encoder that did so."""
        ours = all(takes_encoded(m) or is_default_net(m) for m in some)
        keys = {id(member.encoder_) for member in some} if ours and tables else set()
        return tables.get(keys.pop(), X) if len(keys) == 1 else X

    if any(is_net(members[index]) for index in places):
        from sk_dive._members.skorch import net_outputs

        nets = [i for i in range(pairs.n_members) if is_net(members[i])]
        for group in [[index] for index in nets] if features else [nets]:
            chosen = [members[index] for index in group]
            own = samples_for(*chosen)
            own = take_columns(own, features[group[0]] if features else None)
            answers = net_outputs(
                chosen, group, own, task, pairs.dense(asked)[:, group]
            )
            for column, index in enumerate(group):
                if place := places.pop(index, None):
                    outputs[place] = answers[place[0], column]
    for index, (rows, slots) in places.items():
        own = samples_for(members[index])
        own = own if len(rows) == n else take_rows(own, rows)
        own = take_columns(own, features[index] if features else None)
        where = slice(None) if pairs.shared and len(rows) == n else rows
        slot = slots[0] if pairs.shared else slots
        with blame(index, members[index]):
            outputs[where, slot] = (
                answer_where_able(members[index], own, task)
                if may_fail
                else answer(members[index], own, task, may_abstain=may_abstain)
            )
    return outputs


def read_in_parts(
    X: Samples, cells: int, members: Sequence[Estimator]
) -> Iterator[Samples]:
    """Cut X into parts of bounded memory, at so many ``cells`` of work a sample.

    A dataset's part is read here, once, for the embedding and for all the members.
    """
    if not is_slice_container(X):
        return row_chunks(X, cells)
    from sk_dive._members.skorch.inputs import in_memory, row_size

    parts = chunks(len(X), max(cells, row_size(X) // 4))
    return (in_memory(X[part], members) for part in parts)


def member_stds(
    members: Sequence[Estimator], X: Samples, task: Task, asked: Array, pairs: Pairs
) -> Array:
    """Return the standard deviations that go with :func:`member_outputs`."""
    stds = np.zeros((*asked.shape, task.n_outputs))
    for index, (rows, slots) in pairs.by_member(asked).items():
        with blame(index, members[index]):
            model = unfrozen(members[index])
            _, std = model.predict(take_rows(X, rows), return_std=True)
            stds[rows, slots] = np.reshape(std, (len(rows), -1))
    return stds


def answer(
    member: Estimator, X: Samples, task: Task, *, may_abstain: bool = False
) -> Array:
    """Return one member's checked answer as (n_samples, n_outputs).

    Nets that the ensemble trained are asked through ``net_outputs`` instead.
    """
    member, X = _with_plain_loader(member), own_copy(X)
    if isinstance(task, Classification):
        outputs = _probabilities(member, X, task)
    else:
        outputs = np.array(member.predict(X), dtype=np.float64)
        outputs = outputs.reshape(n_rows(X), task.n_outputs)
    if not np.isfinite(outputs).all():
        if np.isinf(outputs).any() or not may_abstain:
            raise ValueError(NOT_FINITE)
        outputs[np.isnan(outputs).any(axis=1)] = np.nan
    return outputs


def answer_where_able(member: Estimator, X: Samples, task: Task) -> Array:
    """Return a member's answer, with NaN for the samples that it refuses.

    A member that has not seen all the samples may meet a new category among the others.
    """
    try:
        return answer(member, X, task, may_abstain=True)
    except MemoryError:
        raise
    except Exception:
        if n_rows(X) == 1:
            return np.full((1, task.n_outputs), np.nan)
    halves = np.array_split(np.arange(n_rows(X)), 2)
    return np.vstack([answer_where_able(member, take_rows(X, h), task) for h in halves])


def _with_plain_loader(member: Estimator) -> Estimator:
    """Let a net, also at a pipeline's end, answer without drawing random numbers."""
    if not is_net(last_step(model := unfrozen(member))):
        return member
    from sk_dive._members.skorch.loading import in_order

    if is_net(model):
        return in_order(model)
    (*first, (name, last)), twin = model.steps, copy.copy(model)
    twin.steps = [*first, (name, _with_plain_loader(last))]
    return twin


def _probabilities(member: Estimator, X: Samples, task: Classification) -> Array:
    """Return a column for every class of the task, known to the member or not."""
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
    elif has_class_scores(member):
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
    if not hasattr(member, "classes_") and proba.shape[1] != task.n_outputs:
        raise ValueError(
            f"it answers for {proba.shape[1]} of the {task.n_outputs} classes, and has "
            "no classes_ to say which"
        )
    known = np.asarray(getattr(member, "classes_", task.classes))
    if proba.shape[1] == len(known) and known.tolist() == task.classes.tolist():
        return proba
    aligned = np.zeros((len(proba), task.n_outputs))
    aligned[:, encode(known, task)] = proba
    return aligned


def has_class_scores(member: Estimator) -> bool:
    """Tell whether ``decision_function`` has a column a class, and not one a pair."""
    model = unfrozen(member)
    return hasattr(member, "decision_function") and (
        "ovo" not in params_named(model, "decision_function_shape").values()
    )
