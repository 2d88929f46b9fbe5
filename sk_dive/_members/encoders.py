"""Tell the table encoder in a user's pipeline what its own samples cannot."""

from typing import Any

from sklearn import get_config
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from sk_dive._data.training_set import TrainingSet
from sk_dive._data.types import Estimator
from sk_dive.preprocessing import TableEncoder


def group_params(member: Estimator, own: TrainingSet) -> dict[str, Any]:
    """Return the fit parameters that take the groups to a pipeline's encoders."""
    steps = member.steps if isinstance(member, Pipeline) else []
    names = [name for name, step in steps if isinstance(step, TableEncoder)]
    if own.group is None or not names:
        return {}
    if not get_config()["enable_metadata_routing"]:
        return {f"{name}__groups": own.group for name in names}
    requested = get_routing_for_object(member).consumes("fit", ["groups"])
    return dict.fromkeys(requested, own.group)
