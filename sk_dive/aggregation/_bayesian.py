"""Weights from the posterior over members, or over mixtures of members."""

from typing import Any

import numpy as np
from sklearn.utils import gen_batches

from sk_dive._data.params import draw_seed
from sk_dive._data.task import member_losses
from sk_dive._data.types import Array, Seed
from sk_dive.aggregation._mixing import softmax
from sk_dive.aggregation._voting import (
    MIN_ERROR,
    FixedWeights,
    check_shares,
    relative_squared_errors,
    scaled_residuals,
)


class BayesianAverage(FixedWeights):
    """Bayesian model averaging: weights proportional to prior times likelihood.

    The likelihood is the product of the probabilities given to the true classes, each
    taken as at least 0.001. In regression it is Gaussian, with the variance that fits
    the member best. Sample weights count as repeats, so larger ones are more evidence.

    With more than a few dozen samples nearly all the weight goes to one member. To
    keep a mixture, use :class:`BayesianCombination`.

    Parameters
    ----------
    prior : array-like of shape (n_members,), default=None
        Belief in each member before the data is seen. None means equal belief.

    Attributes
    ----------
    weights_ : ndarray of shape (n_members,)
        The posterior probability of each member.
    """

    def __init__(self, prior: Any = None) -> None:
        self.prior = prior

    def _check_params(self) -> None:
        if self.prior is not None:
            check_shares("prior", self.prior)

    def _fit(self, Z: Array, outputs: Array, y: Array, weight: Array) -> None:
        if self.is_regression_:
            errors = relative_squared_errors(outputs, y, weight)
            evidence = _gaussian_evidence(errors, weight)
        else:
            evidence = -weight @ member_losses(outputs, y)
        if self.prior is not None:
            with np.errstate(divide="ignore"):
                evidence += np.log(check_shares("prior", self.prior, self.n_members_))
        self.weights_ = softmax(evidence)


class BayesianCombination(FixedWeights):
    """Bayesian model combination: the posterior mean of the mixture's weights.

    Weight vectors are drawn from a Dirichlet prior, and averaged in proportion to the
    likelihood of the mixtures that they make, which is defined as in
    :class:`BayesianAverage`. Sample weights count as repeats.

    Parameters
    ----------
    n_draws : int, default=1000
        How many weight vectors to draw.
    concentration : float, default=1.0
        The Dirichlet's parameter. At 1 all mixtures are equally likely, and below 1
        the prior prefers mixtures of few members.
    random_state : int, RandomState instance or None, default=None
        Seeds the draws. An ensemble fills in None.

    Attributes
    ----------
    draws_ : ndarray of shape (n_draws, n_members)
        The weight vectors.
    posterior_ : ndarray of shape (n_draws,)
        The posterior probability of each draw.
    weights_ : ndarray of shape (n_members,)
        The draws' mean under that posterior.
    """

    def __init__(
        self,
        n_draws: int = 1000,
        *,
        concentration: float = 1.0,
        random_state: Seed = None,
    ) -> None:
        self.n_draws = n_draws
        self.concentration = concentration
        self.random_state = random_state

    def _fit(self, Z: Array, outputs: Array, y: Array, weight: Array) -> None:
        rng = np.random.default_rng(draw_seed(self.random_state))
        prior = np.full(self.n_members_, self.concentration)
        self.draws_ = draws = rng.dirichlet(prior, self.n_draws)
        if self.is_regression_:
            # A mixture's squared error is a quadratic form in its weights.
            residuals = scaled_residuals(outputs, y, weight)
            shares = weight / weight.sum()
            products = np.einsum("n,nit,njt->ijt", shares, residuals, residuals)
            errors = np.einsum("di,ijt,dj->dt", draws, products, draws)
            evidence = _gaussian_evidence(np.maximum(errors, MIN_ERROR), weight)
        else:
            likelihood = np.exp(-member_losses(outputs, y))
            evidence = np.zeros(self.n_draws)
            for rows in gen_batches(len(y), max(1, 2**20 // self.n_draws)):
                evidence += weight[rows] @ np.log(likelihood[rows] @ draws.T)
        self.posterior_ = softmax(evidence)
        self.weights_ = self.posterior_ @ draws


def _gaussian_evidence(errors: Array, weight: Array) -> Array:
    """Return log likelihoods, up to a constant, from (n_models, n_outputs) errors."""
    return -weight.sum() / 2 * np.log(errors).sum(axis=1)
