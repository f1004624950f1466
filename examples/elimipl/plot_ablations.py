"""
Which parts of the loss matter
==============================

ELIMIPL adds a sparsity term (SP) and an inhibition term (IN) to its mapping loss (MA). CE keeps
the label weights uniform instead, and DAM-CLI is the whole loss on DEMIPL's attention. Each is a
setting of ordinary parameters. The dots are seeds: where they spread widely, a gap means little.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.model_selection import train_test_split

from skmipl import ELIMIPLClassifier
from skmipl.datasets import make_mipl_bags

bags = make_mipl_bags(n_bags=800, r=2, positive_fraction=0.1, n_features=20, random_state=0)
X, X_test, y, _, _, truth = train_test_split(
    bags.data, bags.candidates, bags.target, train_size=300, random_state=0
)
variants = {
    "ELIMIPL": {},
    "MA+IN": {"mu": 0},
    "MA+SP": {"gamma": 0},
    "MA": {"mu": 0, "gamma": 0},
    "CE-SP-IN": {"label_update": "none"},
    "CE": {"label_update": "none", "mu": 0, "gamma": 0},
    "DAM-CLI": {"pooling": "sigmoid"},
}

_, ax = plt.subplots(figsize=(6.5, 4), layout="constrained")
for name, changes in variants.items():
    model = ELIMIPLClassifier(max_epochs=20, **changes)
    scores = [
        model.set_params(random_state=seed).fit(X, y).score(X_test, truth) for seed in range(3)
    ]
    ax.barh(name, np.mean(scores), color="C0", alpha=0.4)
    ax.plot(scores, [name] * 3, "o", color="C0")
ax.set(xlabel="Test accuracy", xlim=(0, 1))
ax.invert_yaxis()
plt.show()
