"""The default members: small skorch nets that read a table and size themselves."""

from sk_dive._data.migration import serve_old_paths
from sk_dive._data.saving import publish
from sk_dive.nets._embedding import NumberEmbedding
from sk_dive.nets._loss import RegressionLoss
from sk_dive.nets._module import DefaultModule
from sk_dive.nets._net import DefaultNetClassifier, DefaultNetRegressor

__all__ = [
    "DefaultModule",
    "DefaultNetClassifier",
    "DefaultNetRegressor",
    "NumberEmbedding",
    "RegressionLoss",
]

publish(__name__)
serve_old_paths()  # `import sk_dive` cannot reach this module without torch.
