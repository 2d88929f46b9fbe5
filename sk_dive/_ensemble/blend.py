"""Weigh the entries of a list by their answers for validation samples."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from sklearn.base import clone

from sk_dive._data.types import Array
from sk_dive._ensemble.scoring import Scorer
from sk_dive._ensemble.selection import Candidate, best_of
from sk_dive.aggregation import Average, BaseAggregator
from sk_dive.aggregation._mixing import MIN_PROBABILITY, mix, softmax

#: A weight is a multiple of one in at most this many picks. Such coarse weights cannot
#: overfit a small table as free ones do, and a useless entry gets none at all.
_PICKS = 20
#: On n samples, weights w multiply a blend's loss by 1 + this * (w · w) / n. So entries
#: that few samples cannot tell apart share the weight.
_EVENNESS = 25


def mixings(y: Array) -> list[str]:
    """List the ways in which answers for these targets can be mixed."""
    return ["proba", "logit"] if y.ndim == 1 else ["proba"]


def average(outputs: Array, scorer: Scorer) -> Candidate:
    """Return the plain average of (n_samples, n_members, n_outputs) answers."""
    ways = mixings(scorer.y)
    return best_of([(Average(mixing=m), mix(outputs, None, m)) for m in ways], scorer)


def blend(outputs: Mapping[int, Array], scorer: Scorer) -> Candidate:
    """Return the best weighted mean of the entries, given their members' outputs."""
    answered, shares = [], {}
    for mixing in mixings(scorer.y):
        answers = np.stack([mix(own, None, mixing) for own in outputs.values()], axis=1)
        weights = _greedy_weights(answers, mixing, scorer).tolist()
        shares[mixing] = {e: w for e, w in zip(outputs, weights, strict=True) if w}
        raw = _weighted_mean(outputs, shares[mixing], mixing)
        answered.append((Average(mixing=mixing), raw))
    best = best_of(answered, scorer)
    return replace(best, shares=shares[best.aggregator.get_params()["mixing"]])


def routed_blend(
    outputs: Mapping[int, Array],
    shares: dict[int, float],
    router: BaseAggregator,
    scorer: Scorer,
) -> Candidate:
    """Return a blend in which one entry's only output is the answer of this router.

    It keeps its ``shares``. Fitted again on the few samples that score specialists,
    they would make them look better than they are.
    """
    plain = clone(router).set_params(temperature=1.0, scale=1.0, offset=0.0)
    raw = _weighted_mean(outputs, shares, router.get_params()["mixing"])
    return replace(best_of([(plain, raw)], scorer), shares=shares)


def member_shares(shares: Mapping[int, float], entries: Array) -> Array:
    """Divide each entry's share equally among the members that are copies of it."""
    own = np.array([shares.get(entry, 0.0) for entry in entries.tolist()])
    return own / np.bincount(entries)[entries]


def _weighted_mean(
    outputs: Mapping[int, Array], shares: Mapping[int, float], mixing: str
) -> Array:
    answers = np.stack([mix(outputs[entry], None, mixing) for entry in shares], axis=1)
    return mix(answers, np.tile([*shares.values()], (len(answers), 1)), mixing)


def _greedy_weights(answers: Array, mixing: str, scorer: Scorer) -> Array:
    """Add the entry that lowers the loss most, again and again, and keep the best mix.

    This is the ensemble selection of Caruana et al. (ICML 2004).
    """
    terms = answers.swapaxes(0, 1)
    terms = np.log(np.maximum(terms, MIN_PROBABILITY)) if mixing == "logit" else terms
    finish = softmax if mixing == "logit" else np.asarray
    total, counts, mixes = np.zeros_like(terms[0]), np.zeros(len(terms)), []
    for size in range(1, _PICKS + 1):
        squares = (counts @ counts + 2 * counts + 1) / size**2
        losses = np.array([scorer.loss(finish((total + own) / size)) for own in terms])
        losses = (losses * (1 + _EVENNESS * squares / len(total))).round(9)
        best = int(np.argmin(losses))
        total += terms[best]
        counts[best] += 1
        mixes.append((losses[best], counts / size))
    return min(mixes, key=lambda own: own[0])[1]
