"""
Bags with several true labels
=============================

Each bag holds six digits, and its list says which of 0, 1 and 2 are among them. Many lists are
empty. The classifier learns to write such lists, and to point at the digits behind them.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import classification_report

from skmipl import MIMLClassifier
from skmipl.inspection import EvidenceDisplay

digits, rng = load_digits(), np.random.default_rng(0)


def make_bags(pool, n_bags):
    """Return bags of images from a pool, and which of the three digits each one holds."""
    members = rng.choice(pool, (n_bags, 6))
    return digits.images[members, None], (digits.target[members, None] == [0, 1, 2]).any(axis=1)


(X, y), (X_test, y_test) = make_bags(range(1200), 400), make_bags(range(1200, 1797), 200)
model = MIMLClassifier(encoder="mlp", context=False, max_epochs=20, random_state=0).fit(X, y)
print(classification_report(y_test, model.predict(X_test), zero_division=1))

# %%
# Here is the evidence for each label, in a new bag that has two of them.
index = int(np.flatnonzero(y_test.sum(axis=1) == 2)[0])
_, axes = plt.subplots(1, 3, figsize=(10, 2.6), layout="constrained")
for label, ax in enumerate(axes):
    EvidenceDisplay.from_estimator(model, X_test, index, label=label, ax=ax)
plt.show()
