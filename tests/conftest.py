import numpy as np
import pytest
from sklearn.datasets import load_iris, make_classification


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes about ten seconds or more")


@pytest.fixture(autouse=True)
def repeatable(monkeypatch):
    """Fits without a ``random_state`` differ from each other, but not between runs."""
    usual = np.random.default_rng
    seeds = np.random.SeedSequence(0)

    def default_rng(seed=None):
        return usual(seeds.spawn(1)[0] if seed is None else seed)

    monkeypatch.setattr(np.random, "default_rng", default_rng)


@pytest.fixture
def iris():
    return load_iris(return_X_y=True)


@pytest.fixture
def table():
    """Three noisy classes of two clusters each, with no two samples alike."""
    return make_classification(
        240, 5, n_informative=4, n_redundant=0, n_classes=3, random_state=0
    )


@pytest.fixture
def spy():
    """The module of counting members, with nothing counted and no trap set."""
    from tests.members import zoo

    zoo.reset()
    yield zoo
    zoo.reset()


@pytest.fixture
def brief_nets(monkeypatch):
    """Default nets take a fifth of their steps, for checks that make many fits."""
    from sk_dive.nets import _net

    usual = _net._auto_steps
    monkeypatch.setattr(_net, "_auto_steps", lambda n_samples: usual(n_samples) // 5)
