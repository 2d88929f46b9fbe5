"""A net that takes a SliceDict exports with one input a key."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from skorch.helper import SliceDict

from sk_dive import DiverseEnsembleClassifier
from tests.export.cases import session_of, to_onnx
from tests.members.skorch import zoo


class Masked(zoo.Tokens):
    def forward(self, mask, ids, unused=None):
        return self.out((self.table(ids) * mask[..., None]).sum(1))


class MaskedWithLen(Masked):
    def forward(self, mask, ids, unused=None):
        return super().forward(mask.reshape(len(mask), 5), ids)


def sentences(n, seed):
    rng = np.random.default_rng(seed)
    ids, mask = rng.integers(10, size=(n, 5)), rng.random((n, 5)) < 0.7
    return SliceDict(ids=ids, unused=rng.random(n), mask=mask)


@pytest.mark.parametrize("module", [Masked, MaskedWithLen])
def test_each_key_is_an_input_of_its_own_type(module):
    X, new = sentences(45, 0), sentences(7, 1)
    model = DiverseEnsembleClassifier(
        zoo.make_net(module), 2, aggregator="local_loss", random_state=0
    ).fit(X, X["ids"][:, 0] % 3)
    session = session_of(to_onnx(model, X[:4]))
    assert {own.name: own.type for own in session.get_inputs()} == {
        "ids": "tensor(int64)",
        "mask": "tensor(bool)",
        "unused": "tensor(double)",
    }
    [proba] = session.run(["probabilities"], dict(new))
    assert_allclose(proba, model.predict_proba(new), atol=1e-4)
