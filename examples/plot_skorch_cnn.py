"""
A skorch CNN on digits
======================

Four small convolutional nets share out scikit-learn's 8 by 8 digits. The net is written
as it would be alone; for a GPU, give it ``device="cuda"``.
"""

import matplotlib.pyplot as plt
import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from skorch import NeuralNetClassifier
from torch import nn

from sk_dive import DiverseEnsembleClassifier, RandInitEnsembleClassifier

digits = load_digits()
X = digits.images[:, None] / 16  # (n_samples, 1, 8, 8), and float64 needs no cast
X_train, X_test, y_train, y_test = train_test_split(
    X, digits.target, stratify=digits.target, random_state=0
)


class CNN(nn.Module):
    def __init__(self, channels=12):
        super().__init__()
        self.convolution = nn.Conv2d(1, channels, kernel_size=3)
        self.output = nn.Linear(channels * 3 * 3, 10)

    def forward(self, images):
        features = nn.functional.max_pool2d(self.convolution(images).relu(), 2)
        return self.output(features.flatten(1))


# %%
# Given as a class, the module is built anew for each member, with its own seeded
# weights. It returns logits, so the criterion is ``CrossEntropyLoss``.

net = NeuralNetClassifier(
    CNN,
    criterion=nn.CrossEntropyLoss,
    optimizer=torch.optim.Adam,
    lr=0.02,
    batch_size=64,
    max_epochs=8,
)
diverse = DiverseEnsembleClassifier(net, n_estimators=4, random_state=0)
print(f"Diverse:  {diverse.fit(X_train, y_train).score(X_test, y_test):.1%}")

# %%
# The control is the usual ensemble of nets, in which each member sees all samples for
# as many steps. One of the 450 test images is 0.2 points, so small gaps are noise.

usual = RandInitEnsembleClassifier(net, n_estimators=4, random_state=0)
print(f"RandInit: {usual.fit(X_train, y_train).score(X_test, y_test):.1%}")

# %%
# Each row shows the test images in whose answer one member has the largest share.

shares = diverse.member_weights(X_test)
_, axes = plt.subplots(4, 12, figsize=(9, 3.5), layout="constrained")
for member, row in enumerate(axes):
    for ax, sample in zip(row, (-shares[:, member]).argsort(), strict=False):
        ax.imshow(X_test[sample, 0], cmap="gray_r")
        ax.set(xticks=[], yticks=[])
    row[0].set_ylabel(f"member {member}")
plt.show()
