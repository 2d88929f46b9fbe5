"""Experts and a top-k gate, trained together end to end."""

from typing import Any

import numpy as np
from scipy.special import softmax

from sk_dive._data.params import check_number, derive_seed
from sk_dive._data.rows import in_chunks
from sk_dive._data.types import Array, Samples, Seed
from sk_dive._geometry.encoding import fit_features
from sk_dive._geometry.reducer import MAX_WIDTH
from sk_dive._members.answers import member_outputs
from sk_dive._members.kinds import is_net
from sk_dive._members.members import Members
from sk_dive.classic._base import ClassicClassifier


class MixtureOfExpertsClassifier(ClassicClassifier):
    """Nets and a gate that sends each sample to a few of them, trained end to end.

    Every step follows the gradient of the mixture's likelihood, plus a penalty on
    uneven loads. The gate is a small perceptron on the standardised features.

    Parameters
    ----------
    estimator : skorch classifier, default=None
        The expert. Its optimiser, learning-rate schedule, batch size and number of
        steps are those of the whole mixture; its criterion only tells logits from
        probabilities. None is :class:`~sk_dive.nets.DefaultNetClassifier`.
    n_estimators : int, default=10
        The number of experts.
    top_k : int, default=2
        The experts that answer a sample, capped at ``n_estimators``. Training uses
        at least two, since the gate learns by comparing them.
    load_balancing : float, default=0.1
        The weight of the penalty. At 0 the gate may leave experts idle.
    random_state : int, RandomState instance or None, default=None
        Seeds the experts, the gate and the batches.

    Attributes
    ----------
    estimators_ : list of skorch classifiers
        The experts, which predict indices into ``classes_``.
    expert_load_ : ndarray of shape (n_estimators,)
        Each expert's share of the calls for the training samples; it sums to 1.
    n_steps_ : int
        The mini-batch steps that were taken.
    classes_ : ndarray of shape (n_classes,)
        The labels.
    n_features_in_ : int
        The number of features.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sk_dive.classic import MixtureOfExpertsClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> mixture = MixtureOfExpertsClassifier(n_estimators=3, random_state=0).fit(X, y)
    >>> (mixture.member_weights(X[:4]) > 0).sum(axis=1).tolist()
    [2, 2, 2, 2]
    """

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        top_k: int = 2,
        load_balancing: float = 0.1,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.top_k = top_k
        self.load_balancing = load_balancing
        self.random_state = random_state

    def _fit(self, X: Samples, y: Any, sample_weight: Any) -> None:
        from sk_dive._members.skorch.mixture import train_mixture

        check_number("n_estimators", self.n_estimators, 1, integer=True)
        check_number("top_k", self.top_k, 1, integer=True)
        check_number("load_balancing", self.load_balancing)
        if not (self.estimator is None or is_net(self.estimator)):
            raise ValueError(
                f"estimator={self.estimator!r} is not valid, since experts are trained "
                "by gradient; pass one skorch classifier. For other members, use "
                "DiverseEnsembleClassifier(aggregator='gate')."
            )
        members = self._trainable(self.n_estimators)
        data = self._read(members, X, y, sample_weight)
        with Members(members, data, self._seed) as started:
            self.estimators_ = started.estimators()
        self._top_k = min(self.top_k, len(members))
        self._encoder = fit_features(
            data.X, data.weight, self._seed, data.y, data.group
        )
        self._gate, self.n_steps_ = train_mixture(
            self.estimators_,
            data,
            in_chunks(self._encoder.transform, data.X, MAX_WIDTH),
            min(max(self.top_k, 2), len(members)),
            self.load_balancing,
            derive_seed(self._seed, 0, 0),
        )
        calls = data.weight @ (self._shares(data.X) > 0)
        self.expert_load_ = calls / calls.sum()

    def _shares(self, X: Samples) -> Array:
        def route(part: Samples) -> Array:
            first, first_bias, last, last_bias = self._gate
            hidden = np.maximum(self._encoder.transform(part) @ first + first_bias, 0)
            scores = hidden @ last + last_bias
            others = np.argsort(-scores, axis=1, kind="stable")[:, self._top_k :]
            np.put_along_axis(scores, others, -np.inf, axis=1)
            return softmax(scores, axis=1)

        return in_chunks(route, X, MAX_WIDTH)

    def _proba(self, X: Samples) -> Array:
        def mix(part: Samples) -> Array:
            shares = self._shares(part)
            outputs = member_outputs(self.estimators_, part, self._task, shares > 0)
            return np.einsum("nm,nmc->nc", shares, outputs)

        return in_chunks(mix, X, len(self.estimators_) * len(self.classes_))

    def member_weights(self, X: Samples) -> Array:
        """Return each expert's share in each sample's answer.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            The samples.

        Returns
        -------
        weights : ndarray of shape (n_samples, n_estimators)
            Each row sums to 1, with 0 for an expert that is not run.
        """
        return self._shares(self._checked(X))
