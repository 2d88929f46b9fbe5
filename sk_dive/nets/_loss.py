"""The regression losses that torch lacks."""

import torch
from torch import Tensor, nn

from sk_dive._data.params import check_choice, check_number
from sk_dive._data.saving import Versioned

#: Added to a positive prediction, which may underflow, in units of the targets' mean.
_LEAST = 1e-8


class RegressionLoss(Versioned, nn.Module):
    """The criterion that :class:`DefaultNetRegressor` builds from its ``loss``.

    Parameters
    ----------
    loss : {"absolute_error", "poisson", "gamma", "quantile"}
        The deviances leave out the terms that do not depend on the prediction.
    quantile : float, default=None
        The level for ``loss="quantile"``, between 0 and 1.
    """

    reduction = "mean"

    def __init__(self, loss: str, quantile: float | None = None) -> None:
        super().__init__()
        check_choice("loss", loss, ("absolute_error", "poisson", "gamma", "quantile"))
        if loss == "quantile":
            check_number("quantile", quantile, 0, 1, above=True, below=True)
        self.loss, self.quantile = loss, quantile

    def forward(self, predicted: Tensor, y: Tensor) -> Tensor:
        """Compute the mean loss of predictions and targets of one shape."""
        if self.loss == "poisson":
            return (predicted - y * (predicted + _LEAST).log()).mean()
        if self.loss == "gamma":
            return (y / (predicted + _LEAST) + (predicted + _LEAST).log()).mean()
        level = self.quantile if self.quantile and self.loss == "quantile" else 0.5
        error = y - predicted
        return 2 * torch.maximum(level * error, (level - 1) * error).mean()
