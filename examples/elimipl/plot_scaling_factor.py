"""
What the scaling factor does
============================

ELIMIPL divides its attention scores by the root of the embedding width before the softmax.
That keeps the attention of a wide network spread over more instances.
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

_, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
for name, pooling in {"Scaled": "scaled", "Plain softmax": "softmax"}.items():
    model = ELIMIPLClassifier(embedding_dim=256, pooling=pooling, random_state=0)
    accuracy = model.fit(X, y).score(X_test, truth)
    left.plot(
        np.arange(model.n_iter_) + 1, model.loss_curve_, label=f"{name}: accuracy {accuracy:.2f}"
    )
    largest = [weights.max() for weights in model.attention(X_test)]
    right.hist(largest, bins=20, range=(0, 0.6), alpha=0.6)
left.set(xlabel="Epoch", ylabel="Training loss")
right.set(xlabel="Largest attention in a bag", ylabel="Test bags")
left.legend()
plt.show()
