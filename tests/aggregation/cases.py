"""Made-up members, and the steps by which an ensemble consults an aggregator."""

import numpy as np

from sk_dive.aggregation._registry import AGGREGATORS


def regional_experts(n=90, seed=0, numbers=False):
    """Give Z, outputs and y of four members, each of which knows one quadrant."""
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(n, 2))
    expert = 2 * (Z[:, 0] > 0) + (Z[:, 1] > 0)
    if numbers:
        y = rng.normal(size=(n, 2))
        outputs = y[:, None] + rng.normal(size=(n, 4, 2))
        outputs[np.arange(n), expert] = y + 0.01 * rng.normal(size=(n, 2))
        return Z, outputs, y
    y = rng.integers(3, size=n)
    named = rng.integers(3, size=(n, 4))
    named[np.arange(n), expert] = y
    return Z, 0.8 * np.eye(3)[named] + 0.2 * rng.dirichlet(np.ones(3), (n, 4)), y


def seeded(name, **params):
    """Make a seeded aggregator, with those of ``params`` that it has."""
    model = AGGREGATORS[name]()
    params["random_state"] = 0
    return model.set_params(**{k: v for k, v in params.items() if hasattr(model, k)})


def answer(aggregator, Z, outputs):
    weights = aggregator.select(Z)
    weights = np.ones(outputs.shape[:2]) if weights is None else weights
    outputs = outputs * (weights > 0)[:, :, None]
    weights = aggregator.reweight(Z, outputs, weights / weights.sum(1, keepdims=True))
    return aggregator.combine(outputs, weights / weights.sum(1, keepdims=True))
