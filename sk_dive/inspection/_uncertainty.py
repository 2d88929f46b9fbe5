"""How much of a classifier's doubt is noise, and how much is disagreement."""

import numpy as np
from scipy.special import entr
from sklearn.base import is_classifier

from sk_dive._data.types import Array, Estimator, Samples
from sk_dive.aggregation._mixing import mix
from sk_dive.inspection._unwrap import unwrap


def uncertainty(classifier: Estimator, X: Samples) -> dict[str, Array]:
    """Split each sample's uncertainty into noise and the members' disagreement.

    Only the members that answer a sample count, each by its share. The entropy of
    their mixture is the mean of their own entropies plus their Jensen-Shannon
    divergence. The entropy of the calibrated answer is divided in that proportion.

    Parameters
    ----------
    classifier : fitted ensemble, or a Pipeline or a threshold around one
        The ensemble to ask.
    X : array-like, sparse matrix or frame of shape (n_samples, n_features)
        The samples.

    Returns
    -------
    table : dict of ndarray of shape (n_samples,)
        In nats, and never negative.

        total
            The entropy of ``predict_proba``, and the sum of the other two.
        aleatoric
            The part on which the members agree: the classes overlap here.
        epistemic
            The part that comes from their disagreement, which more samples like this
            one could remove. It is 0 where one member answers alone.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sk_dive import BaggingEnsembleClassifier
    >>> from sk_dive.inspection import uncertainty
    >>> X, y = load_iris(return_X_y=True)
    >>> clf = BaggingEnsembleClassifier(GaussianNB(), random_state=0).fit(X, y)
    >>> uncertainty(clf, X)["epistemic"].shape
    (150,)
    """
    ensemble, X = unwrap(classifier, X)
    if not is_classifier(ensemble):
        raise TypeError(
            f"uncertainty needs a classifier, and got a {type(ensemble).__name__}; "
            "call its predict_interval instead."
        )
    totals, parts = [], []
    for _, routed in ensemble._routed(ensemble._checked(X)):
        mixed = _entropy(mix(routed.outputs, routed.weights))
        own = (routed.weights * _entropy(routed.outputs)).sum(axis=1)
        totals.append(_entropy(ensemble._combined(routed)))
        # Below this, the mixture is certain but for rounding.
        parts.append(np.clip((mixed - own) / np.maximum(mixed, 1e-12), 0, 1))
    total = np.concatenate(totals)
    epistemic = total * np.concatenate(parts)
    return {"total": total, "aleatoric": total - epistemic, "epistemic": epistemic}


def _entropy(proba: Array) -> Array:
    return entr(np.clip(proba, 0, 1)).sum(axis=-1)
