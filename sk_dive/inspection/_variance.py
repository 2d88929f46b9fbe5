"""What an ensemble can gain: a model's variance, and the ideal majority."""

from typing import Any

import numpy as np
from scipy.stats import binom
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import indexable
from sklearn.utils.parallel import Parallel, delayed

from sk_dive._data.checks import check_targets, encode, task_of
from sk_dive._data.params import check_number, derive_seed, draw_seed
from sk_dive._data.rows import n_rows, take_rows
from sk_dive._data.types import Array, Estimator, Samples, Seed
from sk_dive._members.copies import seeded
from sk_dive._members.kinds import has_tags
from sk_dive._members.spec import entry_name, kept_entries, listed_estimators


def bias_variance(
    estimator: Any,
    X: Samples,
    y: Any,
    *,
    n_rounds: int = 50,
    random_state: Seed = None,
    n_jobs: int | None = None,
) -> dict[str, list[Any]]:
    """Split a model's error into bias and variance, by the bootstrap.

    Each round fits a clone on samples drawn with replacement, and predicts those that
    were not drawn. A sample's *main prediction* is the most frequent of its labels
    over the rounds, or for a regressor the mean. The loss is 0-1, or squared error.

    Averaging members removes variance, and leaves bias. Noise in ``y`` cannot be told
    from bias, and is counted in it.

    Parameters
    ----------
    estimator : classifier or regressor, or a list of them
        A list, which may hold (name, estimator) pairs, shares the same rounds. Every
        ``random_state`` gets a new seed in each round, so a model's own randomness
        counts as variance.
    X : array-like, sparse matrix or frame of shape (n_samples, n_features)
        The samples.
    y : array-like of shape (n_samples,) or (n_samples, n_targets)
        Their labels or numbers.
    n_rounds : int, default=50
        How many times each estimator is fitted. A sample is left out in 37% of them,
        so few rounds count some variance as bias.
    random_state : int, RandomState instance or None, default=None
        Seeds the draws and the fits.
    n_jobs : int, default=None
        How many fits run at once.

    Returns
    -------
    table : dict of lists
        One entry an estimator, ready for ``pandas.DataFrame``. Figures are means over
        the samples that were ever left out.

        name
            Its given name, or its class's.
        error
            The loss of a round's prediction; it equals ``bias + net_variance``.
        bias
            The loss of the main prediction. For a regressor, the squared bias.
        variance
            The loss of a round's prediction against the main prediction.
        net_variance
            What variance adds to the error. For a regressor that is all of it. For a
            classifier it is less, as straying from a wrong label can give the right
            one, and it can be negative.
    """
    check_number("n_rounds", n_rounds, 2, integer=True)
    entries = estimator if isinstance(estimator, list | tuple) else [estimator]
    models = listed_estimators(entries)
    labels = _predict_labels(models, estimator)
    [X] = indexable(X)
    n, seed = n_rows(X), draw_seed(random_state)
    y = check_targets(models[0], y, n, labels=labels)
    task = task_of(y, labels=labels)
    draws = np.random.default_rng(seed).integers(n, size=(n_rounds, n))
    rounds = [(train, np.setdiff1d(np.arange(n), train)) for train in draws]
    rounds = [(train, test) for train, test in rounds if len(test)]
    if not rounds:
        raise ValueError(f"No round left out any of the {n} samples; pass more.")
    tested = np.concatenate([test for _, test in rounds])
    rows = []
    for entry, model in zip(kept_entries(entries), models, strict=True):
        answers = Parallel(n_jobs)(
            delayed(_answer)(seeded(model, derive_seed(seed, index)), X, y, *fold)
            for index, fold in enumerate(rounds)
        )
        answers = encode(np.concatenate(answers), task)
        parts = _decompose(answers, tested, encode(y, task))
        rows.append({"name": entry_name(entry), **parts})
    return {key: [row[key] for row in rows] for key in rows[0]}


def _predict_labels(models: list[Estimator], given: Any) -> bool:
    """Tell classifiers from regressors, and refuse anything else."""
    if models and all(map(has_tags, models)):
        if all(map(is_classifier, models)):
            return True
        if all(map(is_regressor, models)):
            return False
    raise ValueError(
        f"estimator={given!r} is not valid; pass an instance of a scikit-learn "
        "compatible classifier or regressor, or a list of one of the two kinds."
    )


def _answer(model: Estimator, X: Samples, y: Array, train: Array, test: Array) -> Array:
    return model.fit(take_rows(X, train), y[train]).predict(take_rows(X, test))


def _decompose(answers: Array, tested: Array, y: Array) -> dict[str, float]:
    """Split the loss of encoded ``answers``, each for the sample in ``tested``."""
    samples, which, counts = np.unique(tested, return_inverse=True, return_counts=True)
    if y.ndim == 1:
        votes = np.zeros((len(samples), y.max() + 1))
        np.add.at(votes, (which, answers), 1)
        main = votes.argmax(axis=1)[which]
    else:
        sums = np.zeros((len(samples), y.shape[1]))
        np.add.at(sums, which, answers)
        main = (sums / counts[:, None])[which]

    def loss(one: Array, other: Array) -> float:
        each = one != other if y.ndim == 1 else ((one - other) ** 2).mean(axis=1)
        return float(np.average(each, weights=1 / counts[which]))

    error, bias = loss(answers, y[tested]), loss(main, y[tested])
    return {
        "error": error,
        "bias": bias,
        "variance": loss(answers, main),
        "net_variance": error - bias,
    }


def majority_vote_accuracy(n_estimators: int, accuracy: float) -> float:
    """Return the accuracy of a majority of independent voters between two classes.

    Real members err together, so their vote usually falls well short of this.

    Parameters
    ----------
    n_estimators : int
        The number of voters. A tie is right half of the time.
    accuracy : float
        The probability that one voter is right.

    Returns
    -------
    accuracy : float

    Examples
    --------
    >>> from sk_dive.inspection import majority_vote_accuracy
    >>> round(majority_vote_accuracy(3, 0.7), 3)
    0.784
    """
    check_number("n_estimators", n_estimators, 1, integer=True)
    check_number("accuracy", accuracy, 0, 1)
    n_right = binom(n_estimators, accuracy)
    return float(n_right.sf(n_estimators // 2) + n_right.pmf(n_estimators / 2) / 2)
