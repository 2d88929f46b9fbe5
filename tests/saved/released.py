"""Record the signatures and the fitted attributes that a release promises.

    python -m tests.saved.released

Run it on a release, and only then.
"""

import inspect
import json
from pathlib import Path

from tests.saved import recipes

RECORD = Path(__file__).with_name("released.json")
#: Other inherited methods come and go with the releases of scikit-learn and skorch.
_INHERITED = "fit_predict", "get_params", "score", "set_params"


def parameters(value):
    """Return "name kind optional|required" for each parameter, in order."""
    if not callable(value):
        return []
    return [
        f"{p.name} {p.kind.name} {'required' if _is_required(p) else 'optional'}"
        for p in inspect.signature(value).parameters.values()
    ]


def _is_required(parameter):
    collects = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    return parameter.default is parameter.empty and not collects


def _is_promised(kind, name):
    owner = next(base for base in kind.__mro__ if name in vars(base))
    generated = name.startswith("set_") and name.endswith("_request")
    ours = owner.__module__.startswith("sk_dive") and not generated
    return name in _INHERITED or (ours and not name.startswith("_"))


def signatures():
    """Return the parameters of every public name and method, by dotted name."""
    found = {}
    for (module, name), value in recipes.public_names().items():
        found[f"{module}.{name}"] = parameters(value)
        for member in dir(value) if isinstance(value, type) else ():
            if not member.startswith("_") and _is_promised(value, member):
                found[f"{module}.{name}.{member}"] = parameters(getattr(value, member))
    return found


def _attributes(model):
    if hasattr(model, "module_"):  # The rest is skorch's.
        names = ["classes_", "module_", "n_features_in_"]
    else:
        names = [n for n in dir(model) if n.endswith("_") and not n.startswith("_")]
    names = [name for name in names if hasattr(model, name)]
    if hasattr(getattr(model, "aggregator", None), "fit"):  # "auto" may choose anew.
        names += [f"aggregator_.{name}" for name in _attributes(model.aggregator_)]
    return names


def fitted_objects():
    models = {name: model for name, (model, _, _) in recipes.fitted_models().items()}
    return models | recipes.displays()


if __name__ == "__main__":
    record = {
        "signatures": signatures(),
        "attributes": {name: _attributes(v) for name, v in fitted_objects().items()},
    }
    sections = [
        f'"{section}": {{\n'
        + ",\n".join(f'  "{name}": {json.dumps(v)}' for name, v in entries.items())
        + "\n}"
        for section, entries in record.items()
    ]
    RECORD.write_text("{" + ",\n".join(sections) + "}\n")
