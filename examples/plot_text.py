"""
Text classification
===================

Raw text goes straight to the ensemble when the member is a pipeline that starts with a
vectorizer. The corpus here is made up, and made to suit specialists: it shows how to
pass text, and says nothing about accuracy on real reviews.
"""

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from sk_dive import BaggingEnsembleClassifier, DiverseEnsembleClassifier

# %%
# Reviews of four things. A word that praises one of them damns another, so no single
# weight for each word can be right.

topics = [  # the nouns, the praise and the blame
    ("thriller plot twist ending author", "unpredictable dark", "predictable slow"),
    ("car steering brakes engine gearbox", "predictable quiet", "unpredictable loud"),
    ("speaker bass treble volume amplifier", "loud heavy", "quiet thin"),
    ("laptop screen keyboard battery hinge", "thin bright", "heavy dark"),
]
rng = np.random.default_rng(0)


def review():
    nouns, praise, blame = topics[rng.integers(len(topics))]
    label, words = [("good", praise), ("bad", blame)][rng.integers(2)]
    first, second, third = rng.choice(nouns.split(), 3, replace=False)
    word = rng.choice(words.split())
    return f"The {first} and the {second} are {word}, like the {third}.", label


texts, labels = zip(*(review() for _ in range(600)), strict=True)
X_train, X_test, y_train, y_test = train_test_split(texts, labels, random_state=0)
print(*zip(X_train[:3], y_train, strict=False), sep="\n")

# %%
# Each member fits its own vocabulary. The ensemble finds neighbours in an embedding of
# the text that it builds itself, so neighbours alone are one of the controls.

member = make_pipeline(TfidfVectorizer(), LogisticRegression(C=10))
models = {
    "one member": member,
    "bagged members": BaggingEnsembleClassifier(member, random_state=0),
    "neighbours alone": make_pipeline(TfidfVectorizer(), KNeighborsClassifier()),
    "diverse members": DiverseEnsembleClassifier(member, random_state=0),
}
for name, model in models.items():
    print(f"{name:17} {model.fit(X_train, y_train).score(X_test, y_test):.1%}")

# %%
new = ["The plot and its ending are predictable.", "The car has predictable steering."]
print(models["diverse members"].predict(new))
