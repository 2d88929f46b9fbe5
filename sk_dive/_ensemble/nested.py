"""How input, parameters, tags and metadata reach the estimators inside an ensemble."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin, is_classifier
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)

from sk_dive._data.checks import check_fitted, check_samples
from sk_dive._data.saving import Versioned
from sk_dive._data.task import Classification, Task
from sk_dive._data.training_set import TrainingSet, training_set
from sk_dive._data.types import Estimator, Samples
from sk_dive._members.aims import cannot_train_by
from sk_dive._members.copies import fresh_copy
from sk_dive._members.fitting import PerSample
from sk_dive._members.kinds import (
    has_tags,
    is_frozen,
    is_incremental,
    is_net,
    needs_of,
    takes_gaps,
)
from sk_dive._members.spec import (
    estimator_of,
    kept_entries,
    listed_estimators,
    named_estimators,
)

_OBJECT_EXAMPLES = {
    "estimator": "sk_dive.nets.DefaultNetClassifier() or DefaultNetRegressor(), or a "
    "list of (name, estimator) pairs that is searched as name__param",
    "estimators": "a list of (name, estimator) pairs, searched as name__param",
    "aggregator": "sk_dive.aggregation.LocalLoss()",
    "embedding": "sklearn.decomposition.PCA()",
}


class MetaEstimator(Versioned, MetaEstimatorMixin, BaseEstimator):
    """An estimator whose members come from one parameter: a model or a list."""

    #: The name of that parameter.
    _spec_name = "estimator"
    _task: Task

    @property
    def _spec(self) -> Any:
        return getattr(self, self._spec_name)

    @property
    def _usable(self) -> Any:
        """The same, less the entries of a list that are left out of a fit."""
        if not isinstance(spec := self._spec, list | tuple):
            return spec
        entries = kept_entries(spec)
        return [e for e in entries if not self._why_left_out(estimator_of(e))]

    def _why_left_out(self, member: Estimator) -> str:
        """Return the reason for which a listed member is not fitted, if any."""
        loss = getattr(self, "loss", None)
        if cannot_train_by(member, loss):
            return f"it cannot train by loss={loss!r}"
        return ""

    @contextmanager
    def _restored_on_error(self) -> Iterator[None]:
        """Put every attribute back if the block fails or is interrupted."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__.clear()
            self.__dict__.update(before)
            raise

    def _forget(self, *names: str) -> None:
        """Delete those of the attributes that exist."""
        for name in vars(self).keys() & names:
            delattr(self, name)

    def _read(
        self,
        members: list[Estimator],
        X: Samples,
        y: Any,
        sample_weight: Any,
        **options: Any,
    ) -> TrainingSet:
        """Check the input of a fit, and record its features and its task."""
        self._needs, labels = needs_of(members), is_classifier(self)
        X = check_samples(self, X, self._needs, reset=True)
        data = training_set(self, X, y, sample_weight, labels=labels, **options)
        self._task = data.task
        if isinstance(data.task, Classification):
            self.classes_ = data.task.classes
        return data

    def _checked(self, X: Samples) -> Samples:
        """Check further samples against those of the fit."""
        check_fitted(self, "_needs")
        return check_samples(self, X, self._needs, reset=False)

    def __sklearn_clone__(self) -> Self:
        try:
            return super().__sklearn_clone__()
        except RuntimeError:  # A member copies its parameters, which clone refuses.
            bare = copy.copy(self)
            setattr(bare, self._spec_name, None)
            twin = BaseEstimator.__sklearn_clone__(bare)
            setattr(twin, self._spec_name, fresh_copy(getattr(self, self._spec_name)))
            return twin

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters, with those of named members as ``name__param``.

        Parameters
        ----------
        deep : bool, default=True
            Whether to include the parameters of nested estimators.

        Returns
        -------
        params : dict
        """
        params = super().get_params(deep=deep)
        for name, member in named_estimators(self._spec).items() if deep else ():
            params.setdefault(name, member)
            if hasattr(member, "get_params") and not isinstance(member, type):
                params.update(
                    {f"{name}__{k}": v for k, v in member.get_params().items()}
                )
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, with those of named members as ``name__param``.

        Parameters
        ----------
        **params : dict
            A member's name alone replaces that member.

        Returns
        -------
        self : object
        """
        if self._spec_name in params:
            setattr(self, self._spec_name, params.pop(self._spec_name))
        own, spec = self.get_params(deep=False), self._spec
        for name in named_estimators(spec):
            if name in params and name not in own:
                new = name, params.pop(name)
                spec = [new if name in named_estimators([e]) else e for e in spec]
                setattr(self, self._spec_name, spec)
            elif any(key.partition("__")[0] == name for key in params):
                setattr(self, self._spec_name, spec)  # A preset becomes its list.
        for key in params:
            name, nested, _ = key.partition("__")
            if nested and isinstance(named_estimators(spec).get(name), str):
                raise ValueError(
                    f"Cannot set {key} while {name} is dropped; in a search, put "
                    "'drop' in a grid of its own."
                )
            if nested and name in own and name in _OBJECT_EXAMPLES:
                value = params.get(name, own[name])
                if not hasattr(value, "set_params"):
                    raise ValueError(
                        f"Cannot set {key} while {name}={value!r}, since nested "
                        f"parameters need an object; pass as {name}, for example, "
                        f"{_OBJECT_EXAMPLES[name]}."
                    )
        return super().set_params(**params)

    def _check_names(self) -> None:
        entries = self._spec if isinstance(self._spec, list | tuple) else []
        names = [name for entry in entries for name in named_estimators([entry])]
        for name in names:
            if names.count(name) > 1 or "__" in name or name in self.get_params(False):
                raise ValueError(
                    f"The member name {name!r} is not valid; pass distinct names that "
                    "contain no '__' and are not parameters of the ensemble."
                )

    def get_metadata_routing(self) -> MetadataRouter:
        """Get the routing of fit parameters to the members and the scorer.

        ``sample_weight`` belongs to the ensemble, which passes it on itself.

        Returns
        -------
        routing : sklearn.utils.metadata_routing.MetadataRouter
        """
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        for route, (taker, method) in self._takers().items():
            mapping = MethodMapping().add(caller="fit", callee=method)
            router.add(method_mapping=mapping, **{route: taker})
        return router

    def _takers(self) -> dict[str, tuple[Any, str]]:
        """Return all that may request fit parameters, each with its method."""
        takers = {
            f"member_{index}": (member, self._training_method(member))
            for index, member in enumerate(listed_estimators(self._usable))
            if not (is_net(member) or is_frozen(member))
        }
        if callable(scorer := getattr(self, "scoring", None)):
            takers["scorer"] = scorer, "score"
        return takers

    def _training_method(self, member: Estimator) -> str:
        return "partial_fit" if is_incremental(member) else "fit"

    def _with_groups(self, fit_params: Mapping[str, Any], groups: Any) -> Any:
        """Add the groups to the fit parameters, if a member or the scorer asks."""
        if groups is None or not get_config()["enable_metadata_routing"]:
            return fit_params
        requested = any(
            get_routing_for_object(taker).consumes(method, ["groups"])
            for taker, method in self._takers().values()
        )
        return {**fit_params, "groups": groups} if requested else fit_params

    def _member_params(
        self, fit_params: Mapping[str, Any], data: TrainingSet, n_entries: int
    ) -> list[dict[str, dict[str, Any]]]:
        """Return the fit parameters of each entry of the list, by method."""
        routed = self._routed_params(fit_params, data)
        return [dict(routed.get(f"member_{index}", {})) for index in range(n_entries)]

    def _routed_params(self, fit_params: Mapping[str, Any], data: TrainingSet) -> Any:
        if not fit_params:
            return {}
        if not get_config()["enable_metadata_routing"]:
            raise ValueError(
                f"The fit parameters {sorted(fit_params)} need metadata routing; call "
                "sklearn.set_config(enable_metadata_routing=True), and request them "
                "on the member with set_fit_request."
            )
        by_name = {
            key: PerSample(key) if key in data.metadata else value
            for key, value in fit_params.items()
        }
        return process_routing(self, "fit", **by_name)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        members: list[Estimator] = listed_estimators(self._spec)
        if not members:
            # As the default nets do.
            tags.input_tags.sparse = tags.input_tags.allow_nan = True
        elif all(map(has_tags, members)):
            inputs = [get_tags(member).input_tags for member in members]
            tags.input_tags.sparse = all(
                is_net(member) or t.sparse
                for member, t in zip(members, inputs, strict=True)
            )
            tags.input_tags.allow_nan = all(map(takes_gaps, members))
            tags.input_tags.positive_only = any(t.positive_only for t in inputs)
        return tags
