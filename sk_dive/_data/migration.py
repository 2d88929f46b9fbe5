"""All that is known about earlier formats: their module paths and their state."""

import copy
import sys
from collections.abc import Callable
from functools import partial
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from itertools import cycle, islice
from pkgutil import resolve_name
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from sk_dive._data.plain import CLASS_KEY, PRIVATE_CLASSES

#: An object's attributes, with its private objects as dicts.
State: TypeAlias = dict[str, Any]

_COLUMNS = "candidate", "score", "score_se", "chosen", "validation_score", "stage"
_UNCORRECTED: State = {"scale": 1.0, "offset": 0.0, "fixed_shares": None}
_VALIDATED: State = {
    "cv": "auto",
    "scoring": None,
    "validation_score_": float("nan"),
    "selection_": {name: [] for name in _COLUMNS},
}
_PLAIN_NET: State = {"encoder": None, "lr_cycles": 1, "module__n_frequencies": 8}
_UNBOUNDED: State = _VALIDATED | {"samples_per_estimator": None}

#: The attributes that a class of format 1 gains, by its exported name. Subclasses gain
#: them too. Each value is the one under which an old model acts as it did. Only a
#: fitted model gains a name that ends in an underscore.
_NEW_IN_FORMAT_2: dict[str, State] = {
    "sk_dive.BaggingEnsembleClassifier": _VALIDATED | {"class_weight": None},
    "sk_dive.DiverseEnsembleClassifier": _UNBOUNDED | {"class_weight": None},
    "sk_dive.DiverseEnsembleRegressor": _UNBOUNDED,
    "sk_dive.DynamicSelectionClassifier": _VALIDATED | {"class_weight": None},
    "sk_dive.RandInitEnsembleClassifier": _VALIDATED | {"class_weight": None},
    "sk_dive.nets.DefaultNetClassifier": {"encoder_": None},
    "sk_dive.nets.DefaultNetRegressor": {"encoder_": None},
    "sk_dive.aggregation.Average": _UNCORRECTED,
    "sk_dive.aggregation.LocalLoss": _UNCORRECTED,
    "sk_dive.Embedding": {
        "transformer": None,
        "_encoder": None,
        "_map": None,
        "_reducer": None,
    },
}

#: The same for a class of format 2.
_NEW_IN_FORMAT_3: dict[str, State] = {
    "sk_dive.BaggingEnsembleClassifier": {"max_time": None},
    "sk_dive.DiverseEnsembleClassifier": {"max_time": None},
    "sk_dive.DiverseEnsembleRegressor": {
        "max_time": None,
        "loss": "auto",
        "quantile": None,
    },
    "sk_dive.DynamicSelectionClassifier": {"max_time": None},
    "sk_dive.RandInitEnsembleClassifier": {"max_time": None},
    "sk_dive.nets.DefaultNetClassifier": _PLAIN_NET,
    "sk_dive.nets.DefaultNetRegressor": _PLAIN_NET
    | {"loss": "squared_error", "quantile": None},
    "sk_dive.aggregation.DCSKNN": {"scale": 1.0, "offset": 0.0},
    "sk_dive.aggregation.Gate": {"scale": 1.0, "offset": 0.0},
    "sk_dive.aggregation.LossPredict": {"scale": 1.0, "offset": 0.0},
}


def upgrade(kind: type, state: State, version: int) -> State:
    """Return the state of a ``kind`` in an earlier format, in the current one."""
    names = [f"{base.__module__}.{base.__qualname__}" for base in kind.__mro__]
    for step in _STEPS[version - 1 :]:
        state = step(names, state)
    return state


def _to_format_2(class_names: list[str], state: State) -> State:
    if "sk_dive.Embedding" in class_names:
        state = _merged_embedding(state)
    if "_recipes" in state:
        state = _with_origins(state)
    for name in class_names:
        state = _with_defaults(state, _NEW_IN_FORMAT_2.get(name, {}))
    return state


def _with_defaults(state: State, defaults: State) -> State:
    fitted = any(name.endswith("_") for name in state)
    new = {k: v for k, v in defaults.items() if fitted or not k.endswith("_")}
    return copy.deepcopy(new) | state


def _with_origins(old: State) -> State:
    """Return the state of a fitted ensemble with stages, ready for a warm start.

    ``_recipes`` held the class and the plain parameters of each listed member that
    learns step by step, as they were in the fit.
    """
    state = dict(old)
    spec, recipes, m = old["estimator"], state.pop("_recipes"), len(old["estimators_"])
    entries = spec if isinstance(spec, list | tuple) else [spec]
    pairs = (entry if isinstance(entry, list | tuple) else [entry] for entry in entries)
    listed = [clone(pair[-1], safe=False) for pair in pairs]
    if "kept_members_" not in old:  # Pruning left the recipes as they were.
        for place, (member, recipe) in enumerate(zip(listed, recipes, strict=False)):
            if recipe and recipe[0] != type(member).__name__:
                listed[place] = None
            elif recipe:
                now = member.get_params()
                changed = {k: v for k, v in recipe[1].items() if now.get(k, v) != v}
                member.set_params(**changed)
    settings = {name: old.get(name) for name in ("max_features", "devices")}
    return state | {
        "_origins": [listed[index % len(listed)] for index in range(m)],
        "_settings": settings | {"n_estimators": m, "class_weight": None},
        "_specialists": "init_" in old,
        "_split_seed": old["_seed"],
        "_fraction": old["validation_fraction"]
        or (0.1 if old["early_stopping"] else None),
    }


def _merged_embedding(old: State) -> State:
    """Return the state of the one class that replaces three."""
    if "map_" in old:  # LearnedEmbedding
        return {"kind_": "auto", "_encoder": old["encoder_"], "_map": old["map_"]}
    if "net" in old:  # LastLayerEmbedding
        encoder = {CLASS_KEY: "last_layer", **old}
        return {"kind_": "last_layer", "_encoder": encoder}
    given = old["transformer"]  # GivenEmbedding
    kind = "passthrough" if given is None else "transformer"
    return {"kind_": kind, "transformer": given, "_reducer": old["reducer_"]}


def _with_leaderboard(old: State) -> State:
    """Return the state of a fitted ensemble, with the new columns of ``selection_``."""
    chosen = old["selection_"]["chosen"]
    columns = {
        "weight": list(map(float, chosen)),
        "fit_time": [float("nan")] * len(chosen),
        "note": [""] * len(chosen),
    }
    state = {name: value for name, value in old.items() if name != "_trained_on"}
    return state | {"selection_": old["selection_"] | columns}


def _with_entries(old: State) -> State:
    """Return the state of a fitted ensemble with stages, with its list as fitted.

    ``_origins`` held what each member began as, which for a preset was only its name.
    """
    state = dict(old)
    origins, spec = state.pop("_origins"), old["estimator"]
    preset, entries = origins[0] if isinstance(origins[0], str) else None, origins[:1]
    if preset:
        entries = _tabular_of_format_2(len(origins), labels="classes_" in old)
    elif isinstance(spec, list | tuple):
        pairs = (own if isinstance(own, list | tuple) else [own] for own in spec)
        names = [pair[:-1] for pair in pairs if not isinstance(pair[-1], str)]
        named = zip(names, origins, strict=False)
        entries = [(*name, origin) if name else origin for name, origin in named]
    return state | {
        "_entries": entries,
        "_preset": preset,
        "_places": np.arange(len(origins)),
        "_stopped": any(
            chosen and " of the steps" in name
            for name, chosen in zip(
                *map(old["selection_"].get, ["candidate", "chosen"]), strict=True
            )
        ),
        "_awaited": 0 if "_replay" in old else old["assignment_"].shape[0],
    }


def _tabular_of_format_2(n_members: int, *, labels: bool) -> list[Any]:
    kind = "Classifier" if labels else "Regressor"
    net = resolve_name(f"sk_dive.nets.DefaultNet{kind}")()
    encoder = resolve_name("sk_dive.preprocessing.TableEncoder")
    members = []
    for leaves in islice(cycle([6, 8, 12, 20, 31]), n_members):
        trees = resolve_name(f"sklearn.ensemble.HistGradientBoosting{kind}")(
            learning_rate=0.07,
            max_iter=1000,
            max_leaf_nodes=leaves,
            max_features=0.35,
            early_stopping=True,
            n_iter_no_change=30,
        )
        target_type = "multiclass" if labels else "continuous"
        members += [net, make_pipeline(encoder(target_type=target_type), trees)]
    return members[:n_members]


def _with_readings(old: State) -> State:
    """Return the state of a table encoder, which goes on taking plain cells only."""
    state: State = {"column_types": None, **old}
    kinds, words = state.pop("_kinds", []), state.pop("_words", [])
    if "_parts" not in state:
        return state
    used = {index for index, _ in state["_parts"]}
    texts = {index for index, role in state["_parts"] if role == "topics"}
    names = list(state.get("feature_names_in_", range(len(kinds))))
    state["_readings"], state["column_types_"] = {}, {}
    for index, (kind, own) in enumerate(zip(kinds, words, strict=True)):
        if kind == "label":
            kind = "text" if index in texts else "category" if index in used else "drop"
        reading = {"kind": kind, "words": own, "respell": False}
        state["_readings"][index] = {CLASS_KEY: "table_reading", **reading}
        state["column_types_"][names[index]] = "time" if kind == "duration" else kind
    return state


def _with_wiring(old: State) -> State:
    """Return the state of a default net, which added column j into j modulo 4,096."""
    if "moments_" not in old:
        return old
    encoder = old["encoder_"]
    columns = np.arange(old["n_features_in_"] if encoder is None else encoder._width())
    wiring = np.stack([columns, columns % 4096]) if len(columns) > 4096 else None
    # Its module holds any ramps. A new module would take the positions of the numbers.
    x, y, *ramps = old["moments_"]
    numbers = [np.unique(own[0]).astype(np.intp) for own in ramps]
    return old | {"wiring_": wiring, "moments_": (x, y, *numbers)}


def _to_format_3(class_names: list[str], state: State) -> State:
    if "sk_dive.preprocessing.TableEncoder" in class_names:
        state = _with_readings(state)
    if any(name.startswith("sk_dive.nets.DefaultNet") for name in class_names):
        state = _with_wiring(state)
    if "selection_" in state:
        state = _with_leaderboard(state)
    if "_origins" in state:
        state = _with_entries(state)
    for name in class_names:
        state = _with_defaults(state, _NEW_IN_FORMAT_3.get(name, {}))
    return state


#: The first step leads from format 1 to 2, and each further one to the next.
_STEPS: list[Callable[[list[str], State], State]] = [_to_format_2, _to_format_3]

#: The modules by which format 1 names what is exported, under the same names.
_EXPORTED_FROM = {
    "sk_dive": {
        "_ensemble.diverse": "DiverseEnsembleClassifier DiverseEnsembleRegressor",
        "_ensemble.dynamic": "DynamicSelectionClassifier",
        "_ensemble.siblings": "BaggingEnsembleClassifier RandInitEnsembleClassifier",
    },
    "sk_dive.aggregation": {
        "_base": "BaseAggregator",
        "_bayesian": "BayesianAverage BayesianCombination",
        "_learned": "Gate LossPredict",
        "_local_accuracy": "KNORAE KNORAU LCA OLA",
        "_local_loss": "DCSKNN LocalLoss",
        "_meta": "Arbiter Stacking",
        "_simple": "Average Confidence RandomK",
        "_voting": "Vote WeightedVote",
    },
    "sk_dive.assignment": {"_solve": "assign objective"},
    "sk_dive.classic": {
        "_boosting": "BoostingClassifier",
        "_cascade": "CascadeClassifier",
        "_consensus": "ConsensusClustering",
        "_dag": "DecisionDAGClassifier",
        "_distilled": "DistilledClassifier",
        "_dropout": "DropoutEnsembleClassifier",
        "_mixture": "MixtureOfExpertsClassifier",
        "_residual": "ResidualBoostingClassifier ResidualBoostingRegressor",
        "_weight_averaging": "WeightAveragingClassifier",
    },
    "sk_dive.inspection": {
        "_compare": "compare",
        "_diversity": "pairwise_diversity",
        "_oracle": "oracle_score",
        "_plot.curriculum": "CurriculumDisplay",
        "_plot.dendrogram": "DendrogramDisplay",
        "_plot.expertise": "ExpertiseDisplay",
        "_plot.territory": "TerritoryDisplay",
        "_prune": "prune",
        "_reports": "explain member_report",
        "_variance": "bias_variance majority_vote_accuracy",
    },
}

#: Each path in format 1, and what it is now: an exported name, or the name that a
#: private class is saved under.
_OLD_PATHS = {
    "sk_dive._data.checks.Needs": "needs",
    "sk_dive._data.task.Classification": "classification",
    "sk_dive._data.task.Regression": "regression",
    "sk_dive._data.training_set.TrainingSet": "training_set",
    "sk_dive._ensemble.replay.Replay": "replay",
    "sk_dive._geometry.embedding.GivenEmbedding": "sk_dive.Embedding",
    "sk_dive._geometry.embedding.LearnedEmbedding": "sk_dive.Embedding",
    "sk_dive._geometry.encoding.Encoder": "encoder",
    "sk_dive._geometry.encoding.Reducer": "reducer",
    "sk_dive._geometry.encoding._Categories": "categories",
    "sk_dive._geometry.encoding._Texts": "texts",
    "sk_dive._geometry.neighbors.NeighborIndex": "neighbor_index",
    "sk_dive._members.skorch.embedding.LastLayerEmbedding": "sk_dive.Embedding",
    "sk_dive.aggregation._network.Network": "network",
    "sk_dive.nets._Perceptron": "sk_dive.nets.DefaultModule",
} | {
    f"{package}.{module}.{name}": f"{package}.{name}"
    for package, modules in _EXPORTED_FROM.items()
    for module, names in modules.items()
    for name in names.split()
}


def serve_old_paths() -> None:
    """Let the paths of earlier formats resolve, whether or not their files exist.

    A module that is imported later and has lost a name must call this again.
    """
    if not any(isinstance(finder, _GoneModules) for finder in sys.meta_path):
        sys.meta_path.append(_GoneModules())
    for name in {path.rpartition(".")[0] for path in _OLD_PATHS} & set(sys.modules):
        _answer_old_names(sys.modules[name])


def _answer_old_names(module: ModuleType) -> None:
    module.__getattr__ = partial(_successor, module.__name__)  # type: ignore[method-assign]


def _successor(module: str, name: str) -> Any:
    """Return what took the place of a name that its module no longer has."""
    path = _OLD_PATHS.get(f"{module}.{name}")
    if path is None:
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return resolve_name(PRIVATE_CLASSES.get(path, path))


class _GoneModules(MetaPathFinder, Loader):
    """Stands in for the old modules and packages that no other finder has found."""

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if any(path.startswith(f"{name}.") for path in _OLD_PATHS):
            return ModuleSpec(name, self, is_package=True)
        return None

    def exec_module(self, module: ModuleType) -> None:
        _answer_old_names(module)
