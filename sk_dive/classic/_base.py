"""What the classic ensembles share: an atomic fit, input checks and prediction."""

from typing import Any, Self

from sklearn.base import BaseEstimator

from sk_dive._data.params import draw_seed
from sk_dive._data.types import Estimator, Samples, Seed
from sk_dive._ensemble.nested import MetaEstimator
from sk_dive._ensemble.tasks import ProbabilityClassifier
from sk_dive._members.kinds import is_frozen
from sk_dive._members.spec import templates


class ClassicEnsemble(MetaEstimator):
    """A subclass writes ``_fit``, which calls ``_read``."""

    random_state: Seed

    # No fit parameter goes to the members, so there is nothing to route.
    get_metadata_routing = BaseEstimator.get_metadata_routing

    def _default(self) -> Any:
        """Return the members that None stands for, or None for a default net.

        That is built only in the fit, since it imports torch.
        """
        return None

    @property
    def _spec(self) -> Any:
        spec = getattr(self, self._spec_name)
        return self._default() if spec is None else spec

    def _fit_atomically(self, *args: Any) -> Self:
        """Run ``_fit`` afresh. If it fails, the ensemble is as it was before."""
        with self._restored_on_error():
            self._forget(*(name for name in vars(self) if name.endswith("_")))
            self._check_names()
            self._seed = draw_seed(self.random_state)
            self._fit(*args)
        return self

    def _trainable(self, n_members: int, *, labels: bool = True) -> list[Estimator]:
        """Return one template per member, for a method that trains them all."""
        members = templates(self._spec, n_members, labels=labels)
        if any(map(is_frozen, members)):
            raise ValueError(
                f"{type(self).__name__} has to train its members, but estimator is a "
                "FrozenEstimator; pass the model itself."
            )
        return members


class ClassicPredictor(ClassicEnsemble):
    """An ensemble that is fitted on X and y."""

    def fit(self, X: Samples, y: Any, sample_weight: Any = None) -> Self:
        """Train the ensemble. If this fails, it is as it was before the call.

        Parameters
        ----------
        X : array-like, sparse matrix or frame of shape (n_samples, n_features)
            Or anything else that the members take.
        y : array-like of shape (n_samples,)
            The targets.
        sample_weight : array-like of shape (n_samples,), default=None
            For numbers and texts, a weight of 2 equals a repeated sample.

        Returns
        -------
        self : object
        """
        return self._fit_atomically(X, y, sample_weight)


class ClassicClassifier(ProbabilityClassifier, ClassicPredictor):
    """A classic ensemble that gives probabilities."""


def one_template(name: str, spec: Any) -> Estimator:
    """Check a parameter that holds a single classifier."""
    if isinstance(spec, list | tuple):
        raise ValueError(f"{name}={spec!r} is not valid; pass a single classifier.")
    return templates(spec, 1, labels=True, name=name)[0]
