"""From scores to member weights, and from weights to one answer."""

import numpy as np
from numpy.typing import ArrayLike

from sk_dive._data.pairs import Pairs
from sk_dive._data.types import Array

#: Members give probabilities of exactly 0, whose logit would veto a class.
MIN_PROBABILITY = 1e-12


def softmax(scores: Array) -> Array:
    """Normalise ``exp(scores)`` along the last axis; scipy's is slow for one row."""
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def shares(weights: Array) -> Array:
    """Scale each row to sum to 1. A row of zeros becomes uniform."""
    weights = np.where(weights.any(axis=-1, keepdims=True), weights, 1.0)
    return weights / weights.sum(axis=-1, keepdims=True)


def top_mask(
    scores: Array,
    top_k: int | None,
    ranking: Array | None = None,
    tiebreak: Array | None = None,
) -> Array:
    """Mark the ``top_k`` highest of each row's (n, m) scores.

    Ties go to the higher (n, m) ``tiebreak``, and then to the member that comes first
    in ``ranking``. Scores are rounded, so that the last bits of a sum decide nothing.
    """
    n_members = scores.shape[1]
    if top_k is None or top_k >= n_members:
        return np.ones(scores.shape, dtype=bool)
    ranking = np.arange(n_members) if ranking is None else ranking
    keys = [-key[:, ranking].round(9) for key in (tiebreak, scores) if key is not None]
    mask = np.zeros(scores.shape, dtype=bool)
    if top_k == 1:  # the same choice without a sort
        first = keys[-1] == keys[-1].min(axis=1, keepdims=True)
        best = np.where(first, keys[0], np.inf).argmin(axis=1)[:, None]
    else:
        best = np.lexsort(keys)[:, :top_k]
    mask[np.arange(len(mask))[:, None], ranking[best]] = True
    return mask


def top_weights(
    scores: Array,
    top_k: int | None,
    sharpness: float,
    ranking: Array | None = None,
    tiebreak: Array | None = None,
) -> Array:
    """Weigh the ``top_k`` best members by the softmax of ``sharpness * scores``."""
    chosen = top_mask(scores, top_k, ranking, tiebreak)
    return softmax(np.where(chosen, sharpness * scores, -np.inf))


def weights_beside(
    fixed_shares: ArrayLike | None,
    scores: Array,
    top_k: int | None,
    sharpness: float,
    ranking: Array | None = None,
) -> Array:
    """Divide what the fixed shares leave among the other members, by their scores."""
    if fixed_shares is None:
        return top_weights(scores, top_k, sharpness, ranking)
    fixed = np.asarray(fixed_shares, dtype=float)
    weights, others = np.tile(fixed, (len(scores), 1)), np.flatnonzero(fixed == 0)
    if len(others):
        order = None if ranking is None else np.argsort(np.argsort(ranking)[others])
        rest = max(round(1 - fixed.sum(), 12), 0)
        weights[:, others] = rest * top_weights(
            scores[:, others], top_k, sharpness, order
        )
    return weights


def rank_members(
    losses: Array, sample_weight: Array, pairs: Pairs | None = None
) -> Array:
    """List the members from the lowest to the highest mean of their pairs' losses."""
    pairs = pairs or Pairs.complete(losses.shape[1])
    weight = np.broadcast_to(sample_weight[:, None], losses.shape)
    with np.errstate(invalid="ignore"):  # One that has no pairs comes last.
        mean = pairs.sums(losses * weight) / pairs.sums(weight)
    return np.argsort(mean.round(9), kind="stable")


def mix(
    outputs: Array,
    weights: Array | None,
    mixing: str = "proba",
    temperature: float = 1.0,
) -> Array:
    """Return the weighted mean of (n, m, n_outputs) outputs, in float64.

    With the defaults this suits numbers as well as probabilities.
    """
    weights = shares(np.ones(outputs.shape[:2]) if weights is None else weights)
    if np.count_nonzero(weights) == len(weights):  # one member a sample
        outputs = outputs[np.arange(len(outputs)), weights.argmax(axis=1), None]
        weights = np.ones((len(outputs), 1))
    if mixing == "logit":
        logits = np.log(np.maximum(outputs, MIN_PROBABILITY), dtype=float)
        return softmax(np.einsum("nm,nmc->nc", weights, logits) / temperature)
    return temper(np.einsum("nm,nmc->nc", weights, outputs, dtype=float), temperature)


def temper(proba: Array, temperature: float) -> Array:
    """Raise probabilities to ``1 / temperature`` and make them sum to 1 again."""
    if temperature == 1:
        return proba
    # Dividing by the largest keeps a low temperature from underflowing a whole row.
    largest = proba.max(axis=1, keepdims=True)
    return shares((proba / np.where(largest > 0, largest, 1)) ** (1 / temperature))


def correct(
    answer: Array, scale: ArrayLike, offset: ArrayLike, *, probabilities: bool
) -> Array:
    """Scale and shift each of (n, n_outputs) answers. Probabilities still sum to 1."""
    scale, offset = np.asarray(scale), np.asarray(offset)
    if (scale == 1).all() and not offset.any():
        return answer
    if probabilities:
        return shares(shares(answer * scale) + offset)
    return answer * scale + offset


def labels_of(outputs: Array) -> Array:
    """Return the (n, m) classes that the members find the most probable."""
    # argmax copies its input unless that is in C order, and outputs may lie by member.
    if outputs.flags.c_contiguous:
        return outputs.argmax(axis=2)
    return outputs.swapaxes(0, 1).argmax(axis=2).T


def count_votes(outputs: Array, weights: Array | None) -> Array:
    """Return each class's share of the members that find it the most probable."""
    n_samples, n_members, n_classes = outputs.shape
    weights = shares(np.ones((n_samples, n_members)) if weights is None else weights)
    cells = labels_of(outputs) + n_classes * np.arange(n_samples)[:, None]
    votes = np.bincount(cells.ravel(), weights.ravel(), n_samples * n_classes)
    # Rounded, so that 1/6 + 2/6 ties with 3/6.
    return votes.reshape(n_samples, n_classes).round(13)
